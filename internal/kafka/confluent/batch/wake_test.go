//go:build linux && !dynamic

package batch_test

import (
	"runtime/pprof"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/internal/kafka/confluent/batch"
)

// forever is a wait that no test sits out.
const forever = time.Hour

// returns fails unless the call returns.
func returns(t *testing.T, call func()) {
	t.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		call()
	}()
	select {
	case <-done:
	case <-time.After(patience):
		t.Fatal("a read is still waiting")
	}
}

// awaitEnd reads an empty partition up to its end.
func awaitEnd(t *testing.T, source *batch.Source) {
	t.Helper()
	returns(t, func() {
		if records, end, err := source.Read(1, forever); len(records) > 0 || end != 0 || source.High() != 0 || err != nil {
			t.Errorf("an empty partition has %d records, the end %d and the watermark %d (%v)", len(records), end, source.High(), err)
		}
	})
}

func TestEveryRecordEndsAWaitAndAKnownEndDoesNot(t *testing.T) {
	r := newRig(t)
	source, send := r.open(0), r.sender()
	awaitEnd(t, source)
	for offset := range int64(200) {
		var sending sync.WaitGroup
		sending.Go(func() {
			// The records come before, with and after the end that follows the last.
			time.Sleep(time.Duration(offset%20) * 200 * time.Microsecond)
			send(&kgo.Record{})
		})
		returns(t, func() {
			records, _, err := source.Read(1+int(offset%2), forever)
			if len(records) == 0 && err == nil && source.High() == offset+1 {
				// librdkafka moves the watermark before it queues the record, and that is news too.
				records, _, err = source.Read(1+int(offset%2), forever)
			}
			if len(records) != 1 || records[0].Offset != offset || source.High() != offset+1 {
				t.Errorf("offset %d came as %v, with the watermark %d (%v)", offset, records, source.High(), err)
			}
		})
		sending.Wait()
	}
}

func TestAnInterruptEndsOneRead(t *testing.T) {
	r := newRig(t)
	source, send := r.open(0), r.sender()
	awaitEnd(t, source)
	expect := func(want int) {
		t.Helper()
		returns(t, func() {
			if records, _, err := source.Read(1, forever); len(records) != want || err != nil {
				t.Errorf("got %d records, want %d (%v)", len(records), want, err)
			}
		})
	}
	source.Interrupt()
	source.Interrupt()
	expect(0)
	time.AfterFunc(10*time.Millisecond, source.Interrupt)
	expect(0)
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		r.settle()
		send(&kgo.Record{})
	})
	expect(1)

	closed, err := batch.NewSource(r.consumer, topic, 1, batch.Fetching{UnpackBytes: shareBytes})
	must(t, err)
	closed.Close()
	closed.Interrupt()
}

func TestReadsWaitWithoutThreads(t *testing.T) {
	const readers = 200
	r, threads := newRig(t), pprof.Lookup("threadcreate")
	before := threads.Count()
	var reading sync.WaitGroup
	defer reading.Wait()
	for partition := range int32(readers) {
		source, err := batch.NewSource(r.consumer, "unassigned", partition, batch.Fetching{UnpackBytes: shareBytes})
		must(t, err)
		t.Cleanup(source.Close)
		if source.First() {
			t.Error("a second source is said to be the first")
		}
		reading.Go(func() { _, _, _ = source.Read(1, 300*time.Millisecond) })
	}
	reading.Wait()
	if started := threads.Count() - before; started > readers/2 {
		t.Errorf("%d reads started %d threads", readers, started)
	}
}
