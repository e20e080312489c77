package check

import (
	"errors"
	"testing"
	"testing/synctest"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/stream"
)

func TestSampleEndsAtAnOpenTransactionWithAWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, ctx, records := memlog.New(nil), t.Context(), []stream.Record{{Key: []byte("A")}, {Key: []byte("B")}}
		log.CreateTopic("in", 1, nil)
		_, appendErr := log.Append("in", 0, records...)
		producer, fenceErr := log.Client("source", "in").Fence(ctx, 0)
		if err := errors.Join(appendErr, fenceErr, producer.Send(ctx, "in", records), producer.Flush(ctx)); err != nil {
			t.Fatal(err)
		}
		spec := stage.Spec{Name: "p", Input: "in", Output: "out", Definition: stage.Unseal(dedup.New(dedup.Fields("key"), dedup.Options{}))}
		var report Report
		report.CheckIDs(ctx, Sampling{Cluster: log.Client("p", "in"), Spec: &spec, Partitions: []int32{0}, Records: 10})
		if concerns(&report) != "warning:sample" || report.Sample.Records != 2 {
			t.Errorf("the report is %+v, of the sample %+v", report.Findings, report.Sample)
		}
	})
}
