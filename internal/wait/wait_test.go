package wait_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/internal/wait"
)

func TestEndsWithTheTimeOrTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		for _, want := range []struct {
			asked, took time.Duration
			live        bool
		}{{2 * time.Second, 2 * time.Second, true}, {time.Hour, time.Second, false}, {0, 0, false}} {
			started := time.Now()
			if live := wait.Sleep(ctx, want.asked); live != want.live || time.Since(started) != want.took {
				t.Errorf("got %v after %v, want %+v", live, time.Since(started), want)
			}
		}
	})
}
