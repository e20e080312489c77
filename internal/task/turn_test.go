package task

import (
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"
)

func TestAStuckTaskHoldsItsTurnForOneInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task := &Task{options: Options{CommitInterval: 100 * time.Millisecond, Turns: semaphore.NewWeighted(1)}}
		began := time.Now()
		for i, step := range []struct {
			behind bool
			want   time.Duration
		}{{true, 0}, {false, 0}, {true, task.options.CommitInterval}} {
			(&attempt{task: task, input: input{behind: step.behind}}).takeTurn(t.Context())
			if got := time.Since(began); got != step.want {
				t.Errorf("task %d went on at %v of virtual time, want %v", i, got, step.want)
			}
		}
	})
}
