package task

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sort"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

const (
	// readRecords keeps a step's buffers small, since each partition has its own.
	// With a side topic most steps wait for the brokers, so they are longer.
	readRecords, readWithSides = 256, 1024
	// readSuspects is less: each costs a round trip, and a step must fit in a transaction.
	readSuspects = 32
	// idleWait bounds how long an idle worker takes to notice anything but input.
	idleWait = 200 * time.Millisecond
	// checkEvery is how often an idle worker tends its store and looks at the
	// topics; recommitEvery keeps its offset from expiring.
	checkEvery    = 2 * time.Second
	recommitEvery = time.Minute
)

// epoch is a worker between a recovery and the next error.
type epoch struct {
	worker  *Task
	state   *recovery.Partition
	reader  kafka.Reader
	sender  sender
	stage   stage.Stage
	effects *stage.Effects
	readers readers
	topics  topics
	holding

	// waiting is what the stage has yet to take of the last read, which ended
	// before next.
	waiting, waitingNamed []stream.Record
	next                  int64
	// wallMs is the wall clock of the present step.
	wallMs int64

	// mark includes the open batch; counts is that batch's alone.
	mark   mark.Mark
	counts stage.Counts
	// named is input that a side topic holds already.
	named []offsets.Range
	// reported is the part of it that is judged again.
	reported map[int64]bool

	// opened is when the open batch began, or zero. drained says that nothing
	// more was waiting in the input after the last read.
	opened    time.Time
	drained   bool
	committed time.Time
	// behind says that the last read met a backlog. endTurn may be nil.
	behind  bool
	endTurn func()
}

func (e *epoch) close() {
	if e.reader != nil {
		e.reader.Close()
	}
	e.sender.producer.Close()
}

// run commits batches until working ends or the work is done. The open batch
// may then take until ctx ends.
func (e *epoch) run(ctx, working context.Context) error {
	for {
		if working.Err() != nil {
			return e.part(ctx)
		}
		if until := e.worker.options.Until; until != NoEnd && e.mark.Oldest() >= until {
			return e.finish(ctx)
		}
		if e.opened.IsZero() {
			if err := e.betweenBatches(ctx); err != nil {
				return err
			}
			e.takeTurn(working)
		}
		err := e.step(ctx, min(e.untilDue(), idleWait))
		if err == nil && !e.opened.IsZero() && e.untilDue() <= 0 {
			err = e.commit(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// untilDue is how long the open batch may stay open. A record that arrives
// after a silence is committed at once; a stream of them, once an interval.
func (e *epoch) untilDue() time.Duration {
	switch {
	case e.opened.IsZero():
		return idleWait
	case e.state.Store().Full():
		return 0
	case e.drained:
		return e.worker.options.CommitInterval - time.Since(e.committed)
	}
	return e.worker.options.CommitInterval - time.Since(e.opened)
}

// read takes the next records, unless the stage has not done with the last.
func (e *epoch) read(wait time.Duration) error {
	if e.effects.Unfinished {
		for len(e.waiting) > 0 && e.waiting[0].Offset < e.mark.Input {
			e.waiting = e.waiting[1:]
		}
		e.worker.update(func(s *Status) { s.Beat = time.Now() })
		return nil
	}
	batch, err := e.reader.Read(e.readLimit(), wait)
	if err != nil {
		return err
	}
	e.waiting, e.waitingNamed = e.splitNamed(batch.Within(offsets.Range{Start: e.mark.Input, End: math.MaxInt64}))
	e.next = batch.Next
	// The last offset of a transactional input is a marker, which comes late.
	e.drained = batch.Next+1 >= batch.End
	e.behind = len(batch.Records) > 0 && batch.End-batch.Next > backlogRecords
	if e.drained {
		e.passTurn()
	}
	e.worker.update(func(s *Status) { s.Beat, s.End = time.Now(), max(s.End, batch.End) })
	return nil
}

func (e *epoch) readLimit() int {
	switch {
	case e.mark.Input < e.worker.suspectBelow:
		return readSuspects
	case e.state.Spec.HasSides():
		return readWithSides
	}
	return readRecords
}

// step reads once and sends what the stage makes of it.
func (e *epoch) step(ctx context.Context, wait time.Duration) error {
	if err := e.read(wait); err != nil {
		if stop, stops := errors.AsType[*offsets.Stop](err); stops {
			e.mark.Blocked, e.opened = stop.Cause, time.Now()
			return cmp.Or(e.finish(ctx), err)
		}
		return err
	}
	position, now := e.mark.Input, time.Now()
	in := stage.Input{Records: e.waiting, AlreadySent: e.waitingNamed, WallMs: e.state.WallMs(), CaughtUpMs: e.caughtUp()}
	e.wallMs = in.WallMs
	e.effects.Reset(in.WallMs)
	if e.effects.MaxRecords = 0; e.mark.Oldest() < e.worker.suspectBelow {
		e.effects.MaxRecords = readSuspects // Held records are suspects too, however little is read.
	}
	err := e.stage.Process(in, &e.mark, e.effects)
	if stop, stops := errors.AsType[*offsets.Stop](err); stops {
		e.mark.Blocked, e.opened = stop.Cause, now
	} else if err != nil {
		return err
	} else if !e.effects.Unfinished {
		e.mark.Input = max(position, e.next)
	}
	e.noteRead()
	freed := e.noteHeld()
	e.counts.Add(e.effects.Counts)
	if failure := e.send(ctx); failure != nil {
		return failure
	}
	if e.opened.IsZero() && (e.mark.Input > position || freed || e.sender.sentAny()) {
		e.opened = now
	}
	if err != nil {
		// What precedes the record that stops the partition is sound.
		return cmp.Or(e.finish(ctx), err)
	}
	return nil
}

// splitNamed sets aside the records that a side topic holds already.
func (e *epoch) splitNamed(records []stream.Record) (fresh, named []stream.Record) {
	if len(e.named) == 0 {
		return records, nil
	}
	for _, record := range records {
		next := sort.Search(len(e.named), func(i int) bool { return e.named[i].End > record.Offset })
		if next < len(e.named) && e.named[next].Start <= record.Offset && !e.reported[record.Offset] {
			named = append(named, record)
		} else {
			fresh = append(fresh, record)
		}
	}
	return fresh, named
}

func (e *epoch) passNamed(position int64) {
	for len(e.named) > 0 && e.named[0].End <= position {
		e.named = e.named[1:]
	}
}

// betweenBatches does what needs the store and the mark to be as committed.
func (e *epoch) betweenBatches(ctx context.Context) error {
	if err := e.worker.receiveVisit(); err != nil {
		return err
	}
	if err := e.tendHolder(ctx); err != nil {
		return err
	}
	if time.Since(e.topics.read) >= settingsEvery {
		if err := e.checkSettings(ctx); err != nil {
			return err
		}
	}
	if time.Since(e.readers.asked) >= readableEvery {
		if _, err := e.checkReadable(ctx); err != nil {
			return err
		}
	}
	// A batch that was published in part finishes under its own window, and a
	// new one is committed before any record is judged by it.
	if windowMs := e.state.Spec.WindowMs; len(e.named) == 0 && e.mark.Window(e.mark.Input).LengthMs != windowMs {
		e.mark.SetWindow(windowMs)
		return e.commit(ctx)
	}
	if time.Since(e.committed) >= recommitEvery {
		return e.commit(ctx)
	}
	if time.Since(e.topics.checked) < checkEvery {
		return nil
	}
	if err := e.checkTopics(ctx); err != nil {
		return err
	}
	return e.state.Use((*store.Store).Maintain)
}
