package verify

import (
	"math"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

const (
	// futureMs is how far a timestamp may be ahead of the wall clock and still move the partition clock.
	futureMs = 60 * 60 * 1000
	// skewMs is the most that the clocks of two machines are assumed to differ.
	skewMs = 60 * 1000
	// never is below every clock and every horizon.
	never = math.MinInt64
)

// span is a time that is known only to lie between two bounds, both included.
type span struct{ low, high int64 }

func exactly(ms int64) span { return span{ms, ms} }

// with returns the bounds that hold for both.
func (s span) with(other span) span { return span{min(s.low, other.low), max(s.high, other.high)} }

// judgedAt bounds the time at which a record was judged, from the bounds of
// the partition clock and the wall clock of that moment.
func judgedAt(timestampMs int64, clock, wall span) span {
	now := clock
	if timestampMs <= wall.low+futureMs {
		now.low = max(now.low, min(timestampMs, wall.low))
	}
	if timestampMs <= wall.high+futureMs {
		now.high = max(now.high, min(timestampMs, wall.high))
	}
	return now
}

// horizon bounds the clock at or below which ids were forgotten when the
// record at an offset was judged.
func (g *generation) horizon(offset int64, now span) span {
	windows := g.Windows
	if offset < windows[0].From && !g.windowsComplete() {
		return span{mark.NoHorizon, now.high}
	}
	for len(windows) > 1 && windows[1].From <= offset {
		windows = windows[1:]
	}
	at := func(nowMs, firstClock int64) int64 {
		// An id that passed before the clock had a value counts from its first value.
		if firstClock == offsets.NoClock || nowMs-firstClock < windows[0].LengthMs {
			return windows[0].Floor
		}
		return max(windows[0].Floor, nowMs-windows[0].LengthMs)
	}
	horizon := span{at(now.low, g.FirstClock), at(now.high, g.FirstClock)}
	if horizon.low < g.FirstClock {
		horizon.low = mark.NoHorizon // Such a floor is only for the ids of edits.
	}
	if !g.Learned.Empty() {
		// The mark may record neither the first clock nor the window of learning.
		if horizon.high = at(now.high, 0); offset < g.Origin.Input {
			horizon.low = mark.NoHorizon
		}
	}
	return horizon
}

// setWindow gives an event the window and the horizon of the record at an offset.
func (g *generation) setWindow(e *event, offset int64) {
	e.horizon, e.windowMs = g.horizon(offset, e.now), g.Window(offset).LengthMs
	e.windowUnsure = offset < g.Origin.Input || offset < g.Windows[0].From
}

// renewalsCount reports whether a repeat at an offset has renewed its id for good.
func (g *generation) renewalsCount(offset int64) bool {
	return offset >= g.Unrenewed && !g.markWasLost()
}

func (g *generation) windowsComplete() bool { return g.Windows[0].From <= g.Origin.Input }
