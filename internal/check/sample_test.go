package check

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/debounce"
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

func TestASampleOfATopicIsJudgedInThePipelinesWay(t *testing.T) {
	log := memlog.New(nil)
	log.CreateTopic("in", 1, nil)
	for _, second := range []int64{100, 101, 110, 50} {
		if _, err := log.Append("in", 0, stream.Record{Key: []byte("A"), Value: []byte(`{"state":1}`), TimestampMs: 1e12 + 1000*second}); err != nil {
			t.Fatal(err)
		}
	}
	byKey := dedup.Fields("key")
	for _, c := range []struct {
		stage      stream.Stage
		concerns   string
		duplicates int64
	}{
		{dedup.New(byKey.Changed("json:state"), dedup.Options{}), "", 3},
		{dedup.New(byKey.Changed("json:status"), dedup.Options{}), "fault:changed", 3},
		{dedup.New(dedup.Fields("json:state").Newer("json:version"), dedup.Options{}), "fault:newer", 0},
		{dedup.New(byKey.WithTime("json:state", time.Second), dedup.Options{}), "warning:time", 3},
		{debounce.New(byKey, debounce.Options{Quiet: 5 * time.Second}), "", 2},
	} {
		spec := stage.Spec{Name: "p", Input: "in", Output: "out", Definition: stage.Unseal(c.stage)}
		var report Report
		report.CheckIDs(t.Context(), Sampling{Cluster: log.Client("p", "in"), Spec: &spec, Partitions: []int32{0}, Records: 10})
		if concerns(&report) != c.concerns || report.Sample.Duplicates != c.duplicates {
			t.Errorf("%s gives %+v", spec.Rule, report.Findings)
		}
	}
}

func TestUnreadInputIsComparedWithTheCommittedClock(t *testing.T) {
	const atMs, hourMs = 1_700_000_000_000, 3_600_000
	log := memlog.New(nil)
	log.CreateTopic("in", 1, nil)
	for _, key := range []string{"A", "B", "C"} {
		if _, err := log.Append("in", 0, stream.Record{Key: []byte(key), Value: []byte(`{"at":1700000000}`), TimestampMs: atMs + 5*hourMs}); err != nil {
			t.Fatal(err)
		}
	}
	definition := stage.Unseal(dedup.New(dedup.Fields("key").WithTime("json:at", time.Second), dedup.Options{Window: time.Hour}))
	for _, c := range []struct {
		committed Progress
		concerns  string
		late      int64
	}{
		{Progress{1, atMs}, "", 0},
		{Progress{1, atMs + 5*hourMs}, "warning:late", 2},
		{Progress{3, atMs + 5*hourMs}, "warning:late", 0},
	} {
		var report Report
		report.CheckIDs(t.Context(), Sampling{
			Cluster: log.Client("p", "in"), Spec: &stage.Spec{Name: "p", Input: "in", Output: "out", Definition: definition},
			Partitions: []int32{0}, Records: 10, Committed: map[int32]Progress{0: c.committed},
		})
		if concerns(&report) != c.concerns || report.Sample.Late != c.late {
			t.Errorf("%+v gives %+v", c, report.Findings)
		}
	}
}
