package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// A record that was unread when the input grew lies on its key's old partition, and its
// duplicate may come on the new one. Neither partition knows the id yet. So the unread input
// is judged before the last ids are moved, and this file does that.

// unread is a partition's input that the pipeline has yet to read.
type unread struct {
	// judged is for `dedup resolve`, and left, which follows it, for the pipeline.
	judged, left offsets.Range
	// fromMs is the earliest clock at which a record of it is judged, or NoClock.
	fromMs int64
	// windowMs is the partition's.
	windowMs int64
}

// isBehind reports whether the next record came a window or more before a time. It must
// not be dropped for an id that passed then.
func (u *unread) isBehind(clock int64) bool {
	return u.fromMs != offsets.NoClock && clock-u.fromMs >= u.windowMs //rule:no-ids-from-a-window-ahead
}

// planUnread takes the marks from which the partitions go on.
func (g *Growth) planUnread(ctx context.Context, resumes []*mark.Mark) error {
	g.unread = slices.Repeat([]unread{{fromMs: offsets.NoClock}}, int(g.To))
	hasStarted := func(m *mark.Mark) bool { return m != nil && !m.Reset && !m.Unstarted }
	if !slices.ContainsFunc(resumes, hasStarted) {
		return nil
	}
	windowMs := mark.Forever
	for _, m := range resumes {
		if hasStarted(m) {
			windowMs = min(windowMs, m.Window(m.Input).LengthMs)
		}
	}
	numbers, adopted := g.only(g.isPending), g.earliestClock(resumes)
	err := g.each(ctx, pipeline.RebuildsAtOnce, numbers, func(ctx context.Context, number int32) error {
		u, err := g.findUnread(ctx, number, resumes[number])
		if u.windowMs = windowMs; number < g.From && !hasStarted(resumes[number]) {
			u.left = offsets.Range{} // Its first run chooses where it starts.
		}
		if m := resumes[number]; number >= g.From && u.fromMs != offsets.NoClock && (m == nil || m.Clock == offsets.NoClock) {
			u.fromMs = max(u.fromMs, adopted)
		}
		g.unread[number] = u
		return err
	})
	if err != nil {
		return err
	}
	if side := g.sideNotGiven(); side != "" {
		g.whyUnread = fmt.Sprintf("the pipeline has written to side topic %s, which this command was not given", side)
		return nil
	}
	g.whyUnread = "they came over a window after the oldest unread record"
	limitMs, limited := judgedBefore(g.unread, windowMs, nowMs())
	for _, number := range numbers {
		u := &g.unread[number]
		end := u.left.End
		if limited && !u.left.Empty() {
			late, err := g.session.Cluster.OffsetAt(ctx, g.Topic, number, limitMs)
			if err != nil {
				return inTopic(g.session, number, err)
			} else if u.fromMs >= limitMs {
				end = u.left.Start
			} else if late >= 0 {
				end = min(max(late, u.left.Start), end)
			}
		}
		u.judged, u.left.Start = offsets.Range{Start: u.left.Start, End: end}, end
		g.Judges += max(0, end-u.judged.Start)
	}
	return nil
}

// earliestClock is the least that an added partition adopts, whichever sources it gets. It
// is NoClock if one of them has none.
func (g *Growth) earliestClock(resumes []*mark.Mark) int64 {
	var clocks []int64
	for _, number := range g.only(g.isSource) {
		if resumes[number] == nil {
			return offsets.NoClock
		}
		clocks = append(clocks, resumes[number].Clock)
	}
	if len(clocks) == 0 {
		return offsets.NoClock
	}
	return slices.Min(clocks)
}

// judgedBefore returns the time from which records are left unread. Partitions are judged one
// after another, so a record could otherwise be dropped for one that came a window after it.
func judgedBefore(all []unread, windowMs, wallMs int64) (limitMs int64, limited bool) {
	fromMs := offsets.NoClock
	for _, u := range all {
		if !u.left.Empty() {
			fromMs = earlier(fromMs, u.fromMs)
		}
	}
	// No record is judged at a later time than the wall's.
	if fromMs == offsets.NoClock || wallMs-fromMs < windowMs { //rule:judge-one-window
		return 0, false
	}
	return fromMs + windowMs, true
}

func (g *Growth) findUnread(ctx context.Context, number int32, resume *mark.Mark) (unread, error) {
	input, err := g.session.Cluster.Bounds(ctx, g.Topic, number)
	if err != nil {
		return unread{}, err
	}
	u, clock := unread{left: input, fromMs: offsets.NoClock}, offsets.NoClock
	if resume != nil {
		u.left.Start, clock = min(max(resume.Input, input.Start), input.End), resume.Clock
	}
	// The offsets may hold only markers, and the clock of an idle partition then says nothing.
	err = g.scanInput(ctx, number, u.left, func(record *stream.Record) error {
		if u.fromMs = clock; record.TimestampMs < 0 || record.TimestampMs > nowMs()+stage.MaxFutureMs {
			return nil
		}
		u.fromMs = max(clock, record.TimestampMs)
		return kafka.ErrEnough
	})
	return u, err
}

// scanInput visits uncommitted records too, so that an open transaction does not hold it back.
func (g *Growth) scanInput(ctx context.Context, number int32, within offsets.Range, visit func(*stream.Record) error) error {
	if within.Empty() {
		return nil
	}
	reader, err := g.session.Cluster.ScanAll(g.Topic, number, within.Start)
	if err != nil {
		return err
	}
	defer reader.Close()
	return kafka.RangeReader{
		Visit: func(records []stream.Record, _ int64) (err error) {
			for i := 0; i < len(records) && err == nil; i++ {
				err = visit(&records[i])
			}
			return err
		},
		Stalled: func(left offsets.Range, _ int64) error {
			return fmt.Errorf("the brokers do not deliver input offsets %v", left)
		},
		Patience: time.Minute,
	}.Read(ctx, reader, within)
}

// usedSides returns the side topics that the marks list.
func (g *Growth) usedSides() (topics []string) {
	for _, m := range g.marks {
		for i := 0; m != nil && i < len(m.Sides); i++ {
			topics = append(topics, m.Sides[i].Topic)
		}
	}
	return topics
}

// sideNotGiven shows that the command's settings are not the pipeline's, or returns "".
func (g *Growth) sideNotGiven() string {
	for _, topic := range g.usedSides() {
		if !slices.Contains(g.session.Config.Sides(), topic) {
			return topic
		}
	}
	return ""
}

// judgeUnread runs a partition's task, with the ids that have passed so far, and adds to those.
// A record that stops it is left to the pipeline, which has the ways out.
func (m *move) judgeUnread(ctx context.Context, number int32) error {
	return m.withDraft(number, func(d *pipeline.Draft) error {
		if err := m.takeIn(ctx, d, func(*mark.Mark) {}); err != nil {
			return err
		}
		before, planned := *d.Partition.Store().Mark(), m.unread[number].judged
		m.say(number, "judging input offsets %v", planned)
		err := d.Run(ctx, planned.End)
		if stop := mark.StopIn(err); stop != nil && isAtRecord(stop.Cause) {
			err = nil
			m.say(number, "the rest stays unread, since %s (%s)", stop.Detail, stop.Cause)
		}
		if err != nil {
			return err
		}
		return m.collect(ctx, d, &before)
	})
}

// isAtRecord reports whether one record of the input causes a stop.
func isAtRecord(cause offsets.Cause) bool {
	return slices.Contains([]offsets.Cause{offsets.BadRecord, offsets.RecordRefused, offsets.InputUnreadable, offsets.BatchTooLarge}, cause)
}
