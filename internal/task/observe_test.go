package task

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
)

func TestWhichTasksCountAsStalled(t *testing.T) {
	const end = 1000
	in := func(w *Task, state State, position int64) {
		w.update(func(s *Status) { s.State, s.Position = state, position })
	}
	for name, c := range map[string]struct {
		// before is called before each of 30 looks, which are 5 s apart.
		before func(w *Task, look int64)
		want   stall.Cause
	}{
		"idle":            {func(w *Task, _ int64) { in(w, Running, end) }, ""},
		"a long backlog":  {func(w *Task, look int64) { in(w, Running, look) }, ""},
		"input is unread": {func(w *Task, _ int64) { in(w, Running, 5) }, stall.NoProgress},
		"stopped":         {func(w *Task, _ int64) { in(w, Stopped, 5) }, ""},
		"a long rebuild":  {func(w *Task, look int64) { w.state.OnProgress(recovery.Progress{Done: look}) }, ""},
		"errors, and commits between them": {func(w *Task, look int64) {
			in(w, Recovering, look)
			w.watch.Fail(errors.New("fenced"))
		}, ""},
		"idle, and failing after each recovery": {func(w *Task, _ int64) {
			w.watch.Fail(errors.New("the disk is full"))
			w.watch.Fail(errors.New("the disk is full"))
			w.update(func(s *Status) { s.Recoveries += 2 })
			in(w, Running, end)
		}, stall.Error},
		"a wait that began with a commit": {func(w *Task, look int64) {
			if look == 3 {
				in(w, Recovering, 5)
				w.watch.Note(stall.RebuildQueue, "")
			}
		}, stall.RebuildQueue},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := New(&recovery.Partition{Spec: &stage.Spec{}}, Options{})
				for look := range int64(30) {
					c.before(w, look)
					w.Observe(end)
					time.Sleep(5 * time.Second)
				}
				var got stall.Cause
				if shown := w.Status().Stall; shown != nil {
					got = shown.Cause
				}
				if got != c.want {
					t.Errorf("it shows %q, want %q", got, c.want)
				}
			})
		})
	}
}
