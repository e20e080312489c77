package streamtest_test

import (
	"bytes"
	"strconv"
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/streamtest"
)

func TestOnlyAStateTopicOutlivesTheOutputAndTheDisk(t *testing.T) {
	for _, withState := range []bool{false, true} {
		d := streamtest.New(t, dedup.New(dedup.Fields("key"), dedup.Options{Window: time.Hour}))
		// They take several pieces to copy to the topic.
		var records []stream.Record
		for i := range 20_000 {
			records = append(records, d.Record(strconv.Itoa(i), ""))
		}
		d.Pipe(records...)
		if withState {
			d.UseStateTopic()
		}
		d.LoseOutput()
		d.LoseDisk()
		d.Pipe(append(records, d.Record("new", ""))...)
		if withState {
			expectKeys(t, d.Read(), "new")
		} else if stop := d.Stopped(); stop == nil || stop.Cause != offsets.OutputDeleted {
			t.Errorf("without a state topic the stop is %v", stop)
		}
	}
}

func TestIDsOutliveCompaction(t *testing.T) {
	d := streamtest.New(t, dedup.New(dedup.Fields("value"), dedup.Options{}))
	d.Pipe(d.Record("A", "1"), d.Record("A", "2"), d.Record("B", "3"))
	d.CompactOutput()
	expectKeys(t, d.Read(), "A B")
	d.LoseOutput()
	d.LoseDisk()
	d.Pipe(d.Record("A", "1"), d.Record("C", "4"), d.Record("A", "2"))
	expectKeys(t, d.Read(), "C")
}

func TestEditsOutliveFailures(t *testing.T) {
	d := streamtest.New(t, dedup.New(dedup.Fields("key", "header:tenant"), dedup.Options{Window: time.Hour}))
	record := func(key string) stream.Record { return d.Record(key, "", "tenant", "t") }
	d.Remember("known", "t")
	d.Pipe(record("A"), record("B"), record("known"))
	expectKeys(t, d.Read(), "A B")
	for _, fail := range []func(){d.Abort, d.Crash, d.LoseDisk, d.LoseOutput, d.LoseDisk} {
		d.Forget("A", "t")
		fail()
		d.Pipe(record("A"), record("B"), record("known"), record("A"))
		expectKeys(t, d.Read(), "A")
	}
	d.Advance(time.Hour)
	d.Pipe(record("known"))
	expectKeys(t, d.Read(), "known")
}

// No record passes meanwhile, so the partition's clock has no value.
func TestPreloadedIDsExpireBeforeAnyRecordHasPassed(t *testing.T) {
	d := streamtest.New(t, dedup.New(dedup.Fields("key"), dedup.Options{Window: time.Hour}))
	for _, id := range []string{"A", "B", "again"} {
		d.Remember(id)
	}
	d.Advance(time.Hour - time.Millisecond)
	d.Pipe(d.Record("A", ""))
	expectKeys(t, d.Read(), "")
	d.Advance(time.Millisecond)
	d.Remember("again")
	d.Pipe(d.Record("A", ""), d.Record("A", ""), d.Record("B", ""), d.Record("again", ""))
	expectKeys(t, d.Read(), "A B")
}

// The partition's first window has just begun, and that of the preloaded id is over.
func TestALongerWindowRevivesNoPreloadedID(t *testing.T) {
	d := streamtest.New(t, dedup.New(dedup.Fields("key"), dedup.Options{Window: time.Hour}))
	timeless := d.Record("timeless", "")
	timeless.TimestampMs = -1
	d.Pipe(timeless)
	d.Remember("expired")
	d.Advance(time.Millisecond)
	d.Remember("live")
	d.Advance(time.Hour - time.Millisecond)
	d.Pipe(d.Record("first", ""))
	expectKeys(t, d.Read(), "timeless first")
	d.Restart(dedup.New(dedup.Fields("key"), dedup.Options{Window: 24 * time.Hour}))
	d.Advance(time.Hour)
	d.Pipe(d.Record("expired", ""), d.Record("live", ""), d.Record("first", ""), d.Record("timeless", ""))
	expectKeys(t, d.Read(), "expired")
}

// The manual has this test.
func TestAForgottenAddressPassesOnceMore(t *testing.T) {
	address := dedup.Func("lower-case key", func(record stream.Record) []byte { return bytes.ToLower(record.Key) })
	d := streamtest.New(t, dedup.New(address, dedup.Options{}))
	d.UseStateTopic()
	d.Pipe(d.Record("Ann", ""), d.Record("Bob", ""))
	d.Forget("ann")
	d.LoseOutput()
	d.LoseDisk()
	d.Pipe(d.Record("ANN", ""), d.Record("BOB", ""), d.Record("ann", ""))
	if got := d.Read(); len(got) != 1 || string(got[0].Key) != "ANN" {
		t.Errorf("got %v", got)
	}
}
