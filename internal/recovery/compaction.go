package recovery

import (
	"context"
	"errors"
	"fmt"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// ErrHoles says that a rebuild has found fewer records in the output than were
// committed to it. The store is then erased.
var ErrHoles = errors.New("the output lacks records that were committed to it, as it would after being compacted")

// Cleanup is what the topics' settings let Kafka remove.
type Cleanup struct {
	InputCompacted bool
	Output         kafka.Config
}

// CompactedOutput is the stop for a compacted output with no state topic. why, unless nil,
// is the reason that there is none.
func CompactedOutput(spec *stage.Spec, why error) *offsets.Stop {
	stop := &offsets.Stop{
		Cause:  offsets.OutputCompacted,
		Detail: fmt.Sprintf("topic %s is compacted, so records that a rebuild needs could vanish unseen", spec.Output),
		WayOut: "set cleanup.policy=delete on it and start again, or name an output that does not exist yet",
	}
	if cause := mark.StopIn(why); cause != nil {
		stop.Detail += ", and " + cause.Detail
		stop.WayOut = cause.WayOut + "; or " + stop.WayOut
	} else if why != nil {
		stop.Detail += fmt.Sprintf(", and state topic %s cannot be used: %v", spec.StateTopicOrDefault(), why)
		stop.WayOut = "grant those permissions and start again; or " + stop.WayOut
	}
	return stop
}

// CheckCompaction stops a partition whose guarantee a topic's cleanup.policy breaks.
func (p *Partition) CheckCompaction(ctx context.Context) (found Cleanup, err error) {
	if found.Output, err = p.Cluster.Config(ctx, p.Spec.Output); err != nil {
		return found, err
	}
	mayKeepState := p.Spec.CanKeepState() && (p.StateTopics != nil || p.Spec.StateTopic != "")
	if found.Output.Compacted() && !mayKeepState { //rule:compacted-output-stops
		return found, CompactedOutput(p.Spec, nil)
	}
	input, err := p.Cluster.Config(ctx, p.Spec.Input)
	found.InputCompacted = input.Compacted()
	if input.Compacted() && p.Spec.Holds() { //rule:compacted-input-stops-holding
		return found, &offsets.Stop{
			Cause:  offsets.InputCompacted,
			Detail: fmt.Sprintf("topic %s is compacted, so records could vanish from it unseen while they are held", p.Spec.Input),
			WayOut: "use an input with cleanup.policy=delete, such as a topic that you create with it and name as the output of a dedup stage",
		}
	}
	return found, err
}

// CompactionNote returns the group's mark with a note of the compaction that has
// stopped the partition, so that the topic is not trusted once its policy is set
// back. It returns nil after any other error, or if there is nothing to note.
func (p *Partition) CompactionNote(ctx context.Context, cause error) (*mark.Mark, error) {
	stop := mark.StopIn(cause)
	if stop == nil || stop.Cause != offsets.OutputCompacted && stop.Cause != offsets.InputCompacted {
		return nil, nil
	}
	committed, err := p.Cluster.Committed(ctx, p.Number)
	m := committed.Mark()
	if err != nil || m == nil || m.Reset {
		return nil, err
	}
	identity, err := p.Identity(ctx)
	if identity = m.MatchIDs(identity); err != nil || identity.InputID != m.InputID || identity.OutputID != m.OutputID {
		return nil, err // The operator may have named the wrong topic.
	}
	if stop.Cause == offsets.InputCompacted {
		m.InputCompacted = m.Input
		return m, nil
	}
	output, err := p.Cluster.Bounds(ctx, p.Spec.Output, p.Number)
	if err != nil {
		return nil, err
	}
	// Markers and aborted records at the end are left out, or a store that has all
	// would seem to lack something.
	end := m.Output
	err = p.scanEnd(ctx, offsets.Range{Start: max(end, output.Start), End: output.End}, func(record *stream.Record, _ *offsets.Provenance) {
		end = record.Offset + 1
	})
	m.NoteOutputCompacted(end) //rule:note-compaction
	return m, err
}
