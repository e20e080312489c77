package worker

import (
	"sync/atomic"
	"time"

	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/kafka"
)

// Only one timestamp in timeStride is checked.
const timeStride = 32

// timeWatch finds input timestamps that are not in milliseconds. Its
// zero value is ready for use by all tasks of a process.
type timeWatch struct {
	// wrong is the first such record since the last call of take.
	wrong atomic.Pointer[check.WrongTime]
}

// take returns a record with a wrong timestamp that has been read since the last call, or nil.
func (w *timeWatch) take() *check.WrongTime { return w.wrong.Swap(nil) }

// over returns the cluster with its input readers watched.
func (w *timeWatch) over(inner kafka.Cluster) kafka.Cluster { return watchedCluster{inner, w} }

type watchedCluster struct {
	kafka.Cluster
	watch *timeWatch
}

func (c watchedCluster) Follow(partition int32, from int64) (kafka.Reader, error) {
	reader, err := c.Cluster.Follow(partition, from)
	if err != nil {
		return nil, err
	}
	return watchedReader{reader, partition, c.watch}, nil
}

type watchedReader struct {
	kafka.Reader
	partition int32
	watch     *timeWatch
}

func (r watchedReader) Read(limit int, wait time.Duration) (kafka.Batch, error) {
	batch, err := r.Reader.Read(limit, wait)
	for i := len(batch.Records) - 1; i >= 0 && r.watch.wrong.Load() == nil; i -= timeStride {
		if wrong := check.WrongTimeOf(r.partition, &batch.Records[i]); wrong != nil {
			r.watch.wrong.Store(wrong)
		}
	}
	return batch, err
}
