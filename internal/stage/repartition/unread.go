package repartition

import (
	"context"
	"maps"
	"math"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
)

// unread is what a router has sent and its receivers may not see yet, should a
// marker be missing. A recovery sends all of that again.
type unread struct {
	kafka  kafka.Cluster
	topic  string
	writer kafka.Writer
	// routes has an entry for each partition with such records.
	routes map[int32]*route
}

// route is such records in one partition. Those from input offset first on lie
// before end, apart from those from input offset later on, whose end is not known.
type route struct {
	first, later int64
	end          int64
	watch        kafka.MarkerWatch
}

const none = math.MaxInt64

func newUnread(cluster kafka.Cluster, router *stage.Spec, partition int32) *unread {
	return &unread{cluster, router.Output, kafka.Writer{Pipeline: router.Name, Partition: partition}, map[int32]*route{}}
}

// note says that the record of an input offset is being sent to a partition.
func (u *unread) note(partition int32, input int64) {
	if u.routes[partition] == nil {
		u.routes[partition] = &route{first: none, later: input}
	}
	u.routes[partition].later = min(u.routes[partition].later, input)
}

// Unreadable implements cluster.Router.
func (u *unread) Unreadable(ctx context.Context) (first int64, _ error) {
	if len(u.routes) == 0 {
		return none, nil
	}
	partitions := slices.Sorted(maps.Keys(u.routes))
	now, err := u.kafka.Undecided(ctx, u.topic, partitions...)
	if err != nil {
		return 0, err
	}
	first = none
	for i, partition := range partitions {
		r := u.routes[partition]
		if now[i].Start >= r.end {
			r.first, r.later, r.end = r.later, none, now[i].End
		}
		if r.first == none || now[i].Empty() {
			delete(u.routes, partition)
			continue
		}
		first = min(first, r.first)
		if err := r.watch.Check(ctx, u.kafka, u.writer, u.topic, partition, now[i]); err != nil {
			return 0, err
		}
	}
	return first, nil
}

// resend moves a router's resume point back to the first record that receivers
// may not have seen. They skip those that they have.
func resend(mark *mark.Mark, topics stage.Topics) error {
	switch {
	case mark.Resend != nil:
		mark.Input = min(mark.Input, max(*mark.Resend, topics.InputStart))
	case topics.Committed >= 0: // A store of the first release may be ahead of an aborted commit.
		mark.Input = min(mark.Input, max(topics.Committed, topics.InputStart, mark.Origin.Input))
	}
	mark.Resend = new(mark.Input)
	return nil
}
