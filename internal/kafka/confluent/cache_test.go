package confluent

import (
	"sync"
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
