package task

import (
	"cmp"
	"math"
	"sort"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// readRecords keeps a step's buffers small, since each partition has its own.
// With a side topic most steps wait for the brokers, so they are longer.
const readRecords, readWithSides = 256, 1024

// input is an attempt's reading of its partition.
type input struct {
	reader kafka.Reader
	// waiting is what the stage has yet to take of the last read, which ended before
	// next. waitingSent is the part of that read which lies in alreadySent.
	waiting, waitingSent []stream.Record
	next                 int64
	// alreadySent is input that a side topic holds already, in order.
	alreadySent []offsets.Range
	// reported is the part of it that was reported as duplicates.
	reported map[int64]bool
	// drained says that the last read left nothing in the input, and behind that it
	// left a backlog.
	drained, behind bool
	// active is when the attempt began, or last read a record.
	active time.Time
	// endTurn is nil until the task has had a turn.
	endTurn func()
}

// read takes the next records, unless the stage has not finished the last.
func (a *attempt) read(wait time.Duration) error {
	in := &a.input
	if a.effects.Unfinished {
		for len(in.waiting) > 0 && in.waiting[0].Offset < a.mark.Input {
			in.waiting = in.waiting[1:]
		}
		a.task.update(func(s *Status) { s.Beat = time.Now() })
		return nil
	}
	limit := readRecords
	if a.state.Spec.HasSides() {
		limit = readWithSides
	}
	batch, err := in.reader.Read(cmp.Or(int(a.task.refusals.maxRecords(a.mark.Input)), limit), wait)
	if err != nil {
		return err
	}
	in.split(batch.Within(offsets.Range{Start: a.mark.Input, End: math.MaxInt64}), in.reported)
	in.next = batch.Next
	// The last offset of a transactional input is a marker, which comes late.
	in.drained = batch.Next+1 >= batch.End
	in.behind = len(batch.Records) > 0 && batch.End-batch.Next > backlogRecords
	if in.drained {
		a.passTurn()
	}
	a.task.update(func(s *Status) { s.Beat, s.End = time.Now(), max(s.End, batch.End) })
	return nil
}

// split keeps from the stage the records that a side topic holds already. One that
// was reported as a duplicate is judged again: its original may never have passed.
func (in *input) split(records []stream.Record, reported map[int64]bool) {
	in.waiting, in.waitingSent = nil, nil
	if len(in.alreadySent) == 0 {
		in.waiting = records
		return
	}
	for _, record := range records {
		next := sort.Search(len(in.alreadySent), func(i int) bool { return in.alreadySent[i].End > record.Offset })
		judgeAgain := reported[record.Offset] //rule:judge-reports-again
		if next < len(in.alreadySent) && in.alreadySent[next].Start <= record.Offset && !judgeAgain {
			in.waitingSent = append(in.waitingSent, record)
		} else {
			in.waiting = append(in.waiting, record)
		}
	}
}

func (in *input) forgetSentBefore(position int64) {
	for len(in.alreadySent) > 0 && in.alreadySent[0].End <= position {
		in.alreadySent = in.alreadySent[1:]
	}
}
