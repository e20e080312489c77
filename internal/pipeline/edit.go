package pipeline

import (
	"context"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/task"
)

// Edit changes the ids of a draft's partition, and returns how many it has changed, also
// after an error. It catches the draft up first, so that the owner is kept waiting only briefly.
func (d *Draft) Edit(ctx context.Context, edit task.Edit) (changed int64, _ error) {
	if err := d.CatchUp(ctx, d.HasStarted); err != nil {
		return 0, err
	}
	return task.New(d.Partition, task.Options{Owner: processName(), Until: task.NoEnd, Rebuilds: semaphore.NewWeighted(1)}).Edit(ctx, edit)
}
