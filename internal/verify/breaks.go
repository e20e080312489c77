package verify

import (
	"cmp"
	"context"
	"math"
)

// If changes are what passes, a bad record that passes with no id is a *break* of its key. The
// next record with that key is a change, if its id last passed before the break.

// broken is the last break of a record's key before it. It is zero if there is none.
type broken struct {
	order int64
	// counts says whether the break has happened, and was still remembered.
	counts answer
}

// spares says whether an entry is unaffected, given the order of its pass.
func (b broken) spares(passed span) answer {
	return answerOf(b.counts == no || b.order < passed.low, b.counts == maybe || b.order <= passed.high)
}

// markBreaks gives each event the last break of its key, and removes the breaks.
func (a *audit) markBreaks(ctx context.Context) error {
	byKey := func(x, y *event) bool {
		return cmp.Or(cmp.Compare(x.key, y.key), cmp.Compare(a.orderInKey(x), a.orderInKey(y)), x.at.compare(y.at)) < 0
	}
	if err := a.resort(ctx, byKey, func(*event) bool { return true }); err != nil {
		return err
	}
	var last event
	return a.resort(ctx, eventLess, func(e *event) bool {
		switch {
		case e.role == keyBreak:
			last = *e
			return false
		case e.key == 0 || e.key != last.key:
		case a.isRouted() || last.order == none && a.generations[0].Rebased != 0:
			// It may have gone to another partition, or have an offset of another input.
			e.broken = broken{math.MaxInt64, maybe}
		default:
			// An entry outlasts a later break only if it is renewed.
			e.broken = broken{last.order, answerOf(!last.unsure && (!a.ways.Renew || last.now.low > e.horizon.high), true)}
		}
		return true
	})
}

// orderInKey puts the breaks first behind a repartition, where their order is not known.
func (a *audit) orderInKey(e *event) int64 {
	if a.isRouted() && e.role == keyBreak {
		return math.MinInt64
	}
	return e.order
}
