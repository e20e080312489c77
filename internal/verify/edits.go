package verify

import (
	"cmp"
	"math"
	"slices"

	"example.com/kafka-dedup/internal/mark"
)

// commands collects the edits that a partition's marks list, oldest first.
type commands []mark.Edit

// note takes the marks in the order of their commits.
func (c *commands) note(m *mark.Mark) {
	for _, edit := range m.Edits.Latest {
		if i := slices.IndexFunc(*c, edit.SameCommand); i >= 0 {
			(*c)[i] = edit
		} else {
			*c = append(*c, edit)
		}
	}
}

// list returns the edits for the report. gone, unless nil, is the mark before which entries are missing.
func (c commands) list(topic string, partition int32, gone *mark.Mark) (edits []Edit) {
	lastGone := -1
	for i, e := range c {
		if gone != nil && slices.ContainsFunc(gone.Edits.Latest, e.SameCommand) {
			lastGone = i
		}
	}
	if gone != nil && !listsAllEdits(gone) {
		edits = append(edits, Edit{Kind: earlierEdits, Topic: topic, Partition: partition, Offset: gone.Edits.FirstInput})
	}
	for i, e := range c {
		edits = append(edits, Edit{
			Kind: e.Kind, Topic: topic, Partition: partition, Offset: e.Input, At: timeOf(e.WallMs), IDs: e.IDs, Unfinished: e.Unfinished, Checked: i > lastGone,
		})
	}
	return edits
}

func listsAllEdits(m *mark.Mark) bool { return len(m.Edits.Latest) < mark.MaxEdits }

// goneEdits bounds the edits whose ids the state topic no longer has. It is zero if there are none.
type goneEdits struct {
	// forgets and adds say what they may have done.
	forgets, adds bool
	// They were made at input offsets from from to until, both included, and changed no id with a clock above clock.
	from, until, clock int64
}

// noteEditsGone takes the mark before which entries are missing.
func (a *audit) noteEditsGone(g *generation, before *mark.Mark) {
	gone := goneEdits{from: before.Edits.FirstInput, until: before.Input, clock: before.Edits.Clock}
	gone.forgets, gone.adds = !listsAllEdits(before), !listsAllEdits(before)
	for _, edit := range before.Edits.Latest {
		gone.forgets, gone.adds = gone.forgets || edit.Kind == mark.Forget, gone.adds || edit.Kind != mark.Forget
	}
	if len(g.Resolved) > 0 {
		// A decision can move the position back, and can give the edits up along with their clock.
		gone.from, gone.until, gone.clock = math.MinInt64, max(gone.until, lastEditInput(before)), max(gone.clock, before.Clock, before.CommittedMs+skewMs)
	}
	if a.isRouted() {
		// Nothing says to which partition a missing record was routed, so one bound serves all.
		all := a.editsGone
		gone = goneEdits{gone.forgets || all.forgets, gone.adds || all.adds, math.MinInt64, math.MaxInt64, max(gone.clock, all.clock)}
	}
	a.editsGone = gone
}

func lastEditInput(m *mark.Mark) int64 {
	return slices.MaxFunc(m.Edits.Latest, func(a, b mark.Edit) int { return cmp.Compare(a.Input, b.Input) }).Input
}

// reach reports whether the edits may bear on an event.
func (g *goneEdits) reach(e *event) bool {
	return (g.forgets || g.adds) && e.order >= g.from && g.clock > e.horizon.low
}
