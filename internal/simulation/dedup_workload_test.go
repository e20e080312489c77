package simulation

import (
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

const (
	deadLetterTopic = "dead"
	duplicatesTopic = "duplicates"

	hourMs = 3_600_000
	yearMs = 365 * 24 * hourMs
)

var dedupReaches = []string{
	"id passed again after the window", "duplicate of a learned id", "duplicate observed", "duplicate reported",
	"duplicate dropped", "bad record dead-lettered", "refused record dead-lettered", "dead letter without its record",
	"report withdrawn", "window changed", "judged exactly", "judged loosely",
	stopped(offsets.BadRecord), stopped(offsets.RecordRefused), stopped(offsets.LearnedLost),
}

// dedupWorkload draws records from a few ids, and settings for each process.
type dedupWorkload struct {
	*world
	// live records are stamped about now; the others are an old backlog.
	live        bool
	eventMs     int64
	ids, serial int
	// Each of these is one in how many records, or 0 for none.
	noID, noTime, large, nextYear, soon, tombstone int

	begin stage.Start
	// changes says which settings may differ from process to process.
	changes struct{ window, routes bool }
	used    []dedup.Options
}

func newDedupWorkload(w *world) workload {
	d := &dedupWorkload{
		world: w, live: w.oneIn(3), eventMs: wallMs() - 10*hourMs, ids: pick(w, 4, 12, 60),
		noID: pick(w, 0, 4, 12), noTime: pick(w, 0, 0, 2, 10), large: pick(w, 0, 0, 25), nextYear: pick(w, 0, 0, 25),
	}
	// The input cannot show what the wall clock was when a record was judged.
	if d.live && w.rates[outputRetention] == 0 {
		d.soon = pick(w, 0, 10)
	}
	if w.state != nil && w.state.compacts {
		d.noID, d.soon, d.tombstone = 0, 0, pick(w, 0, 2, 5)
	}
	d.changes.window, d.changes.routes = w.oneIn(3), w.oneIn(2)
	if w.oneIn(4) {
		if d.begin = (stage.Start{Latest: d.live, Learn: !w.oneIn(4)}); !d.live {
			d.begin.TimeMs = d.eventMs + 100*w.random.Int64N(20)
		}
	}
	w.notes.trace("start: %+v", d.begin)
	return d
}

func (d *dedupWorkload) start() stage.Start { return d.begin }

func (d *dedupWorkload) topics() map[string]kafka.Config {
	topics := map[string]kafka.Config{}
	for _, name := range []string{outputTopic, deadLetterTopic, duplicatesTopic} {
		if !d.oneIn(3) {
			topics[name] = kafka.Config{"max.message.bytes": fmt.Sprint(recordLimit)}
		} else {
			topics[name] = kafka.Config{}
		}
	}
	if d.oneIn(2) {
		topics[outputTopic]["message.timestamp.after.max.ms"] = fmt.Sprint(hourMs)
	}
	return topics
}

func (d *dedupWorkload) sometimes(n int) bool { return n > 0 && d.oneIn(n) }

func idName(number int) string { return fmt.Sprint("id-", number) }

func (d *dedupWorkload) record() stream.Record {
	d.serial++
	record := stream.Record{Key: []byte(idName(d.random.IntN(d.ids))), Value: fmt.Append(nil, d.serial), TimestampMs: d.timestampMs()}
	if d.sometimes(d.noID) {
		record.Key = nil
		// Nor whether a record with no id passed, and so moved the clock.
		if d.changes.routes && (d.rates[outputRetention] > 0 || d.begin.Learn) {
			record.TimestampMs = stream.NoTimestamp
		}
	}
	if d.sometimes(d.large) {
		record.Value = append(record.Value, make([]byte, recordLimit)...)
	} else if d.sometimes(d.tombstone) {
		record.Value = nil
	}
	if d.oneIn(8) {
		record.Headers = []stream.Header{{Name: []byte(offsets.HeaderName), Value: []byte("1;upstream;0;0;0;0;0")}}
	}
	return record
}

// timestampMs gives round numbers, so that ids come back exactly a window later.
func (d *dedupWorkload) timestampMs() int64 {
	if d.eventMs += 100 * d.random.Int64N(3); d.live {
		d.eventMs = wallMs() / 100 * 100
	}
	switch {
	case d.sometimes(d.noTime):
		return stream.NoTimestamp
	case d.sometimes(d.nextYear):
		return d.eventMs + yearMs
	case d.sometimes(d.soon):
		return d.eventMs + 20_000
	case d.oneIn(4):
		return d.eventMs - 100*d.random.Int64N(30)
	}
	return d.eventMs
}

func (d *dedupWorkload) settings(final bool) stream.Stage {
	options := d.drawOptions()
	if len(d.used) > 0 {
		last := d.used[len(d.used)-1]
		if !d.changes.window {
			options.Window = last.Window
		}
		if !d.changes.routes {
			last.Window = options.Window
			options = last
		}
	}
	if final {
		if options.DeadLetterTopic = deadLetterTopic; options.OnBadRecord == dedup.Stop {
			options.OnBadRecord = dedup.DeadLetter
		}
	}
	d.notes.trace("  with %+v", options)
	d.used = append(d.used, options)
	return dedup.New(dedup.Fields("key"), options)
}

func (d *dedupWorkload) drawOptions() dedup.Options {
	options := dedup.Options{
		Window:      pick(d.world, 500*time.Millisecond, 2*time.Second, 6*time.Second, time.Minute, dedup.Forever),
		Observe:     d.oneIn(5),
		OnBadRecord: pick(d.world, dedup.Pass, dedup.DeadLetter), DuplicatesTopic: pick(d.world, "", duplicatesTopic),
	}
	if options.OnBadRecord == dedup.DeadLetter || !d.oneIn(3) {
		options.DeadLetterTopic = deadLetterTopic
	}
	if d.changes.routes && d.oneIn(10) {
		options.OnBadRecord = dedup.Stop
	}
	return options
}

// ever reports whether any process had such settings.
func (d *dedupWorkload) ever(has func(dedup.Options) bool) bool {
	return slices.ContainsFunc(d.used, has)
}

func refusable(record stream.Record) bool {
	return len(record.Value) > recordLimit || record.TimestampMs > wallMs()+hourMs
}

func (d *dedupWorkload) excuses(stop *offsets.Stop) bool {
	h := d.history
	switch stop.Cause {
	case offsets.BadRecord:
		return d.noID > 0 && d.ever(func(o dedup.Options) bool { return o.OnBadRecord == dedup.Stop })
	case offsets.RecordRefused:
		return slices.ContainsFunc(h.records[inputTopic], refusable) &&
			d.ever(func(o dedup.Options) bool { return o.OnBadRecord == dedup.Stop || o.DeadLetterTopic == "" })
	case offsets.OutputDeleted:
		// The input does not show which of its records the output refused.
		return h.outputLost() && slices.ContainsFunc(h.records[deadLetterTopic], func(letter stream.Record) bool {
			return noteOf(letter) == stage.RefusedNote
		})
	case offsets.LearnedLost:
		return d.begin.Learn && h.starts[inputTopic] > 0
	}
	return false
}
