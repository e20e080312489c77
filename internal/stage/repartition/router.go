package repartition

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// router stamps each record with the partition that it goes to.
type router struct {
	stage.HoldsNothing
	ids        field.Identifier
	id         field.ID
	partitions int32
	// input is "" unless it merges with others.
	input string
	note  []byte
}

func (r *router) Process(in *stage.Input, out *stage.Effects) error {
	if in.Replay {
		return nil
	}
	if mark.NoTopicID(in.Mark.InputID) { //rule:epoch-has-input
		out.Seen = r.inPlaceOfID(&in.Mark)
		in.Mark.Seen = out.Seen
	}
	epoch := RouteEpoch(&in.Mark)
	for i := range in.Records {
		record := &in.Records[i]
		if stop := refusal(record.Offset, out); stop != nil {
			out.Next = record.Offset
			return stop
		}
		destination := out.Partition() % r.partitions
		if err := r.ids.Identify(record, &r.id); err == nil {
			destination = Route(store.Sum(r.id.Bytes), r.partitions) //rule:route-by-id
		} else if !field.IsUnusable(err) {
			return fmt.Errorf("taking the id of input offset %d: %w", record.Offset, err)
		}
		r.note = appendStampNote(r.note[:0], r.input, epoch, destination)
		out.Route(record, destination, max(record.TimestampMs, stream.NoTimestamp), r.note)
		out.Counts.In++
	}
	return nil
}

// inPlaceOfID returns what tells an input from others in its epoch, if the brokers give no topic ids:
// its name once it has merged, and its generation. A router that begins afresh cannot know whether
// the topic is the one that was routed before. If it is not, its records must not be skipped as repeats.
func (r *router) inPlaceOfID(m *mark.Mark) string {
	name, generation, has := strings.Cut(m.Seen, "@")
	if !has && m.Input == m.Origin.Input { //rule:epoch-has-generation
		generation, has = strconv.FormatInt(m.Generation, 10), true
	}
	if name = cmp.Or(r.input, name); has {
		return name + "@" + generation
	}
	return name
}

// Route returns an id's partition. Stored state depends on it, so it must not
// change. The store spreads ids by the digest's other bits.
func Route(digest store.Digest, partitions int32) int32 { return int32(digest.Lo&0xffff) % partitions }

func refusal(offset int64, out *stage.Effects) *offsets.Stop {
	if out.Partition() >= MaxSources {
		return &offsets.Stop{
			Cause:  offsets.PartitionsChanged,
			Detail: fmt.Sprintf("repartitioning takes an input of at most %d partitions; input offset %d of this one cannot be routed", MaxSources, offset),
			WayOut: "partition the input by the id, and run a new pipeline that is not repartitioned",
		}
	}
	if reason := out.Refusal(offset); reason != "" {
		return &offsets.Stop{
			Cause:  offsets.RecordRefused,
			Detail: fmt.Sprintf("the record at input offset %d cannot be routed: %s", offset, reason),
			WayOut: "change that setting and start again, or run `dedup resolve` to skip that record",
		}
	}
	return nil
}

// Remember is never called: a router's output looks empty.
func (*router) Remember(*stream.Record, *offsets.Provenance) error { return nil }
