package verify

import (
	"cmp"
	"fmt"
	"time"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
)

// loss is a way in which single records fall outside the guarantee. It is accepted,
// and so no fault. The fields become an AcceptedLoss's Cause and What.
type loss struct{ cause, what string }

const causeReset = "reset"

var (
	forgottenByReset    = loss{causeReset, "written before a `dedup reset`, which forgot their ids"}
	repeatedAfterReset  = loss{causeReset, "each repeats an id that passed within the window, but before a `dedup reset`"}
	repeatedWithoutKey  = loss{"no-key", "each also passed on another partition, which can happen when a change with no key is replayed"}
	repeatedAfterGrowth = loss{string(offsets.PartitionsChanged), "each id was new after the input had grown, and came on two partitions: the one that its key has left, and the one that it has moved to"}
	repeatedByFormerID  = loss{"earlier-release", "each repeats an id within the window, but an earlier release found a different id in such records, or none"}
	droppedByFormerID   = loss{"earlier-release", "missing, and perhaps not duplicates: an earlier release gave the same id to different records of this kind"}
)

func passedInDoubt(reason stage.Doubt) loss {
	name := "other"
	if reason < stage.DoubtReasons {
		name = reason.String()
	}
	return loss{stage.DoubtNote + name, "passed in doubt, so each may be a repeat"}
}

// excuse indexes excuses, since a sorted item cannot hold strings. The zero value is none.
type excuse uint8

const (
	noKey excuse = iota + 1
	formerID
)

var excuses = [...]loss{noKey: repeatedWithoutKey, formerID: repeatedByFormerID}

const (
	skippedInput = "`dedup resolve` skipped this input"
	rereadInput  = "`dedup resolve` went on with another input; what was unread in the earlier one is lost, and a record whose id was not remembered may have passed again"
	forgottenIDs = "`dedup resolve` forgot the ids of deleted output, so each may have passed once more"
	movedIDs     = "the input gained partitions, so an id whose key has moved may have passed once more"
)

// decisions says what `dedup resolve` gives up for each cause of a stop.
var decisions = map[offsets.Cause]string{
	offsets.InputRecreated:    rereadInput,
	offsets.SourceChanged:     rereadInput,
	offsets.OutputRecreated:   "`dedup resolve` went on with a new output; what the earlier one held was not sent again, and ids that the input no longer had were forgotten",
	offsets.RuleChanged:       "`dedup resolve` went on with another id rule; what the earlier rule dropped stays dropped",
	offsets.PartitionsChanged: movedIDs,
	offsets.InputTruncated:    "`dedup resolve` went on from the end of a truncated input, and skipped what had been written since the truncation",
	offsets.OutputTruncated:   "`dedup resolve` sent again what a truncated output had lost, so a reader may have got it twice",
	offsets.OutputDeleted:     forgottenIDs,
	offsets.StateLost:         "`dedup resolve` gave up the edits of a lost state topic, so an id that was added may have passed, and one that was forgotten may have been dropped",
	offsets.LearnedLost:       "`dedup resolve` forgot the ids that were learned at the start, so each may have passed once more",
}

func (a *audit) acceptLoss(topic topicIndex, partition int32, c AcceptedLoss) {
	c.Topic, c.Partition = a.topics[topic], partition
	a.losses = append(a.losses, c)
}

// acceptRecord counts one record for which the guarantee does not hold.
func (a *audit) acceptRecord(at place, kind loss) {
	key := entryKey{at.topic, at.partition, kind.cause, kind.what}
	i, known := a.entries[key]
	if !known {
		i, a.entries[key] = len(a.losses), len(a.losses)
		a.acceptLoss(at.topic, at.partition, AcceptedLoss{Cause: kind.cause, What: kind.what, Offsets: offsets.Range{Start: at.offset, End: at.offset + 1}})
	}
	c := &a.losses[i]
	c.Offsets = offsets.Range{Start: min(c.Offsets.Start, at.offset), End: max(c.Offsets.End, at.offset+1)}
	c.Records++
}

func timeOf(wallMs int64) time.Time {
	if wallMs <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(wallMs).UTC().Truncate(time.Second)
}

func (a *audit) acceptReset(input topicIndex, partition int32, wallMs int64) {
	a.acceptLoss(input, partition, AcceptedLoss{
		Cause: causeReset, At: timeOf(wallMs), What: "`dedup reset` forgot every id, so whatever is read after it may pass once more",
	})
}

// listMarkLosses lists the accepted losses that a mark records. input is the topic that its stage reads.
func (a *audit) listMarkLosses(input topicIndex, g *generation) {
	acceptLoss := func(c AcceptedLoss) { a.acceptLoss(input, g.partition, c) }
	if g.ResetMs != 0 {
		a.acceptReset(input, g.partition, g.ResetMs)
	}
	if !g.resolutionsComplete() {
		acceptLoss(AcceptedLoss{Cause: "earlier-decisions", What: fmt.Sprintf(
			"a mark keeps only the last %d decisions of `dedup resolve`, so there may have been more", mark.MaxResolutions)})
	}
	for _, r := range g.Resolved {
		if r.Cause == offsets.OtherPipeline || r.TookIn {
			continue // Neither gives anything up.
		}
		what := decisions[r.Cause]
		if !r.Skipped.Empty() {
			what = skippedInput
		}
		acceptLoss(AcceptedLoss{Cause: string(r.Cause), At: timeOf(r.WallMs), Offsets: r.Skipped, What: cmp.Or(what, "`dedup resolve` accepted this stop")})
	}
	// The mark keeps these two after it has dropped the decisions that set them.
	// New input partitions do no harm to a repartitioned pipeline.
	if g.Added > 0 && !g.resolved(offsets.PartitionsChanged) && !a.isRouted() {
		acceptLoss(AcceptedLoss{Cause: string(offsets.PartitionsChanged), What: movedIDs})
	}
	if g.Forgotten > 0 && !g.resolved(offsets.OutputDeleted) {
		acceptLoss(AcceptedLoss{Cause: string(offsets.OutputDeleted), What: forgottenIDs})
	}
}

// listWindowLosses lists where a shorter window made ids expire sooner than promised.
// Call it after the output has been read.
func (a *audit) listWindowLosses(input topicIndex, g *generation) {
	length := func(w mark.Window) string { return units.FormatDuration(stage.Window(w.LengthMs)) }
	for i, window := range g.Windows[1:] {
		before, what := g.Windows[i], ""
		switch {
		case window.LengthMs < before.LengthMs:
			what = fmt.Sprintf("the window went from %s to %s at offset %d, so older ids may have passed once more", length(before), length(window), window.From)
		case window.Floor > before.Floor && window.Floor > g.clockBy(i+1)-before.LengthMs:
			// The mark drops a window under which no record was judged, but keeps its floor.
			what = fmt.Sprintf("the window was shorter than %s for a while at offset %d, so older ids may have passed once more", length(before), window.From)
		default:
			continue
		}
		a.acceptLoss(input, g.partition, AcceptedLoss{Cause: "window-shortened", What: what})
	}
}

// clockBy returns the highest possible clock at the time when a window came into force.
func (g *generation) clockBy(window int) int64 {
	if window < len(g.windowClocks) {
		return max(g.windowClocks[window], 0)
	}
	return max(g.Clock, 0)
}
