package task

import (
	"fmt"
	"time"

	"example.com/kafka-dedup/internal/stall"
)

// A task cannot tell an idle input from one that it fails to fetch, and a task
// that is blocked cannot report anything. So the worker asks the brokers now and
// then, and tells it through the methods of this file.

// observation is a task as Observe last found it.
type observation struct {
	position, recoveries int64
	// runningSince is when it was first found running after that many recoveries.
	runningSince time.Time
	// failure is why the brokers have not given the input's end, while they have not.
	failure stall.Stall
}

// Observe takes the input's high watermark, and judges the task's progress
// since the last call. It reports whether the task runs and leaves input unread.
func (t *Task) Observe(end int64) (standsStill bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	s, before := &t.status, t.seen
	s.End, s.EndIsStale = max(s.End, end), false
	t.seen.position, t.seen.recoveries = s.Position, s.Recoveries
	if s.State != Running || s.Recoveries != before.recoveries {
		t.seen.runningSince = time.Now()
	}
	moved := s.Position > before.position
	switch {
	case t.queued.Load(): // With thousands of tasks that takes a while, but the turns keep coming.
	case s.State != Running:
		if moved {
			t.watch.Restart()
		}
		t.watch.Expect("recovery has met no error, but makes no progress")
	case moved:
		t.watch.Clear()
	case s.Position < end:
		t.watch.Expect(fmt.Sprintf("nothing is committed past input offset %d, although the input goes on", s.Position))
		return true
	case time.Since(t.seen.runningSince) > 2*checkEvery:
		t.watch.Clear()
	default:
		t.watch.Advance() // An idle task may yet fail at its next check.
	}
	return false
}

// ObserveStopped is Observe for a stopped task, which may never have learned
// its position, and whose input may be another topic than it knew.
func (t *Task) ObserveStopped(position, end int64) {
	t.update(func(s *Status) { s.Position, s.End, s.EndIsStale = position, end, false })
}

// ObserveFailure says that the brokers have not given the input's end, and why.
func (t *Task) ObserveFailure(cause stall.Cause, detail string) {
	t.update(func(s *Status) {
		s.EndIsStale = true
		if s.Position > t.seen.position {
			t.seen.position = s.Position
			t.watch.Restart()
		}
		t.seen.failure = stall.Stall{Cause: cause, Detail: detail}
		t.watch.Expect(detail)
	})
}

// Explain gives the reason why the task stands still.
func (t *Task) Explain(cause stall.Cause, detail string) { t.watch.Note(cause, detail) }
