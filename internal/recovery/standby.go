package recovery

import (
	"context"
	"errors"
)

// KeepUp brings the store to what is committed, for a partition that another process owns.
// It only reads Kafka. Whether or not it fails, the store stays one that a recovery can start
// from, and stays open unless the stage holds records.
func (p *Partition) KeepUp(ctx context.Context) (*Plan, error) {
	plan, err := p.Plan(ctx)
	if err == nil && p.HasRun(plan) { //rule:standby-awaits-start
		_, err = p.Replay(ctx, plan, nil)
	}
	return plan, errors.Join(err, p.Rollback(err)) //rule:standby-rolls-back
}

// HasRun reports whether a task has ever run the plan's partition. If not, it must get no
// store that lasts: that would fix the starting point, and hide the edits that were made so far.
func (p *Partition) HasRun(plan *Plan) bool {
	if committed := plan.Facts.Committed.Mark(); committed != nil && committed.Unstarted { //rule:edits-are-no-run
		return false
	}
	return p.HasStarted(plan)
}

// HasStarted reports whether a task or an edit has ever had the plan's partition.
func (p *Partition) HasStarted(plan *Plan) bool {
	if committed := plan.Facts.Committed.Mark(); committed != nil {
		return !committed.Reset
	}
	return p.store.Mark() != nil || plan.Backup != nil || plan.Resume.Position != plan.Resume.Origin
}

// TakeStore takes a standby's store, still open, and its share of the memory. Opening it again
// would load its filters, which takes longer the more ids it has. All else that the standby
// has found out is left behind, since it was read without a fence.
func (p *Partition) TakeStore(standby *Partition) {
	p.Share.Release()
	p.store, p.Share, standby.store = standby.store, standby.Share, nil
}
