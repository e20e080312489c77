package task

import (
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"
)

func TestAStuckWorkerHoldsItsTurnForOneInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		worker := &Task{options: Options{CommitInterval: 100 * time.Millisecond, Turns: semaphore.NewWeighted(1)}}
		began := time.Now()
		for i, step := range []struct {
			behind bool
			want   time.Duration
		}{{true, 0}, {false, 0}, {true, worker.options.CommitInterval}} {
			(&epoch{worker: worker, behind: step.behind}).takeTurn(t.Context())
			if got := time.Since(began); got != step.want {
				t.Errorf("worker %d went on at %v of virtual time, want %v", i, got, step.want)
			}
		}
	})
}
