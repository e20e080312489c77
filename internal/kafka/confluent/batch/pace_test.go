//go:build linux && !dynamic

package batch_test

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/internal/kafka/confluent/batch"
)

// Both waits differ from the rig's own setting.
const shortWait, longWait = 2 * time.Millisecond, 100 * time.Millisecond

// fetchesAfter returns the fetches that the broker has seen, from the one that
// first asked partition 0 for an offset, once there are so many.
func (r *rig) fetchesAfter(offset int64, count int) []fetch {
	r.t.Helper()
	return r.awaitFetches(func(all []fetch) []fetch {
		if first := slices.IndexFunc(all, func(f fetch) bool { return f.offset >= offset }); first >= 0 && len(all) >= first+count {
			return all[first : first+count]
		}
		return nil
	})
}

// awaitWait returns once the latest fetch has this wait.
func (r *rig) awaitWait(wait time.Duration) {
	r.t.Helper()
	r.awaitFetches(func(all []fetch) []fetch {
		if len(all) > 0 && all[len(all)-1].wait == wait {
			return all
		}
		return nil
	})
}

func (r *rig) awaitFetches(pick func(all []fetch) []fetch) []fetch {
	r.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		r.mutex.Lock()
		picked := pick(r.fetches)
		r.mutex.Unlock()
		if picked != nil {
			return picked
		}
	}
	r.t.Fatal("the expected fetch never came")
	return nil
}

func TestFetchesWaitLongOnlyWhileNothingHappens(t *testing.T) {
	t.Parallel()
	r := newPacedRig(t, batch.Pace{ShortWait: shortWait, LongWait: longWait, Gap: time.Millisecond, BacklogBytes: 5000})
	source := r.open(0)
	if first := r.fetchesAfter(0, 1)[0]; first.wait != shortWait {
		t.Errorf("the first fetch of a partition waits %v", first.wait)
	}
	r.awaitWait(longWait)

	r.produce(0, kgo.NoCompression(), 1, 1, func(*kgo.Record) {})
	if next := r.fetchesAfter(1, 2); next[0].wait != shortWait || next[1].wait != longWait {
		t.Errorf("the fetches after a record wait %v and %v", next[0].wait, next[1].wait)
	}

	// These fill the queue, so the partition is left out until it is read.
	r.sender()(&kgo.Record{Value: make([]byte, 100<<10)})
	r.awaitWait(shortWait)
	r.mutex.Lock()
	r.fetches = nil
	r.mutex.Unlock()
	for _, f := range r.fetchesAfter(-1, 20) {
		if f.wait != shortWait {
			t.Fatalf("a fetch waits %v while a partition is left out", f.wait)
		}
	}
	for read := 0; read < 2; {
		records, _, err := source.Read(2, patience)
		must(t, err)
		read += len(records)
	}
	r.awaitWait(longWait)
	r.open(1)
	r.awaitWait(shortWait)
}

func TestOnlyABacklogIsFetchedWithoutAPause(t *testing.T) {
	t.Parallel()
	const pause = 5 * time.Minute
	r := newPacedRig(t, batch.Pace{ShortWait: shortWait, LongWait: pause, Gap: pause, BacklogBytes: 5000})
	r.open(0)
	send := r.sender()
	r.awaitWait(pause)
	send(&kgo.Record{Value: padding})
	r.fetchesAfter(1, 1)
	r.awaitWait(pause)

	send(&kgo.Record{})
	time.Sleep(200 * time.Millisecond) // This gives a fetch the time to come.
	r.mutex.Lock()
	latest := r.fetches[len(r.fetches)-1]
	r.mutex.Unlock()
	if latest.offset != 1 {
		t.Error("one small record was followed by a fetch at once")
	}
	// The pause holds up no other request.
	_, err := r.consumer.GetMetadata(new(topic), false, int(patience.Milliseconds()))
	must(t, err)
}
