package confluent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/wait"
)

// topicMaxAge is how old a description may be when a commit relies on it.
// librdkafka silently reads on when a topic is recreated. To go unnoticed, a
// topic would have to be recreated and refilled within this time.
const topicMaxAge = 250 * time.Millisecond

// configMaxAge limits a pipeline's tasks to one request a second for a topic's settings.
const configMaxAge = time.Second

var errUnanswered = errors.New("the broker's answer leaves out a topic or a partition")

// Topic implements kafka.Cluster.
func (c *Client) Topic(ctx context.Context, name string) (kafka.Topic, error) {
	// A task that commits often also reads the settings now and then, and must not wait for them.
	// With many topics that would be most of the pipeline's work, and others fill the wait.
	if !c.options.ByTopic {
		c.configs.keepFresh(&c.pending, name, configMaxAge, c.topicConfig)
	}
	topic, err := c.topics.get(ctx, &c.pending, name, topicMaxAge, c.topicNow)
	return topic, classify("describing topic "+name, err)
}

// renewTopics is for a transaction that takes long. It spares the check before the commit a wait.
func (c *Client) renewTopics(names []string) {
	for _, name := range names {
		c.topics.keepFresh(&c.pending, name, topicMaxAge, c.topicNow)
	}
}

func (c *Client) topicNow(name string) (kafka.Topic, error) {
	description, err := c.describeTopic(c.open, name)
	if err != nil {
		return kafka.Topic{}, err
	}
	return kafka.Topic{ID: description.TopicID.String(), Partitions: int32(len(description.Partitions))}, nil
}

type topicAnswers = map[string]outcome[ckafka.TopicDescription]

func (c *Client) describeTopic(ctx context.Context, name string) (ckafka.TopicDescription, error) {
	return c.topicRequests.askOne(ctx, &c.pending, name, func(names []string, _ bool) (topicAnswers, error) { return c.describeTopics(c.open, names) })
}

func (c *Client) describeTopics(ctx context.Context, names []string, options ...ckafka.DescribeTopicsAdminOption) (topicAnswers, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := c.admin.DescribeTopics(ctx, ckafka.NewTopicCollectionOfTopicNames(names), options...)
	answers := topicAnswers{}
	for _, description := range result.TopicDescriptions {
		answer := outcome[ckafka.TopicDescription]{value: description}
		if description.Error.Code() != ckafka.ErrNoError {
			answer.err = needing(description.Error, kafka.OnTopic(kafka.Read, description.Name))
		}
		answers[description.Name] = answer
	}
	return answers, err
}

// unlessDeleted returns a context that ends, with the reason as its cause, if one of the topics
// turns out to be gone. librdkafka would wait for it as long as the transaction may last.
func (c *Client) unlessDeleted(ctx context.Context, names []string) (_ context.Context, stop func()) {
	const askEvery = time.Second
	if !c.options.ByTopic || len(names) == 0 {
		return ctx, func() {} // The wait holds up no other topic.
	}
	ctx, cancel := context.WithCancelCause(ctx)
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	c.pending.Go(func() {
		for wait.Sleep(ctx, askEvery) {
			answers, _ := c.describeTopics(ctx, names) // The transaction meets any other error itself.
			for name, answer := range answers {
				if isUnknown(answer.err) {
					cancel(classify("describing topic "+name, answer.err))
				}
			}
		}
	})
	return ctx, func() { cancel(nil) }
}

// ListTopics returns the partition count of each topic that the user may see.
func (c *Client) ListTopics(ctx context.Context) (map[string]int32, error) {
	metadata, err := wait.Call(ctx, &c.pending, func() (*ckafka.Metadata, error) { return c.base.GetMetadata(nil, true, timeoutMs) })
	if err != nil {
		return nil, classify("listing the topics", err)
	}
	topics := map[string]int32{}
	for name, topic := range metadata.Topics {
		if len(topic.Partitions) > 0 {
			topics[name] = int32(len(topic.Partitions))
		}
	}
	return topics, nil
}

// Config implements kafka.Cluster.
func (c *Client) Config(ctx context.Context, topic string) (kafka.Config, error) {
	config, err := c.configs.get(ctx, &c.pending, topic, configMaxAge, c.topicConfig)
	return maps.Clone(config), classify("reading the settings of topic "+topic, needing(err, kafka.OnTopic(kafka.DescribeConfigs, topic)))
}

type configAnswers = map[string]outcome[kafka.Config]

func (c *Client) topicConfig(topic string) (kafka.Config, error) {
	return c.configRequests.askOne(c.open, &c.pending, topic, func(names []string, _ bool) (configAnswers, error) {
		return c.describeConfigs(c.open, ckafka.ResourceTopic, names)
	})
}

func (c *Client) describeConfigs(ctx context.Context, kind ckafka.ResourceType, names []string) (configAnswers, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resources, answers := make([]ckafka.ConfigResource, len(names)), configAnswers{}
	for i, name := range names {
		resources[i] = ckafka.ConfigResource{Type: kind, Name: name}
	}
	results, err := c.admin.DescribeConfigs(ctx, resources)
	for _, result := range results {
		if result.Error.Code() != ckafka.ErrNoError {
			answers[result.Name] = outcome[kafka.Config]{err: result.Error}
			continue
		}
		config := kafka.Config{}
		for name, entry := range result.Config {
			config[name] = entry.Value
		}
		answers[result.Name] = outcome[kafka.Config]{value: config}
	}
	return answers, err
}
