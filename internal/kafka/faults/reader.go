//go:build faults

package faults

import (
	"slices"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/stream"
)

type faultyReader struct {
	kafka.Reader
	plan      plan
	method    string
	partition int32
	// again is what the next read delivers for the second time.
	again *kafka.Batch
	// delivered says that the last read returned records.
	delivered bool
}

func (r *faultyReader) Read(limit int, wait time.Duration) (kafka.Batch, error) {
	if again := r.again; again != nil {
		r.again = nil
		return *again, nil
	}
	if err := r.plan.reach(call{"before", r.method, []int32{r.partition}, r.delivered}); err != nil {
		return kafka.Batch{}, err
	}
	batch, err := r.Reader.Read(limit, wait)
	if err != nil {
		return batch, err
	}
	r.delivered = len(batch.Records) > 0
	after := call{"after", r.method, []int32{r.partition}, r.delivered}
	if err := r.plan.reach(after); err != nil {
		return kafka.Batch{}, err
	}
	r.repeat(&batch, after)
	return batch, nil
}

func (r *faultyReader) repeat(batch *kafka.Batch, after call) {
	for _, f := range r.plan {
		if !strings.HasPrefix(f.action, "repeat") {
			continue
		}
		i := slices.IndexFunc(batch.Records, func(record stream.Record) bool { return record.Offset == f.offset })
		switch {
		case i < 0 || !f.fires(after):
		case f.action == "repeat":
			batch.Records = slices.Insert(slices.Clone(batch.Records), i, batch.Records[i])
		default:
			r.again = &kafka.Batch{Records: memlog.Clone(batch.Records[i : i+1]), Next: f.offset + 1, End: batch.End}
		}
	}
}
