package task

import (
	"context"
	"maps"
	"math"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/stream"
)

// routed writes each output record to the partition that the stage has picked. Their
// ends would not fit in a mark. So the mark keeps the input offset from which readers
// may not see its records yet, and a recovery sends all from there again.
type routed struct {
	*attempt
	// groups is a buffer for each partition. unread has an entry for each that has
	// records which readers may not see.
	groups [][]stream.Record
	unread map[int32]*unread
}

// unread is such records in one partition. Those from input offset first on lie
// before end, apart from those from input offset later on, whose end is not known.
type unread struct {
	first, later int64
	end          int64
	watch        kafka.MarkerWatch
}

// none is the input offset of no record.
const none = math.MaxInt64

func (r *routed) send(ctx context.Context, destination stage.Destination, from, to int) error {
	for i := from; i < to; i++ {
		partition := r.effects.Routes[i]
		for int(partition) >= len(r.groups) {
			r.groups = append(r.groups, nil)
		}
		r.groups[partition] = append(r.groups[partition], r.effects.Records[destination][i])
	}
	for i, group := range r.groups {
		if len(group) == 0 {
			continue
		}
		partition := int32(i)
		if r.unread[partition] == nil {
			r.unread[partition] = &unread{first: none, later: none}
		}
		r.groups[i], r.unread[partition].later = group[:0], min(r.unread[partition].later, group[0].Offset)
		if err := r.producer.SendTo(ctx, r.state.Spec.Output, partition, group); err != nil {
			return err
		}
	}
	return nil
}

func (*routed) noteEnds(context.Context) error { return nil }

func (r *routed) checkReadable(ctx context.Context) (all bool, _ error) {
	first, err := r.firstUnread(ctx)
	if err != nil {
		return false, err
	}
	r.mark.Resend = new(min(first, r.mark.Input)) //rule:resend-from-unread
	return first >= r.mark.Input, nil
}

// firstUnread returns the input offset of the first record that readers may not see, or none.
func (r *routed) firstUnread(ctx context.Context) (first int64, _ error) {
	if len(r.unread) == 0 {
		return none, nil
	}
	cluster, topic, partitions := r.state.Cluster, r.state.Spec.Output, slices.Sorted(maps.Keys(r.unread))
	undecided, err := cluster.Undecided(ctx, topic, partitions...)
	if err != nil {
		return 0, err
	}
	first = none
	for i, partition := range partitions {
		u := r.unread[partition]
		if undecided[i].Start >= u.end {
			u.first, u.later, u.end = u.later, none, undecided[i].End
		}
		if u.first == none || undecided[i].Empty() {
			delete(r.unread, partition)
			continue
		}
		first = min(first, u.first)
		if err := u.watch.Check(ctx, cluster, r.state.Writer(), topic, partition, undecided[i]); err != nil {
			return 0, err
		}
	}
	return first, nil
}
