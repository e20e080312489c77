package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/kafka-dedup/debounce"
	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/verify"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

var debounceReaches = slices.Concat(holdingReaches, []string{
	"released when quiet", "released after the longest wait", "tombstone released", "superseded and dropped", "superseded and reported",
	"superseded and observed", "observed and refused", "refused on release", "record without an id", "verified",
})

type debounceWorkload struct {
	holdingWorkload
	maxWait time.Duration
	options debounce.Options
	// dropped says that some process has sent superseded records nowhere.
	dropped bool
}

func newDebounceWorkload(w *world) workload {
	d := &debounceWorkload{holdingWorkload: newHoldingWorkload(w)}
	d.tombstone, d.ids, d.maxWait = pick(w, 0, 6), pick(w, 2, 12, 60), pick(w, 0, d.hold/2, 2*d.hold)
	return d
}

func (d *debounceWorkload) topics() map[string]kafka.Config { return d.dedupWorkload.topics() }

func (d *debounceWorkload) settings(final bool) stream.Stage {
	if d.drawRoutes(final) {
		d.options = debounce.Options{Quiet: d.hold, MaxWait: d.maxWait, Observe: d.oneIn(4), DuplicatesTopic: pick(d.world, "", duplicatesTopic, duplicatesTopic)}
		if d.fickle && d.oneIn(3) {
			d.options.MaxWait = 0
		}
	}
	d.options.OnBadRecord, d.options.DeadLetterTopic = d.policy, d.deadLetter
	d.dropped = d.dropped || !d.options.Observe && d.options.DuplicatesTopic == ""
	d.notes.trace("  with %+v", d.options)
	return debounce.New(dedup.Fields("key"), d.options)
}

// outcome is what a destination says of an input record.
type outcome struct {
	*result
	source int64
	// successor is the offset of the record that has superseded it, or -1.
	successor int64
}

// readOutcome reads a header as docs/formats.md describes it.
func readOutcome(r *result) outcome {
	header := string(r.Header(offsets.HeaderName))
	numberAfter := func(label string, otherwise int64) int64 {
		_, text, found := strings.Cut(header, label)
		if number, err := strconv.ParseInt(text[:strings.IndexAny(text+";", ";/")], 10, 64); found && err == nil {
			return number
		}
		return otherwise
	}
	return outcome{r, numberAfter("released=", numberAfter("superseded=", r.position)), numberAfter("duplicate-of=", -1)}
}

// check compares the destinations with what docs/stages.md says of debounce.
func (d *debounceWorkload) check(h *history) error {
	outcomes := map[int64]*outcome{}
	for _, r := range slices.Concat(h.results(outputTopic), h.results(deadLetterTopic), h.results(duplicatesTopic)) {
		o := readOutcome(r)
		if earlier := outcomes[o.source]; earlier != nil {
			return fmt.Errorf("REPEATED: input offset %d is at %v and again at %v", o.source, earlier, r)
		}
		outcomes[o.source] = &o
	}
	input := h.records[inputTopic]
	// began is the first record of each id's burst, and lastOut the output offset of its latest record.
	began, lastOut := map[string]int64{}, map[string]int64{}
	for i, record := range input {
		id, o := string(record.Key), outcomes[record.Offset]
		next := int64(-1)
		if at := slices.IndexFunc(input[i+1:], func(later stream.Record) bool { return id != "" && string(later.Key) == id }); at >= 0 {
			next = input[i+1+at].Offset
		}
		if _, open := began[id]; !open {
			began[id] = record.Offset
		}
		err := d.judgeAbsent(h, record, next)
		if o != nil {
			err = errors.Join(checkSingle(o.result, record), d.judge(h, record, o, next, began[id]))
			if o.successor < 0 {
				delete(began, id)
			}
			if o.topic == outputTopic && o.Offset < lastOut[id] {
				err = fmt.Errorf("%v has overtaken an earlier record of its id", o)
			} else if o.topic == outputTopic {
				lastOut[id] = o.Offset
			}
		} else if err == nil && next >= 0 {
			d.notes.count("superseded and dropped")
		}
		if delete(outcomes, record.Offset); err != nil {
			return fmt.Errorf("input offset %d (key %q): %w", record.Offset, id, err)
		}
	}
	if len(outcomes) > 0 {
		return fmt.Errorf("%d records were sent that are no committed input", len(outcomes))
	}
	return d.verify(h)
}

// verify requires `dedup verify` to find no fault where the model has found none.
func (d *debounceWorkload) verify(h *history) error {
	if len(h.due) > 0 || h.halted || h.lastMark() == nil {
		return nil
	}
	spec := &stage.Spec{Name: pipelineName, Input: inputTopic, Output: outputTopic, Definition: stage.Unseal(debounce.New(dedup.Fields("key"), d.options))}
	spec.DeadLetters = deadLetterTopic
	summary, err := verify.Run(context.Background(), verify.Options{
		Cluster: d.log.Client(pipelineName, inputTopic), Spec: spec, Partitions: []int32{0}, MemoryBytes: 1 << 20, WallMs: wallMs, Log: slog.New(slog.DiscardHandler),
		OnFinding: func(f verify.Finding) error {
			return fmt.Errorf("verify finds that %v at %v is %s: %s", f.Input, f.Output, f.Kind, f.Detail)
		},
	})
	if err == nil && summary.Judged() > 0 {
		d.notes.count("verified")
	}
	return err
}

// judgeAbsent takes the offset of the next record with the same id, or -1.
func (d *debounceWorkload) judgeAbsent(h *history, record stream.Record, next int64) error {
	switch {
	case record.Offset >= h.done():
	case next < 0 || next >= h.lastMark().Input:
		return errors.New("LOST")
	case !d.dropped:
		return errors.New("LOST: it was superseded, and no destination has it")
	}
	return nil
}

func (d *debounceWorkload) judge(h *history, record stream.Record, o *outcome, next, began int64) error {
	switch {
	case record.Key == nil:
		if o.successor >= 0 || o.released || o.topic == duplicatesTopic || o.topic == outputTopic && o.status() != "invalid" {
			return fmt.Errorf("it has no id, and %v does not say so", o)
		}
		d.notes.count("record without an id")
	case o.topic == deadLetterTopic && !refusable(record):
		return fmt.Errorf("it went to %v without cause", o)
	case o.successor >= 0:
		if o.successor != next || o.topic == duplicatesTopic && string(o.Header("dedup-duplicate-of")) != fmt.Sprint(next) {
			return fmt.Errorf("%v says that offset %d superseded it, but the next of its id is %d", o, o.successor, next)
		}
		d.notes.count(map[string]string{
			outputTopic: "superseded and observed", duplicatesTopic: "superseded and reported", deadLetterTopic: "observed and refused",
		}[o.topic])
	case !o.released || o.topic == duplicatesTopic || o.Header(stage.StatusHeader) != nil:
		return fmt.Errorf("%v was not held", o)
	default:
		return d.judgeRelease(h, record, o, next, began)
	}
	return nil
}

func (d *debounceWorkload) judgeRelease(h *history, record stream.Record, o *outcome, next, began int64) error {
	// What may have been a burst's deadline. It came no later than the id's next record.
	untilMs := o.sentMs
	if next >= 0 {
		untilMs = min(untilMs, h.writtenMs[next])
	}
	switch {
	case next >= 0 && next <= o.position:
		return fmt.Errorf("%v was released although offset %d had superseded it", o, next)
	case h.writtenMs[record.Offset]+d.hold.Milliseconds() <= untilMs:
		d.notes.count("released when quiet")
	case h.writtenMs[began]+cmp.Or(d.maxWait.Milliseconds(), yearMs) <= untilMs:
		d.notes.count("released after the longest wait")
	default:
		return fmt.Errorf("%v was released early", o)
	}
	if o.topic == deadLetterTopic {
		d.notes.count("refused on release")
	} else if record.Value == nil {
		d.notes.count("tombstone released")
	}
	return nil
}
