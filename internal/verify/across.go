package verify

import (
	"cmp"
	"context"
)

// writer says which pipeline wrote an output record.
type writer uint8

const (
	// self is the pipeline that is being verified.
	self writer = iota
	// sameJob is a pipeline with another name, but the same input and id rule.
	sameJob
	// beforeReset is any pipeline that wrote before the last `dedup reset`.
	beforeReset
	// otherJob is any other pipeline. Its ids may mean something else.
	otherJob
	writers
)

// pass is an id in the output, with what is needed to compare it across partitions and pipelines.
type pass struct {
	digest digest
	// A pass repeats an earlier one if that one's clock is above this one's horizon.
	clock, horizon int64
	source, at     place
	// trait is a hash of the version if versions are compared, and otherwise the own time.
	trait int64
	passContext
	writer writer
	// excuse, if set, makes a repeat an accepted loss instead of a fault.
	excuse excuse
}

// passContext is what may allow an id to pass on two partitions.
type passContext struct {
	// forgotBefore and forgotAfter are the times of the nearest commands that forgot the id
	// on the partition where it passed, or 0.
	forgotBefore, forgotAfter int64
	growth
	// mayBeForgotten says that a command whose ids are not known may have forgotten it.
	mayBeForgotten bool
}

// forgottenBy reports whether a pass was forgotten before another. A clock is never ahead of the wall clock.
func (p *pass) forgottenBy(other *pass) bool {
	return p.forgotAfter != 0 && p.forgotAfter <= max(other.forgotBefore, other.clock)
}

func passLess(a, b *pass) bool {
	switch {
	case a.digest != b.digest:
		return a.digest.less(&b.digest)
	case a.clock != b.clock:
		return a.clock < b.clock
	}
	return a.at.compare(b.at) < 0
}

// addPass keeps an id for judgeAcross. An audit calls it only after it has read
// everything, because until then it may have to start again.
func (v *verifier) addPass(e *event, c passContext) {
	v.passesMutex.Lock()
	defer v.passesMutex.Unlock()
	clock, trait := e.now.low, e.ownMs
	if v.Spec.Judging.Newer != nil {
		trait = hashOfVersion(&e.value)
	}
	v.passes.add(pass{e.digest, clock, max(e.horizon.high, max(clock, 0)-e.windowMs), e.source, e.at, trait, c, e.writer, e.excuse})
}

// judgeAcross finds the ids that passed on two partitions, or through two
// pipelines. No partition's audit can see those.
func (v *verifier) judgeAcross(ctx context.Context, memoryBytes int64) error {
	a := v.newAudit(memoryBytes)
	defer a.close()
	// latest has each writer's latest pass of the current id.
	var latest [writers]pass
	var id digest
	err := v.passes.each(ctx, func(p *pass) {
		if p.digest != id {
			id, latest = p.digest, [writers]pass{}
		}
		for i := range latest {
			earlier := &latest[i]
			if earlier.at.topic != 0 && earlier.clock > p.horizon && (p.writer == self || earlier.writer == self) && a.judgePair(earlier, p) {
				break
			}
		}
		latest[p.writer] = *p
	})
	if err != nil {
		return err
	}
	return a.report(ctx)
}

// alikeAcross is ways.alike for two passes whose order is not known.
func (a *audit) alikeAcross(earlier, later *pass) answer {
	switch apart := max(earlier.trait-later.trait, later.trait-earlier.trait); {
	case a.ways.Newer != nil:
		return answerOf(earlier.trait == later.trait, true)
	case a.ways.Changed != nil:
		return maybe // Another value may have come between them.
	case a.ways.Time != nil:
		return answerOf(apart < later.clock-later.horizon, false)
	}
	return yes
}

// judgePair is for two passes of one id within the window, at least one of them
// the pipeline's own. It reports whether they count as a repeat.
func (a *audit) judgePair(earlier, later *pass) bool {
	own, other := later, earlier
	if own.writer != self {
		own, other = other, own
	}
	excuse, alike := cmp.Or(later.excuse, earlier.excuse), a.alikeAcross(earlier, later)
	switch {
	case alike == no, alike == maybe && other.writer == beforeReset:
		return false
	case other.writer == otherJob:
		a.cannotJudge(other.at, whySharedID)
	case other.writer == beforeReset:
		a.acceptRecord(own.at, repeatedAfterReset)
	case other.writer == sameJob && own.source == other.source:
		// Pairing has reported it, as one input record that was written twice.
	case other.writer == sameJob && alike == maybe:
		a.cannotJudge(own.source, whyOnTwoPartitions)
	case other.writer == sameJob:
		a.faults.add(fault{later.source, later.at, earlier.at, passedInSameJob})
	case own.at.partition == other.at.partition || a.isRouted():
		return false // One audit has seen both.
	case earlier.forgottenBy(later) || later.forgottenBy(earlier):
		return false
	case alike == maybe:
		a.cannotJudge(later.source, whyOnTwoPartitions)
	case earlier.explains(later.growth) || later.explains(earlier.growth):
		a.acceptRecord(later.at, repeatedAfterGrowth)
	case earlier.forgotBefore != later.forgotBefore || earlier.forgotAfter != later.forgotAfter:
		a.cannotJudge(later.source, whyForgottenElsewhere)
	case earlier.mayBeForgotten || later.mayBeForgotten:
		a.cannotJudge(later.source, whyMaybeForgotten)
	case excuse != 0:
		a.acceptRecord(later.at, excuses[excuse])
	case a.shared.firstAdded > 0:
		a.faults.add(fault{later.source, later.at, earlier.at, passedAfterGrowth})
	case a.Spec.Changelog:
		a.faults.add(fault{later.source, later.at, earlier.at, changedElsewhere})
	default:
		a.faults.add(fault{later.source, later.at, earlier.at, passedElsewhere})
	}
	return true
}
