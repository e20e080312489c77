package task

import (
	"fmt"
	"time"

	"example.com/kafka-dedup/internal/stall"
)

// A worker cannot tell an idle input from one that it gets nothing of, and one
// that is blocked says nothing at all. So its process asks the brokers now and
// then, and tells it through the methods of this file.

// observation is a worker as Observe last found it.
type observation struct {
	position, recoveries int64
	// runningSince is when it was first found running after that many recoveries.
	runningSince time.Time
	// blind is why the brokers have not given the input's end, while they have not.
	blind stall.Stall
}

// Observe takes the input's high watermark, and judges the worker's headway
// since the last call. It reports whether the worker runs and leaves input unread.
func (w *Task) Observe(end int64) (standsStill bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	s, before := &w.status, w.seen
	s.End, s.EndIsStale = max(s.End, end), false
	w.seen.position, w.seen.recoveries = s.Position, s.Recoveries
	if s.State != Running || s.Recoveries != before.recoveries {
		w.seen.runningSince = time.Now()
	}
	moved := s.Position > before.position
	switch {
	case s.State != Running:
		if moved {
			w.watch.Restart()
		}
		w.watch.Expect("recovery has met no error, but is not getting on")
	case moved:
		w.watch.Clear()
	case s.Position < end:
		w.watch.Expect(fmt.Sprintf("nothing is committed past input offset %d, although the input goes on", s.Position))
		return true
	case time.Since(w.seen.runningSince) > 2*checkEvery:
		w.watch.Clear()
	default:
		w.watch.Advance() // An idle worker may yet fail at its next check.
	}
	return false
}

// ObserveStopped is Observe for a stopped worker, which may never have learned
// its position, and whose input may be another topic than it knew.
func (w *Task) ObserveStopped(position, end int64) {
	w.update(func(s *Status) { s.Position, s.End, s.EndIsStale = position, end, false })
}

// ObserveFailure says that the brokers have not given the input's end, and why.
func (w *Task) ObserveFailure(cause stall.Cause, detail string) {
	w.update(func(s *Status) {
		s.EndIsStale = true
		if s.Position > w.seen.position {
			w.seen.position = s.Position
			w.watch.Restart()
		}
		w.seen.blind = stall.Stall{Cause: cause, Detail: detail}
		w.watch.Expect(detail)
	})
}

// Explain gives the reason why the worker stands still.
func (w *Task) Explain(cause stall.Cause, detail string) { w.watch.Note(cause, detail) }
