package task

import (
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/offsets"
)

// State is what a task is doing.
type State string

// The states of a task.
const (
	// Recovering lasts from the start, or an error, until the store is ready.
	Recovering State = "recovering"
	Running    State = "running"
	// Stopped is for good, to keep the promise.
	Stopped State = "stopped"
	// Finished follows a clean stop or the end of the input.
	Finished State = "finished"
)

// Status is a task at one moment. It counts only what is committed.
type Status struct {
	Partition int32
	State     State
	// Position is the next input offset to commit and End the input's high
	// watermark. Both are negative until they are known.
	Position, End int64
	// EndIsStale says that the brokers did not give the end when last asked.
	EndIsStale bool
	// Held is the number of records that the stage holds back, and Oldest an
	// input offset below which it holds none.
	Held, Oldest int64
	Counts       stage.Counts
	WindowMs     int64
	StateTopic   mark.StateSummary

	Commits    int64
	CommitTime time.Duration
	LastCommit time.Time
	// CommitsWithin counts the commits that took at most each of CommitBounds.
	CommitsWithin [len(CommitBounds)]int64

	Recoveries int64
	Progress   recovery.Progress
	// Err is the error that is being recovered from.
	Err  error
	Stop *offsets.Stop
	// Stall is what has held the task up for stall.Patience, or nil.
	Stall *stall.Stall
	// Beat is when a running task last went round its loop.
	Beat time.Time
}

// CommitBounds are the buckets of commit times, in seconds.
var CommitBounds = [...]float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10}

func (t *Task) noteCommit(m *mark.Mark, counts stage.Counts, took time.Duration) {
	t.update(func(s *Status) {
		s.Position, s.WindowMs, s.Held, s.Oldest = m.Input, m.Window(m.Input).LengthMs, m.Holding.Records, m.Oldest()
		s.StateTopic = m.SummarizeState()
		s.Counts.Add(counts)
		s.Commits, s.CommitTime, s.LastCommit = s.Commits+1, s.CommitTime+took, time.Now()
		for i, bound := range CommitBounds {
			if took.Seconds() <= bound {
				s.CommitsWithin[i]++
			}
		}
	})
}

// LagKnown reports whether Lag can be believed.
func (s Status) LagKnown() bool { return s.Position >= 0 && !s.EndIsStale }

// Lag is the number of input offsets that are not yet committed. See LagKnown.
func (s Status) Lag() int64 {
	if s.Position < 0 {
		return 0
	}
	return max(s.End-s.Position, 0)
}

// Status may be called from any goroutine.
func (t *Task) Status() Status {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	status := t.status
	if status.State == Recovering || status.State == Running {
		// A batch may stay open for an interval with nothing amiss.
		status.Stall = t.watch.Lasted(stall.Patience() + t.options.CommitInterval)
	}
	if status.Stall != nil && status.EndIsStale {
		// That explains whatever errors the task meets meanwhile.
		status.Stall.Cause, status.Stall.Detail = t.seen.failure.Cause, t.seen.failure.Detail
	}
	return status
}

func (t *Task) update(change func(*Status)) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	change(&t.status)
}
