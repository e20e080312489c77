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

// Window is how long ids are remembered, from one input offset on.
type Window struct {
	From     int64 `json:"from"`
	LengthMs int64 `json:"length"`
	// Floor is the horizon when this window took over. It keeps a longer
	// window from reviving the ids that a store happens still to hold.
	Floor int64 `json:"floor"`
}

// Window returns the window that judges the record at an input offset.
func (m *Mark) Window(offset int64) Window {
	i := len(m.Windows) - 1
	for i > 0 && m.Windows[i].From > offset {
		i--
	}
	return m.Windows[i]
}

// HorizonAt says which ids are forgotten when the record at offset is judged
// at nowMs: those emitted at or below the clock that it returns. Ids emitted
// before the clock had a value last as long as those emitted at its first.
func (m *Mark) HorizonAt(offset, nowMs int64) int64 {
	window := m.Window(offset)
	// A replay knows FirstClock before its own clock has started.
	if m.Clock == offsets.NoClock || m.FirstClock == offsets.NoClock || nowMs-m.FirstClock < window.LengthMs {
		return window.Floor
	}
	return max(window.Floor, nowMs-window.LengthMs)
}

// Horizon is the clock at or below which no later record can match an id.
func (m *Mark) Horizon() int64 { return m.HorizonAt(m.Input, m.Clock) }

// Tick raises the clock to that of an emitted record.
func (m *Mark) Tick(clock int64) {
	m.Clock = max(m.Clock, clock)
	if m.FirstClock == offsets.NoClock {
		m.FirstClock = m.Clock
	}
}

// MergeClocks takes in the clocks of another mark of the same life.
func (m *Mark) MergeClocks(other *Mark) {
	m.FirstClock = firstKnown(m.FirstClock, other.FirstClock)
	m.Tick(other.Clock)
}

func firstKnown(clock, fallback int64) int64 {
	if clock == offsets.NoClock {
		return fallback
	}
	return clock
}

// SetWindow makes lengthMs the window from the mark's position on. The mark
// must be committed before a record is judged or an id removed by it.
func (m *Mark) SetWindow(lengthMs int64) {
	if m.Window(m.Input).LengthMs == lengthMs {
		return
	}
	next := Window{From: m.Input, LengthMs: lengthMs, Floor: m.Horizon()}
	kept := slices.DeleteFunc(slices.Clone(m.Windows), func(w Window) bool { return w.From >= m.Input })
	m.Windows = append(kept[max(0, len(kept)+1-maxWindows):], next)
}
