package shared

import "time"

const (
	// offsetsEvery is how often offsets are committed while records keep coming. The
	// rounds between carry records alone, which saves them four round trips.
	offsetsEvery = time.Second
	// Without a backlog, a commit interval has up to maxRounds. It has fewer if they would
	// write to more than writesPerInterval partitions in all, since each of those costs
	// the brokers a batch and a marker.
	maxRounds, writesPerInterval = 4, 120
	// markerWait lets a round's markers be written. A transaction that begins before
	// that is refused, and librdkafka then waits 20 ms.
	markerWait = 3 * time.Millisecond
	// resumeWait lets all tasks that have waited for a commit bring their records to the
	// next round. The first of them would otherwise start it alone.
	resumeWait = 3 * time.Millisecond
	// gatherWait lets tasks that commit at the same moment, as idle ones do, share a round.
	gatherWait = 2 * time.Millisecond
	// callWait is how long a round waits for the tasks that it has called.
	callWait = 20 * time.Millisecond
)

// never is the time of what is not due at all.
var never time.Time

// schedule says when the next round is due, and whether it commits everyone's offsets.
type schedule struct {
	interval time.Duration
	// began and ended are the times of the last round, and due that of the next, or never.
	began, ended, due time.Time
	// rested is the earliest time for the next round.
	rested time.Time
	// width is about how many partitions a round writes to.
	width int
	// called is when all tasks were last asked for their offsets, and offered when one
	// last read input. offsetsAt is when they are asked next, unless a silence comes first.
	called, offered, offsetsAt time.Time
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// quietAt is when the input counts as silent if no more comes. A round can keep the tasks
// from reading, so its time does not count.
func (s *schedule) quietAt() time.Time { return later(s.offered, s.ended).Add(s.interval) }

// noteInput says that a task has read input, and so has an offset to commit.
func (s *schedule) noteInput(now time.Time) {
	switch {
	case !now.Before(s.quietAt()) && s.offsetsAt.IsZero(): //rule:offsets-after-silence
		s.offsetsAt = now
	case s.offsetsAt.IsZero():
		s.offsetsAt = s.called.Add(max(offsetsEvery, s.interval))
	}
	s.offered = now
}

// noteRecords says that records wait. Those of a backlog are in no hurry, and fill larger rounds.
func (s *schedule) noteRecords(now time.Time, backlog bool) {
	if backlog {
		s.want(now.Add(s.interval))
		return
	}
	wide := s.interval * time.Duration(min(s.width, writesPerInterval)) / writesPerInterval
	// Many tasks that a round has held up need a moment to bring their records.
	s.want(later(s.began.Add(max(s.interval/maxRounds, wide)), s.ended.Add(wide/10)))
}

// want brings the next round forward.
func (s *schedule) want(at time.Time) { s.due = earlier(s.due, at) }

// callAt is when all tasks are asked for their offsets, or never.
func (s *schedule) callAt() time.Time {
	if s.offsetsAt.IsZero() {
		return never
	}
	return earlier(s.offsetsAt, s.quietAt()) //rule:offsets-when-quiet
}

func (s *schedule) offsetsDue(now time.Time) bool {
	return !s.callAt().IsZero() && !now.Before(s.callAt())
}

// next is when the next round is due, or never.
func (s *schedule) next() time.Time {
	at := earlier(s.due, s.callAt())
	if at.IsZero() {
		return never
	}
	return later(at, s.rested)
}

func (s *schedule) noteCall(now time.Time) { s.called, s.offsetsAt = now, never }

func (s *schedule) noteBegin(now time.Time) { s.began, s.due = now, never }

// noteEnd takes how long the commit took, and whether tasks have waited for it.
func (s *schedule) noteEnd(now time.Time, commit time.Duration, awaited bool) {
	// With a far broker, the way back was time enough for the markers.
	rest := markerWait - commit/4
	if awaited {
		rest = resumeWait
	}
	s.ended, s.rested = now, now.Add(min(rest, s.interval))
}

// noteWidth takes the number of partitions that a round writes to. One narrow round
// among wide ones, as after a commit of offsets, lowers the width only a little.
func (s *schedule) noteWidth(partitions int) { s.width = max(partitions, s.width*3/4) }
