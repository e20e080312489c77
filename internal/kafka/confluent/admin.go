package confluent

import (
	"context"
	"maps"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
)

// topicMaxAge is how old a description may be when a commit relies on it.
// librdkafka silently reads on when a topic is recreated. To go unnoticed, a
// topic would have to be recreated and refilled within this time.
const topicMaxAge = 250 * time.Millisecond

// configMaxAge limits a pipeline's tasks to one request a second for a topic's settings.
const configMaxAge = time.Second

// Topic implements kafka.Cluster.
func (c *Client) Topic(ctx context.Context, name string) (kafka.Topic, error) {
	// A task that commits often also reads the settings now and then, and must not wait for them.
	c.configs.keepFresh(&c.pending, name, configMaxAge, c.topicConfig)
	topic, err := c.topics.get(ctx, &c.pending, name, topicMaxAge, c.topicNow)
	return topic, classify("describing topic "+name, err)
}

// renewTopics is for a transaction that takes long. It spares the check before the commit a wait.
func (c *Client) renewTopics() {
	for _, name := range [...]string{c.options.Input, c.options.Output} {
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

func (c *Client) describeTopic(ctx context.Context, name string, options ...ckafka.DescribeTopicsAdminOption) (ckafka.TopicDescription, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := c.admin.DescribeTopics(ctx, ckafka.NewTopicCollectionOfTopicNames([]string{name}), options...)
	if err != nil {
		return ckafka.TopicDescription{}, err
	}
	description := result.TopicDescriptions[0]
	if description.Error.Code() != ckafka.ErrNoError {
		err = needing(description.Error, kafka.OnTopic(kafka.Read, name))
	}
	return description, err
}

// Config implements kafka.Cluster.
func (c *Client) Config(ctx context.Context, topic string) (kafka.Config, error) {
	config, err := c.configs.get(ctx, &c.pending, topic, configMaxAge, c.topicConfig)
	return maps.Clone(config), classify("reading the settings of topic "+topic, needing(err, kafka.OnTopic(kafka.DescribeConfigs, topic)))
}

func (c *Client) topicConfig(topic string) (kafka.Config, error) {
	return c.describeConfig(c.open, ckafka.ResourceTopic, topic)
}

func (c *Client) describeConfig(ctx context.Context, kind ckafka.ResourceType, name string) (kafka.Config, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	results, err := c.admin.DescribeConfigs(ctx, []ckafka.ConfigResource{{Type: kind, Name: name}})
	if err == nil && results[0].Error.Code() != ckafka.ErrNoError {
		err = results[0].Error
	}
	if err != nil {
		return nil, err
	}
	config := kafka.Config{}
	for name, entry := range results[0].Config {
		config[name] = entry.Value
	}
	return config, nil
}

// CreateTopic creates a topic with the cluster's default replication. That it
// exists already is no error.
func (c *Client) CreateTopic(ctx context.Context, name string, partitions int32, config kafka.Config) error {
	return c.createTopic(ctx, name, partitions, config)
}

func (c *Client) createTopic(ctx context.Context, name string, partitions int32, config kafka.Config, options ...ckafka.CreateTopicsAdminOption) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	results, err := c.admin.CreateTopics(ctx, []ckafka.TopicSpecification{
		{Topic: name, NumPartitions: int(partitions), ReplicationFactor: -1, Config: config},
	}, options...)
	if err == nil && !hasCode(results[0].Error, ckafka.ErrNoError, ckafka.ErrTopicAlreadyExists) {
		err = results[0].Error
	}
	return classify("creating topic "+name, needing(err, kafka.OnTopic(kafka.Create, name)))
}

// alter is needed only to add partitions, which a running pipeline never does.
const alter kafka.Operation = "Alter"

// AddPartitions raises a topic's partition count. That it has as many already is no error.
func (c *Client) AddPartitions(ctx context.Context, name string, partitions int32) error {
	return c.addPartitions(ctx, name, partitions)
}

// TryAddingPartitions returns the error that AddPartitions would meet. It changes nothing.
func (c *Client) TryAddingPartitions(ctx context.Context, name string, partitions int32) error {
	return c.addPartitions(ctx, name, partitions, ckafka.SetAdminValidateOnly(true))
}

func (c *Client) addPartitions(ctx context.Context, name string, partitions int32, options ...ckafka.CreatePartitionsAdminOption) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	results, err := c.admin.CreatePartitions(ctx, []ckafka.PartitionsSpecification{{Topic: name, IncreaseTo: int(partitions)}}, options...)
	if err == nil && !hasCode(results[0].Error, ckafka.ErrNoError, ckafka.ErrInvalidPartitions) {
		err = results[0].Error
	}
	return classify("adding partitions to topic "+name, needing(err, kafka.OnTopic(alter, name)))
}

// DeleteTopic deletes a topic. That it does not exist is no error.
func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	results, err := c.admin.DeleteTopics(ctx, []string{name})
	if err == nil && !hasCode(results[0].Error, ckafka.ErrNoError, ckafka.ErrUnknownTopicOrPart) {
		err = results[0].Error
	}
	return classify("deleting topic "+name, needing(err, kafka.OnTopic(kafka.Delete, name)))
}

// Trim deletes a partition's records below an offset.
func (c *Client) Trim(ctx context.Context, topic string, partition int32, below int64) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := c.admin.DeleteRecords(ctx, []ckafka.TopicPartition{{Topic: &topic, Partition: partition, Offset: ckafka.Offset(below)}})
	if err == nil {
		err = result.DeleteRecordsResults[0].TopicPartition.Error
	}
	return classify("trimming topic "+topic, needing(err, kafka.OnTopic(kafka.Delete, topic)))
}
