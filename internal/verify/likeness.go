package verify

import (
	"math"

	"example.com/kafka-dedup/internal/stage"
)

// This file has the rule for whether a record repeats what is remembered of its id. ids.go
// finds out whether the id is remembered at all. docs/duplicates.md has the rule in words.

// answer is ordered, so min is "and" and max is "or".
type answer uint8

const (
	no answer = iota
	maybe
	yes
)

func answerOf(surely, possibly bool) answer {
	switch {
	case surely:
		return yes
	case possibly:
		return maybe
	}
	return no
}

// endOfTime is above every time that a record can have, and leaves room for sums.
const endOfTime = 1 << 61

// kept bounds what an id's entry holds besides its clock, if it has an entry. It is zero if nothing has set it.
type kept struct {
	set bool
	// A version lies from low to high. A compared value is one of the two. Neither counts with anyValue.
	low, high value
	anyValue  bool
	// last is the own time of the last pass, and latest the greatest one. A timeless entry has neither.
	last, latest span
	timeless     bool
	// order is that of the last pass. A low bound of never says that no topic may show it.
	order span
}

var (
	anyTime = span{-endOfTime, endOfTime}
	// anything is what a pass has left that no topic shows.
	anything = kept{set: true, anyValue: true, last: anyTime, latest: anyTime, order: span{never, math.MaxInt64}}
)

// ways is a pipeline's way of judging.
type ways struct {
	*stage.Judging
	versions versions
}

// isPlain reports whether the first record of an id passes, and its repeats change nothing.
func (w *ways) isPlain() bool { return w.IsByIDAlone() && !w.Renew }

// alike says whether a record is a duplicate, given that its id is remembered.
func (w *ways) alike(e *event, k *kept) answer {
	if !k.set {
		k = &anything
	}
	return min(w.sameValue(e, k), w.nearInTime(e, k))
}

// sameValue says whether a record has an unchanged value, or a version that is no higher.
func (w *ways) sameValue(e *event, k *kept) answer {
	switch {
	case !w.Compares():
		return yes
	case e.value == value{}:
		return no
	case k.anyValue:
		return maybe
	case w.Newer != nil:
		toLow, ok := w.versions.compare(&e.value, &k.low)
		toHigh, _ := w.versions.compare(&e.value, &k.high)
		return answerOf(ok && toLow <= 0, ok && toHigh <= 0)
	}
	// A pass that no topic shows may have been followed by such a break.
	surely := k.low == k.high && k.order.low != never
	return min(answerOf(surely && e.value == k.low, e.value == k.low || e.value == k.high), e.broken.spares(k.order))
}

func (w *ways) nearInTime(e *event, k *kept) answer {
	if w.Time == nil || w.Newer != nil || k.timeless {
		return yes
	}
	return max(e.isNear(k.last), e.isNear(k.latest))
}

// isNear says whether a record's own time is less than a window from another.
func (e *event) isNear(other span) answer {
	if e.windowUnsure {
		return maybe
	}
	return answerOf(max(e.ownMs-other.low, other.high-e.ownMs) < e.windowMs, max(e.ownMs-other.high, other.low-e.ownMs) < e.windowMs)
}

// after returns what a record leaves if it passes. held says whether its id was remembered.
func (w *ways) after(e *event, before *kept, held answer) kept {
	k := kept{set: true, low: e.value, high: e.value, last: exactly(e.ownMs), latest: exactly(e.ownMs), order: exactly(e.order)}
	if e.role == inherited {
		// It may have passed by another rule, and so be below an earlier version.
		if w.Newer != nil && before.set {
			if order, ok := w.versions.compare(&before.high, &k.high); ok && order > 0 {
				k.high = before.high
			}
		}
		if w.Changed != nil {
			k.order.low = never // A forwarded duplicate or another route may have voided its value.
		}
		held, before = maybe, &anything
	}
	if w.Time == nil || before.timeless {
		return k
	}
	if !before.set {
		before = &anything
	}
	carries := min(held, w.sameValue(e, before))
	if carries == yes {
		k.latest.low = max(e.ownMs, before.latest.low)
	}
	// The header only settles what the history leaves open.
	if carries != no && (e.at.topic == 0 || e.notesLatest || k.latest.low > e.ownMs) {
		k.latest.high = max(e.ownMs, before.latest.high)
	}
	return k
}

// either returns bounds that hold for both. b is what one pass has left.
func (w *ways) either(a, b kept) kept {
	if !a.set {
		return b
	}
	k := kept{
		set: true, low: a.low, high: a.high, anyValue: a.anyValue || b.anyValue,
		last: a.last.with(b.last), latest: a.latest.with(b.latest), timeless: a.timeless && b.timeless, order: a.order.with(b.order),
	}
	if a.timeless != b.timeless {
		k.last, k.latest = anyTime, anyTime
	}
	if w.Changed != nil && b.low != a.low && b.low != a.high {
		k.high, k.anyValue = b.low, k.anyValue || a.low != a.high
	}
	if w.Newer != nil && !k.anyValue {
		toLow, ok := w.versions.compare(&b.low, &a.low)
		if k.anyValue = !ok; toLow < 0 {
			k.low = b.low
		}
		if toHigh, _ := w.versions.compare(&b.high, &a.high); toHigh > 0 {
			k.high = b.high
		}
	}
	return k
}

// settle takes a record that has either passed or been a duplicate. Both leave its compared value.
func (w *ways) settle(e *event, k *kept) {
	if w.Changed != nil && k.set {
		k.low, k.high, k.anyValue = e.value, e.value, false
	}
}

// added returns what an edit leaves. A preloaded id has no value, and one that is taken in has none that counts as unchanged.
func (w *ways) added(preloaded bool) kept {
	if preloaded || w.Changed != nil {
		return kept{set: true, timeless: true}
	}
	return anything
}

// renewTimes moves on each time that a duplicate is near. sure says that it has renewed its id.
func (k *kept) renewTimes(e *event, sure bool) {
	for _, time := range [...]*span{&k.last, &k.latest} {
		near := e.isNear(*time)
		if near != no {
			time.high = max(time.high, e.ownMs)
		}
		if near == yes && sure {
			time.low = max(time.low, e.ownMs)
		}
	}
}
