package mark

import (
	"math"
	"slices"

	"example.com/kafka-dedup/offsets"
)

const (
	// NoHorizon is the horizon while no id has expired: below every clock.
	NoHorizon = offsets.NoClock - 1
	// Forever is the length of a window that forgets nothing.
	Forever int64 = math.MaxInt64

	// maxWindows bounds the history, since brokers allow 4,096 characters
	// of commit metadata.
	maxWindows = 16
)

// Time is a partition's clock, and the windows that are measured by it.
type Time struct {
	// Clock is the partition clock and FirstClock the first value that it
	// had, in milliseconds since 1970, or NoClock. FirstClock alone is NoClock
	// while a replay has yet to find it.
	Clock      int64 `json:"clock"`
	FirstClock int64 `json:"firstClock"`
	// Windows is never empty.
	Windows []Window `json:"windows"`
}

// Window is how long ids are remembered, from one input offset on.
type Window struct {
	From     int64 `json:"from"`
	LengthMs int64 `json:"length"`
	// Floor is the horizon when this window took over. It keeps a longer
	// window from reviving the ids that a store happens still to hold.
	// One below FirstClock is only for the ids that an edit has given a clock.
	Floor int64 `json:"floor"`
}

// Window returns the window that judges the record at an input offset.
func (t *Time) Window(offset int64) Window {
	i := len(t.Windows) - 1
	for i > 0 && t.Windows[i].From > offset {
		i--
	}
	return t.Windows[i]
}

// HorizonAt says which ids are forgotten when the record at offset is judged
// at nowMs: those emitted at or below the clock that it returns. Ids emitted
// before the clock had a value last as long as those emitted at its first.
func (t *Time) HorizonAt(offset, nowMs int64) int64 {
	window := t.Window(offset)
	if window.Floor < t.FirstClock {
		window.Floor = NoHorizon
	}
	inFirstWindow := nowMs-t.FirstClock < window.LengthMs //rule:first-clock
	// A replay knows FirstClock before its own clock has started.
	if t.Clock == offsets.NoClock || t.FirstClock == offsets.NoClock || inFirstWindow {
		return window.Floor
	}
	return max(window.Floor, nowMs-window.LengthMs)
}

// Horizons has one for the ids that have passed, and one for those that an edit has given a
// clock. These do not wait for the partition's first clock, which they could keep from ever coming.
type Horizons struct{ Passed, Edited int64 }

// HorizonsAt is HorizonAt for both kinds of id.
func (t *Time) HorizonsAt(offset, nowMs int64) Horizons {
	window := t.Window(offset)
	return Horizons{t.HorizonAt(offset, nowMs), max(window.Floor, nowMs-window.LengthMs)}
}

// Horizons is Horizon for both kinds of id.
func (m *Mark) Horizons() Horizons { return m.HorizonsAt(m.Input, m.Clock) }

// NextFloor is the floor of a window that takes over at the mark's position.
func (m *Mark) NextFloor() int64 {
	if m.Edits.Count > 0 { //rule:floor-covers-edits
		return m.Horizons().Edited
	}
	return m.Horizon()
}

// Horizon is the clock at or below which no later record can match an id.
func (m *Mark) Horizon() int64 { return m.HorizonAt(m.Input, m.Clock) }

// Tick raises the clock to that of an emitted record.
func (t *Time) Tick(clock int64) {
	t.Clock = max(t.Clock, clock)
	t.FillFirstClock(t.Clock)
}

// MergeClocks takes in the clocks of another mark of the same generation.
func (m *Mark) MergeClocks(other *Mark) {
	m.FillFirstClock(other.FirstClock)
	m.Tick(other.Clock)
}

// FillFirstClock sets the first clock, unless it is known already.
func (t *Time) FillFirstClock(clock int64) {
	if t.FirstClock == offsets.NoClock {
		t.FirstClock = clock
	}
}

// SetWindow makes lengthMs the window from the mark's position on. The mark
// must be committed before a record is judged or an id removed by it.
func (m *Mark) SetWindow(lengthMs int64) {
	if m.Window(m.Input).LengthMs == lengthMs {
		return
	}
	next := Window{From: m.Input, LengthMs: lengthMs, Floor: m.NextFloor()} //rule:window-floor
	kept := slices.DeleteFunc(slices.Clone(m.Windows), func(w Window) bool { return w.From >= m.Input })
	m.Windows = append(kept[max(0, len(kept)+1-maxWindows):], next)
}
