package confluent

import (
	"context"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
)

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
