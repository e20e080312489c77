package task

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/reorder"
	"example.com/kafka-dedup/stream"
)

// The input expires while the pipeline is down, with one record unread. The
// resolution gives up that one, and not the three that the store holds.
func TestWhatOnlyTheStoreHoldsOutlastsAResolution(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const held = 3
		log, disk := newLog(t, held), &memdb.Dir{}
		state := func() *recovery.Partition {
			return newState(log.Client("p", "in"), reorder.New(reorder.Options{Delay: time.Hour}), disk)
		}
		runBriefly := func() {
			if err := runUntil(t, state(), NoEnd, 2*recommitEvery); !errors.Is(err, context.DeadlineExceeded) {
				t.Fatal(err)
			}
		}
		runBriefly()
		_, err := log.Append("in", 0, stream.Record{})
		if err = errors.Join(err, log.DeleteBefore("in", 0, held+1)); err != nil {
			t.Fatal(err)
		}

		stopped := state()
		facts, err := stopped.Facts(t.Context())
		expect.NoError(t, err)
		remedy, err := recovery.Settle(t.Context(), facts, stopped.Answer, decide.Resolve)
		if err = errors.Join(err, stopped.Close()); err != nil || len(remedy.Losses) != 1 {
			t.Fatal(remedy, err)
		}
		log.SetOffset("p", "in", 0, remedy.Commit)

		runBriefly()
		if err := runUntil(t, state(), held+1, 2*time.Hour); err != nil {
			t.Error(err)
		}
		expectOutput(t, log, held)
	})
}
