package worker

import (
	"sync/atomic"
	"time"

	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/kafka"
)

// Only one timestamp in timeStride is checked.
const timeStride = 32

// watchedCluster finds input timestamps that are not in milliseconds.
type watchedCluster struct {
	kafka.Cluster
	// wrong gets such a record whenever it is nil. All tasks of a stage share it.
	wrong *atomic.Pointer[check.WrongTime]
}

func (c watchedCluster) Follow(partition int32, from int64) (kafka.Reader, error) {
	reader, err := c.Cluster.Follow(partition, from)
	if err != nil {
		return nil, err
	}
	return watchedReader{reader, partition, c.wrong}, nil
}

type watchedReader struct {
	kafka.Reader
	partition int32
	wrong     *atomic.Pointer[check.WrongTime]
}

func (r watchedReader) Read(limit int, wait time.Duration) (kafka.Batch, error) {
	batch, err := r.Reader.Read(limit, wait)
	for i := len(batch.Records) - 1; i >= 0 && r.wrong.Load() == nil; i -= timeStride {
		if wrong := check.WrongTimeOf(r.partition, &batch.Records[i]); wrong != nil {
			r.wrong.Store(wrong)
		}
	}
	return batch, err
}
