package formats

import (
	"slices"
	"testing"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
)

// A later release finds what a pipeline with many inputs has stored only under these names.
func TestTheNamesOfOneOfManyInputsStay(t *testing.T) {
	whole := pipeline.Options{Brokers: "b", InputPattern: ".*", Output: "{topic}.unique", StateDir: "state"}.With(dedup.New(dedup.Fields("key"), dedup.Options{}))
	whole.Repartition = true
	harness.Must(t, whole.Complete())
	one := whole.For("orders")
	router, main := one.FirstStage(), one.SecondStage()
	got := []string{
		main.Name, main.Input, main.StateTopicOrDefault(), main.BackupName(), string(main.StoreDir(3)), router.Name,
		kafka.OwnID(router.Name, kafka.Address{Topic: router.Input, Partition: 3}, true),
	}
	want := []string{
		"dedup-to-topic.unique", "dedup-to-topic.unique-repartition-orders", "dedup-to-topic.unique-state-orders", "dedup-to-topic.unique@orders",
		"state/dedup-to-topic.unique/topics/orders/3", "dedup-to-topic.unique-repartition", "dedup-to-topic.unique-repartition-3@orders",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the names are\n%q, want\n%q", got, want)
	}
}

func TestACommitOfVersion4StillNamesItsID(t *testing.T) {
	inner := mark.Commit{Offset: 5, Metadata: sharedMark}
	stored := mark.Commit{Offset: 5, Metadata: "dedup/4 " + sharedMark}
	if inner.AsWritten(true) != stored || stored.AsRead(true) != inner || stored.Shared() == "" {
		t.Errorf("it is written as %v, and read as %v", inner.AsWritten(true), stored.AsRead(true))
	}
	if !stored.AsRead(false).OtherID || !inner.AsRead(true).OtherID || inner.AsRead(false).OtherID {
		t.Error("a reader cannot tell under which id a commit was made")
	}
}
