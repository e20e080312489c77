package recovery

import (
	"context"
	"time"

	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/wait"
	"example.com/kafka-dedup/offsets"
)

// A stage that routes sends again all that readers may not have seen. Under the same
// transactional id, that commit also ends whatever hangs. Where a shared producer is
// involved the id changes, so what hangs must be found and aborted first. It also changes when
// the pipeline goes from one input to several, or back.

// hangingRoutes returns the partitions of the output whose readers wait for this
// partition's transaction. It waits for those of other producers, behind which one could hide.
func (p *Partition) hangingRoutes(ctx context.Context) (hanging []int32, _ error) {
	// The transactions of running tasks end within patience.
	const askEvery, patience = 50 * time.Millisecond, time.Second
	all := make([]int32, p.Spec.RouteCount)
	for i := range all {
		all[i] = int32(i)
	}
	var first []offsets.Range
	foreignAt := map[int32]int64{}
	for began := time.Now(); ; {
		now, err := p.Cluster.Undecided(ctx, p.Spec.Output, all...)
		if err != nil {
			return nil, err
		}
		if first == nil {
			first = now
		}
		waiting := false
		for _, partition := range all {
			undecided := offsets.Range{Start: now[partition].Start, End: first[partition].End}
			waiting = waiting || !undecided.Empty()
			if at, known := foreignAt[partition]; undecided.Empty() || time.Since(began) < patience || known && at == undecided.Start {
				continue
			}
			blocks, err := p.Writer().Blocks(ctx, p.Cluster, p.Spec.Output, partition, undecided)
			if err != nil {
				return nil, err
			}
			if foreignAt[partition] = undecided.Start; blocks {
				hanging = append(hanging, partition)
			} else {
				stall.Of(ctx).Note(stall.OpenTransaction, stall.HeldBack(p.Spec.Output, undecided.Start).Detail)
			}
		}
		if !waiting || hanging != nil {
			return hanging, nil
		}
		if !wait.Sleep(ctx, askEvery) {
			return nil, ctx.Err()
		}
	}
}
