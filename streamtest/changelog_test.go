package streamtest_test

import (
	"testing"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/streamtest"
)

func TestAReplayedTombstoneGoesWithItsDeleteThroughALostDisk(t *testing.T) {
	d := streamtest.New(t, dedup.New(dedup.Fields("json:at"), dedup.Options{Changelog: true}))
	changes := []stream.Record{d.Record("row", `{"at":2}`), d.Tombstone("row"), d.Record("row", `{"at":3}`)}
	d.Pipe(changes...)
	if got := d.Read(); len(got) != 3 || got[1].Value != nil {
		t.Fatalf("got %v", got)
	}
	for _, record := range changes {
		d.Pipe(record)
		d.Commit()
		d.LoseDisk()
	}
	if got := d.Read(); len(got) != 0 {
		t.Errorf("the replay gave %v", got)
	}
}
