package kafka

import (
	"context"
	"maps"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/cluster"
)

// topicMaxAge is how old a description may be when a commit relies on it.
// librdkafka reads on through a recreated topic without a word, so this is the
// time in which one would have to be recreated and refilled to go unnoticed.
const topicMaxAge = 250 * time.Millisecond

// configMaxAge keeps the workers of a process to one request a second for a
// topic's settings.
const configMaxAge = time.Second

// Topic implements cluster.Cluster.
func (c *Client) Topic(ctx context.Context, name string) (cluster.Topic, error) {
	topic, err := c.topics.get(ctx, &c.pending, name, topicMaxAge, c.describe)
	return topic, classify("describing topic "+name, err)
}

func (c *Client) describe(name string) (cluster.Topic, error) {
	description, err := c.describeTopic(c.open, name)
	if err != nil {
		return cluster.Topic{}, err
	}
	return cluster.Topic{ID: description.TopicID.String(), Partitions: int32(len(description.Partitions))}, nil
}

func (c *Client) describeTopic(ctx context.Context, name string, options ...kafka.DescribeTopicsAdminOption) (kafka.TopicDescription, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := c.admin.DescribeTopics(ctx, kafka.NewTopicCollectionOfTopicNames([]string{name}), options...)
	if err != nil {
		return kafka.TopicDescription{}, err
	}
	description := result.TopicDescriptions[0]
	if description.Error.Code() != kafka.ErrNoError {
		err = needing(description.Error, cluster.OnTopic(cluster.Read, name))
	}
	return description, err
}

// Config implements cluster.Cluster.
func (c *Client) Config(ctx context.Context, topic string) (cluster.Config, error) {
	config, err := c.configs.get(ctx, &c.pending, topic, configMaxAge, func(topic string) (cluster.Config, error) {
		return c.describeConfig(c.open, kafka.ResourceTopic, topic)
	})
	return maps.Clone(config), classify("reading the settings of topic "+topic, needing(err, cluster.OnTopic(cluster.DescribeConfigs, topic)))
}

func (c *Client) describeConfig(ctx context.Context, kind kafka.ResourceType, name string) (cluster.Config, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	results, err := c.admin.DescribeConfigs(ctx, []kafka.ConfigResource{{Type: kind, Name: name}})
	if err == nil && results[0].Error.Code() != kafka.ErrNoError {
		err = results[0].Error
	}
	if err != nil {
		return nil, err
	}
	config := cluster.Config{}
	for name, entry := range results[0].Config {
		config[name] = entry.Value
	}
	return config, nil
}

// CreateTopic creates a topic with the cluster's default replication. That it
// exists already is no error.
func (c *Client) CreateTopic(ctx context.Context, name string, partitions int32, config cluster.Config) error {
	return c.createTopic(ctx, name, partitions, config)
}

func (c *Client) createTopic(ctx context.Context, name string, partitions int32, config cluster.Config, options ...kafka.CreateTopicsAdminOption) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	results, err := c.admin.CreateTopics(ctx, []kafka.TopicSpecification{
		{Topic: name, NumPartitions: int(partitions), ReplicationFactor: -1, Config: config},
	}, options...)
	if err == nil && results[0].Error.Code() != kafka.ErrNoError && results[0].Error.Code() != kafka.ErrTopicAlreadyExists {
		err = results[0].Error
	}
	return classify("creating topic "+name, needing(err, cluster.OnTopic(cluster.Create, name)))
}

// DeleteTopic deletes a topic. That it does not exist is no error.
func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	results, err := c.admin.DeleteTopics(ctx, []string{name})
	if err == nil && results[0].Error.Code() != kafka.ErrNoError && results[0].Error.Code() != kafka.ErrUnknownTopicOrPart {
		err = results[0].Error
	}
	return classify("deleting topic "+name, needing(err, cluster.OnTopic(cluster.Delete, name)))
}

// Trim deletes a partition's records below an offset.
func (c *Client) Trim(ctx context.Context, topic string, partition int32, below int64) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := c.admin.DeleteRecords(ctx, []kafka.TopicPartition{{Topic: &topic, Partition: partition, Offset: kafka.Offset(below)}})
	if err == nil {
		err = result.DeleteRecordsResults[0].TopicPartition.Error
	}
	return classify("trimming topic "+topic, needing(err, cluster.OnTopic(cluster.Delete, topic)))
}
