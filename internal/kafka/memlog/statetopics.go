package memlog

import "context"

// StateTopics implements recovery.StateTopics for a pipeline of one partition.
type StateTopics struct{ Log *Log }

// Ensure creates the topic if it is missing.
func (t StateTopics) Ensure(_ context.Context, topic string) error {
	t.Log.CreateTopic(topic, 1, nil)
	return nil
}

// Trim deletes a partition's records below an offset.
func (t StateTopics) Trim(_ context.Context, topic string, partition int32, below int64) error {
	return t.Log.DeleteBefore(topic, partition, below)
}
