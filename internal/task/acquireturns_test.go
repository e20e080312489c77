package task

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestATurnIsTakenAwayOnlyWhenTheQueueStandsStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task, began := &Task{options: Options{AcquireTurns: NewAcquireTurns(2)}}, time.Now()
		take := func() func() {
			end, err := task.awaitAcquireTurn(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(end)
			return end
		}
		take()
		for range 5 {
			end := take()
			time.Sleep(2 * time.Second)
			end()
		}
		take()
		take()
		if waited := time.Since(began); waited != 10*time.Second+stuckAfter {
			t.Errorf("a third task got a turn after %v", waited)
		}
	})
}
