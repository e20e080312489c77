package recovery

import (
	"context"
	"errors"
	"slices"

	"example.com/kafka-dedup/internal/mark"
)

// checkUnfenced is for a plan that no Acquire came before, and whose store is kept. Nothing
// in that store's mark would show what is wrong with it.
func (p *Partition) checkUnfenced(ctx context.Context, plan *Plan) error {
	if plan.Resume.State.Chained() {
		return nil // The store gets only what the entries have.
	}
	planned := plan.Facts.Committed.Mark()
	// The store would pass those records, and lack their effects.
	if aborted, err := p.isAhead(ctx, planned); err != nil {
		return err
	} else if aborted { //rule:not-past-aborted
		return errors.New("an abort has taken committed records, and the partition must run to write them again")
	}
	// The topics were read after the commit, so they may have what was sent under other settings.
	now, err := p.Cluster.Committed(ctx, p.Number)
	if err == nil && !sameSettings(planned, now.Mark()) { //rule:tail-of-same-owner
		return errors.New("the partition's owner or window has changed while its topics were being read")
	}
	return err
}

// sameSettings reports whether one owner has made both commits, with the same windows. Either may be nil.
func sameSettings(a, b *mark.Mark) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Owner == b.Owner && a.SameGeneration(b) && slices.Equal(a.Windows, b.Windows)
}
