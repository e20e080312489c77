package confluent

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestACachedAnswerIsNeverTooOldAndAFrequentCallerNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const maxAge, roundTrip = 250 * time.Millisecond, 20 * time.Millisecond
		var answers cache[time.Time]
		var calls sync.WaitGroup
		defer calls.Wait()
		ask := func(string) (time.Time, error) {
			defer time.Sleep(roundTrip)
			return time.Now(), nil
		}
		for i := range 100 {
			pause := 50 * time.Millisecond
			if i%25 == 0 {
				pause = maxAge + time.Millisecond
			}
			time.Sleep(pause)
			began := time.Now()
			asked, err := answers.get(t.Context(), &calls, "topic", maxAge, ask)
			if waited := time.Since(began) > 0; err != nil || began.Sub(asked) > maxAge || waited != (pause > maxAge) {
				t.Fatalf("call %d took %v, for an answer that was %v old; %v", i, time.Since(began), began.Sub(asked), err)
			}
		}
	})
}

func TestFewRequestsWaitForADeadBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var answers cache[int]
		var calls sync.WaitGroup
		var requests atomic.Int32
		ask := func(string) (int, error) {
			requests.Add(1)
			time.Sleep(requestTimeout)
			return 0, context.DeadlineExceeded
		}
		for range 100 {
			ctx, cancel := context.WithTimeout(t.Context(), requestTimeout/100)
			_, _ = answers.get(ctx, &calls, "topic", topicMaxAge, ask) // It gives up.
			cancel()
		}
		if calls.Wait(); requests.Load() < 2 || requests.Load() > 6 {
			t.Errorf("%d requests were made within one time-out", requests.Load())
		}
	})
}

func TestAnOutdatedAnswerIsNotUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var answers cache[int32]
		var calls sync.WaitGroup
		defer calls.Wait()
		var partitions atomic.Int32
		ask := func(string) (int32, error) {
			defer time.Sleep(10 * time.Millisecond)
			return partitions.Load(), nil
		}
		for _, underWay := range []bool{false, false, true} {
			if underWay {
				answers.outdate("in")
				answers.keepFresh(&calls, "in", time.Minute, ask)
			}
			time.Sleep(time.Millisecond)
			want := partitions.Add(1)
			answers.outdate("in")
			if got, err := answers.get(t.Context(), &calls, "in", time.Minute, ask); got != want || err != nil {
				t.Errorf("got %d, %v; want %d", got, err, want)
			}
			time.Sleep(time.Millisecond)
		}
	})
}
