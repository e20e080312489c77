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
// and so no fault. The fields become a Concession's Cause and What.
type loss struct{ cause, what string }

const causeReset = "reset"

var (
	forgottenByReset   = loss{causeReset, "written before a `dedup reset`, which forgot their ids"}
	repeatedAfterReset = loss{causeReset, "each repeats an id that passed within the window, but before a `dedup reset`"}
	repeatedWithoutKey = loss{"no-key", "each also passed on another partition, which can happen when a change with no key is replayed"}
	repeatedByFormerID = loss{"earlier-release", "each repeats an id within the window, but an earlier release found a different id in such records, or none"}
	droppedByFormerID  = loss{"earlier-release", "missing, and perhaps not duplicates: an earlier release gave the same id to different records of this kind"}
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
	rereadInput  = "`dedup resolve` went on with another input; what was unread in the earlier one is lost, and a record with no remembered id may have passed again"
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
	offsets.LearnedLost:       "`dedup resolve` forgot the ids that were learned at the start, so each may have passed once more",
}

func (a *audit) concede(topic topicIndex, partition int32, c Concession) {
	c.Topic, c.Partition = a.topics[topic], partition
	a.givenUp = append(a.givenUp, c)
}

// concedeRecord counts one record for which the guarantee does not hold.
func (a *audit) concedeRecord(at place, kind loss) {
	key := entryKey{at.topic, at.partition, kind.cause, kind.what}
	i, known := a.entries[key]
	if !known {
		i, a.entries[key] = len(a.givenUp), len(a.givenUp)
		a.concede(at.topic, at.partition, Concession{Cause: kind.cause, What: kind.what, Offsets: offsets.Range{Start: at.offset, End: at.offset + 1}})
	}
	c := &a.givenUp[i]
	c.Offsets = offsets.Range{Start: min(c.Offsets.Start, at.offset), End: max(c.Offsets.End, at.offset+1)}
	c.Records++
}

func timeOf(wallMs int64) time.Time {
	if wallMs <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(wallMs).UTC().Truncate(time.Second)
}

func (a *audit) concedeReset(input topicIndex, partition int32, wallMs int64) {
	a.concede(input, partition, Concession{
		Cause: causeReset, At: timeOf(wallMs), What: "`dedup reset` forgot every id, so whatever is read after it may pass once more",
	})
}

// concedeMark lists what the mark of a stage that reads input records as given up.
func (a *audit) concedeMark(input topicIndex, l *life) {
	concede := func(c Concession) { a.concede(input, l.partition, c) }
	if l.ResetMs != 0 {
		a.concedeReset(input, l.partition, l.ResetMs)
	}
	if !l.resolutionsComplete() {
		concede(Concession{Cause: "earlier-decisions", What: fmt.Sprintf(
			"a mark keeps only the last %d decisions of `dedup resolve`, so there may have been more", mark.MaxResolutions)})
	}
	for _, r := range l.Resolved {
		if r.Cause == offsets.OtherPipeline {
			continue // Taking a pipeline over gives nothing up.
		}
		what := decisions[r.Cause]
		if !r.Skipped.Empty() {
			what = skippedInput
		}
		concede(Concession{Cause: string(r.Cause), At: timeOf(r.WallMs), Offsets: r.Skipped, What: cmp.Or(what, "`dedup resolve` accepted this stop")})
	}
	// These two outlast the decisions that set them. A first stage undoes growth.
	if l.Added > 0 && !l.resolved(offsets.PartitionsChanged) && a.Router == nil {
		concede(Concession{Cause: string(offsets.PartitionsChanged), What: movedIDs})
	}
	if l.Forgotten > 0 && !l.resolved(offsets.OutputDeleted) {
		concede(Concession{Cause: string(offsets.OutputDeleted), What: forgottenIDs})
	}
}

// concedeWindows lists where ids were forgotten sooner than the window had said
// when they passed. It needs the output to have been read.
func (a *audit) concedeWindows(input topicIndex, l *life) {
	length := func(w mark.Window) string { return units.FormatDuration(stage.Window(w.LengthMs)) }
	for i, window := range l.Windows[1:] {
		before, what := l.Windows[i], ""
		switch {
		case window.LengthMs < before.LengthMs:
			what = fmt.Sprintf("the window went from %s to %s at offset %d, so older ids may have passed once more", length(before), length(window), window.From)
		case window.Floor > before.Floor && window.Floor > l.clockBy(i+1)-before.LengthMs:
			// A window that judged no record leaves the mark, but its floor stays.
			what = fmt.Sprintf("the window was shorter than %s for a while at offset %d, so older ids may have passed once more", length(before), window.From)
		default:
			continue
		}
		a.concede(input, l.partition, Concession{Cause: "window-shortened", What: what})
	}
}

// clockBy is the most that the clock can have been when a window took over.
func (l *life) clockBy(window int) int64 {
	if window < len(l.windowClocks) {
		return max(l.windowClocks[window], 0)
	}
	return max(l.Clock, 0)
}
