package recovery

import (
	"context"
	"errors"
	"fmt"
	"math"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/statelog"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

// FromState is the state topic.
const FromState Source = "state"

// stateSource gives the ids up to the last commit. The sources after it give only those of
// the tail, and the task appends them to the topic before it resumes.
var stateSource = source{offer: (*Partition).offerLoggedOnly, steps: stateSteps, load: (*replay).readState}

func stateSteps(plan *Plan) []Step {
	return []Step{{Source: FromState, Name: plan.Facts.State.Name, Offsets: plan.ReplayState}}
}

// Journal commits a mark together with an entry for the ids that were added to the store
// since its last Apply. It returns the mark's state with that entry.
type Journal func(ctx context.Context, m mark.Mark) (mark.State, error)

// Unlogged is the Journal for a store that is thrown away afterwards.
func Unlogged(_ context.Context, m mark.Mark) (mark.State, error) { return m.State, nil }

// StateDamage is the error of a rebuild that has found the chain broken. Later plans of the
// Partition do without the records below Below, and the task commits that for all others.
type StateDamage struct {
	Topic string
	Below int64
	gap   statelog.Gap
}

func (d StateDamage) Error() string {
	return fmt.Sprintf("state topic %s is damaged: %v", d.Topic, d.gap)
}

// damage is the last StateDamage.
type damage struct {
	topicID      string
	chain, below int64
}

// GiveUpChain makes later plans do without a chain that has lost its last entries. It
// returns the error with which to end the attempt.
func (p *Partition) GiveUpChain(s *mark.State) error {
	p.damage = damage{s.ID, s.Chain, math.MaxInt64}
	return fmt.Errorf("state topic %s has lost records before offset %d, so the ids will be written to it again", s.Topic, s.End)
}

// offerLoggedOnly is for a plan beside a live task. The tail is then that task's work in
// progress, so what cannot be known of it is no reason to stop.
func (p *Partition) offerLoggedOnly(ctx context.Context, plan *Plan, planErr error) error {
	if m := plan.Facts.Committed.Mark(); p.acquired || mark.StopIn(planErr) == nil || m == nil || !m.State.Chained() {
		return planErr
	}
	now, err := p.Cluster.Committed(ctx, p.Number)
	if err != nil {
		return err
	} else if now == plan.Facts.Committed {
		return planErr
	}
	facts := plan.Facts
	facts.SkipTail = true
	plan.Plan, err = Settle(ctx, facts, p.Answer, decide.Decide)
	return err
}

func (r *replay) readState(ctx context.Context) error {
	resume := &r.plan.Resume
	if !resume.State.Chained() {
		return nil
	}
	if err := r.follow(ctx); err != nil {
		return err
	}
	if r.journal == nil && resume.State.Behind != nil { //rule:store-not-ahead-of-state
		// Nothing can append the tail, and a store must hold no id that the entries lack.
		r.plan.Plan = decide.Plan{Resume: resume.Logged()}
		r.mark = r.plan.Resume
	}
	return r.Apply(r.mark)
}

func (r *replay) follow(ctx context.Context) error {
	within, state := r.plan.ReplayState, &r.plan.Resume.State
	if within.Empty() {
		return nil
	}
	sink := &loader{replay: r, partial: true}
	follower := statelog.FollowFromBase(&r.plan.Resume, sink)
	if !r.plan.FromBase {
		have := r.store.Mark().State
		sink.partial, follower = have.Partial, statelog.Follow(&have, &r.plan.Resume, sink)
	}
	meter := r.newMeter(FromState, within)
	open := r.Cluster.ScanAll //rule:read-aborted-entries
	err := r.read(ctx, open, state.Topic, within, func(records []stream.Record, next int64) error {
		for i := range records {
			// Another pipeline that began at the same instant gives its entries the same names.
			// One that was renamed cannot tell, since it may have had any number of names.
			if r.former == "" && r.plan.Resume.Former == "" && !r.wroteEntry(&records[i]) { //rule:own-entries-only
				continue
			}
			if err := follower.Take(&records[i]); err != nil {
				return err
			}
		}
		meter.reach(next)
		return nil
	})
	if err == nil {
		err = follower.Finish()
	}
	if gap, broken := errors.AsType[statelog.Gap](err); broken {
		r.damage = damage{r.plan.Facts.State.ID, state.Chain, max(gap.Offset, within.Start+1)}
		return StateDamage{state.Topic, r.damage.below, gap}
	}
	if errors.Is(err, statelog.ErrOtherBranch) { //rule:other-branch
		return fmt.Errorf("%w: %w", store.ErrDamaged, err)
	}
	return err
}

// loader is the statelog.Sink that fills the store.
type loader struct {
	*replay
	// partial says that the store began at the base, so it needs the copies.
	partial, skips bool
}

func (l *loader) Begin(kind statelog.Kind, _ *mark.Mark, offset int64) {
	rewrite := l.plan.Resume.State.Rewrite
	l.skips = kind == statelog.Copy && (!l.partial || rewrite != nil && offset >= rewrite.From.End) //rule:load-copies
}

func (l *loader) Add(ids []store.Entry) {
	if !l.skips {
		for _, id := range ids {
			l.store.Add(id) //rule:load-entries
		}
	}
}

func (l *loader) Confirm(after *mark.Mark) error {
	logged := after.Logged()
	logged.State.Partial = l.partial //rule:mark-partial
	return l.Apply(logged)
}

func (l *loader) Discard() { l.store.Rollback() }

// advance makes the replay's mark the store's. With a chain, the ids that were added since
// the last time are those of the tail. They are applied only once an entry has them.
func (r *replay) advance(ctx context.Context) error {
	if !r.plan.Resume.State.Chained() {
		return r.Apply(r.mark)
	}
	if !r.store.Full() {
		return nil
	}
	if err := r.logTail(ctx, r.mark.AsBehind()); err != nil {
		return err
	}
	return r.Apply(r.mark)
}

// logTail appends the ids of the tail, up to a place or, with nil, all of them.
func (r *replay) logTail(ctx context.Context, upTo *mark.Behind) (err error) {
	resume := &r.plan.Resume
	if resume.State.Behind == nil {
		return nil
	}
	resume.MergeClocks(&r.mark)
	if resume.State.Behind = upTo; upTo != nil {
		resume.Replayable.Input = max(resume.Replayable.Input, r.mark.Replayable.Input)
	}
	resume.State, err = r.journal(ctx, *resume) //rule:log-tail
	r.mark.State = resume.State
	r.mark.State.Behind = nil
	return err
}
