package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/offsets"
)

// concurrentQuestions bounds the partitions that are asked about at once.
const concurrentQuestions = 16

// PartitionStatus is what is known of a partition, whether or not a worker runs. What
// is not known is nil.
type PartitionStatus struct {
	// Stage is named only if the pipeline has two.
	Stage string `json:"stage,omitempty"`
	// Topic is named only if inputs merge.
	Topic     string `json:"topic,omitempty"`
	Partition int32  `json:"partition"`
	// Owner is the HOST:PID that made the last commit.
	Owner    *string `json:"owner"`
	Position *int64  `json:"position"`
	End      *int64  `json:"end"`
	// Lag is the whole input if there is no position.
	Lag        *int64     `json:"lag"`
	Held       int64      `json:"held,omitempty"`
	LastCommit *time.Time `json:"lastCommit"`
	// Note says what is unusual.
	Note string `json:"note,omitempty"`
	Stop *Stop  `json:"stop,omitempty"`
	// State is nil if the partition has no state topic.
	State *StateStatus `json:"state,omitempty"`
}

// Stop is why a partition has stopped.
type Stop struct {
	Cause  offsets.Cause `json:"cause"`
	Detail string        `json:"detail"`
	WayOut string        `json:"wayOut"`
	// Sure is false if a worker's store or settings may get it past the cause.
	Sure bool `json:"sure"`
}

// Verdict is the stop in a few words.
func (s *Stop) Verdict() string {
	if s.Sure {
		return "stopped: " + string(s.Cause)
	}
	return "may have stopped: " + string(s.Cause)
}

func sureOf(stop *offsets.Stop) *Stop { return &Stop{stop.Cause, stop.Detail, stop.WayOut, true} }

// IsSilent reports whether the last commit is older than an idle task's would be.
func (s *PartitionStatus) IsSilent() bool {
	return s.LastCommit == nil || time.Since(*s.LastCommit) > 2*stall.Patience()
}

// Status describes the chosen partitions, stage by stage, and all that holds them up.
type Status struct {
	Pipeline string `json:"pipeline"`
	Input    string `json:"input"`
	// Output is "" if a Survey could not name it.
	Output string `json:"output"`
	// Lag is nil unless that of every partition is known.
	Lag        *int64            `json:"lag"`
	Partitions []PartitionStatus `json:"partitions"`
	Stalls     []stall.Report    `json:"stalls,omitempty"`
	// Standbys are the local worker's.
	Standbys []Standby `json:"standbys,omitempty"`
}

// Standby is a warm store of a partition that another instance owns.
type Standby struct {
	Stage     string `json:"stage"`
	Partition int32  `json:"partition"`
	// Behind counts input offsets, and is nil if that is not known.
	Behind   *int64    `json:"behind"`
	CaughtUp time.Time `json:"caughtUp,omitzero"`
	Error    string    `json:"error,omitempty"`
}

// newStatus has what the local worker says of a target, or of its whole pipeline.
func newStatus(config *pipeline.Config, local *pipeline.Trouble) *Status {
	isOther := func(topic string) bool { return !config.Merges && topic != "" && topic != config.Input }
	local.Stalls = slices.DeleteFunc(slices.Clone(local.Stalls), func(r stall.Report) bool { return isOther(r.Topic) })
	status := &Status{Pipeline: config.Name, Input: config.InputsText(), Output: config.Output, Stalls: local.Stalls}
	if config.Merges {
		status.Input = strings.Join(config.Inputs, ",")
	}
	if !knowsOutput(config) {
		status.Output = ""
	}
	for _, report := range local.Standbys {
		standby := Standby{Stage: report.Stage, Partition: report.Partition, CaughtUp: report.CaughtUp, Error: report.Error}
		if report.Behind >= 0 {
			standby.Behind = &report.Behind
		}
		if !isOther(report.Topic) {
			status.Standbys = append(status.Standbys, standby)
		}
	}
	return status
}

func knowsOutput(c *pipeline.Config) bool { return c.Output != unknownOutput && c.Output != lostOutput }

// ReadStatus adds what Kafka shows of a target to what AskWorker has returned. It changes nothing,
// and waits for no open transaction. If a lag is unknown, it returns an error together
// with what is known. The status is nil if nothing is.
func ReadStatus(ctx context.Context, config pipeline.Config, local pipeline.Trouble) (*Status, error) {
	status := newStatus(&config, &local)
	err := pipeline.WithStages(ctx, config, func(stages pipeline.Stages) error {
		for _, session := range stages {
			if config.Rule == "" {
				session.Config.Rule = "" // A stage's rule is made from the pipeline's.
			}
			partitions, stalls, err := (&stageReader{session: session, local: local, alone: len(stages) == 1, merges: config.Merges}).read(ctx)
			if err != nil {
				return err
			}
			status.Partitions, status.Stalls = append(status.Partitions, partitions...), append(status.Stalls, stalls...)
		}
		return nil
	})
	if err != nil && len(local.Stalls) == 0 {
		return nil, err
	} else if err != nil {
		status.Partitions, status.Stalls = nil, local.Stalls
		return status, err
	}
	var lag int64
	for _, p := range status.Partitions {
		if p.Lag == nil {
			return status, fmt.Errorf("the lag of partition %d is unknown, since its leader does not answer", p.Partition)
		}
		lag += *p.Lag
	}
	status.Lag = &lag
	return status, nil
}

// stageReader reads the status of one stage.
type stageReader struct {
	session *pipeline.Session
	local   pipeline.Trouble
	// alone says that the pipeline has no other stage. Its name may then be
	// unknown to the command.
	alone bool
	// merges says that a stage may have several topics.
	merges bool

	commits      map[int32]mark.Commit
	starts, ends map[int32]confluent.Answer
	fault        *stall.Stall
	// inputHeld and outputHeld are where open transactions begin.
	inputHeld, outputHeld map[int32]int64
}

// isOwn takes the place of a report from the local worker.
func (r *stageReader) isOwn(stageName, topic string) bool {
	c := &r.session.Config
	return (r.alone || stageName == c.StageName()) && (topic == "" || topic == c.Topic() || r.merges && !c.Routes)
}

// report places a stall that Kafka shows.
func (r *stageReader) report(partition *int32, found *stall.Stall) stall.Report {
	return stall.Report{Stage: r.session.Config.StageName(), Topic: r.session.Config.Feed, Partition: partition, Stall: *found}
}

// findFault allows for an output that a Survey could not name.
func (r *stageReader) findFault(ctx context.Context) *stall.Stall {
	switch r.session.Config.Output {
	case unknownOutput:
		return nil
	case lostOutput:
		return &stall.Stall{Cause: stall.Topic, Detail: "the output topic of the last commit has been deleted or created again, or the Kafka user may not see it"}
	}
	return r.session.FindFault(ctx)
}

func (r *stageReader) read(ctx context.Context) (partitions []PartitionStatus, stalls []stall.Report, err error) {
	chosen := r.session.Chosen()
	if r.commits, err = r.session.Client.LastCommits(ctx); err != nil {
		return nil, nil, err
	}
	if r.starts, err = r.session.Client.Edges(ctx, r.session.Config.Input, chosen, confluent.LogStart); err != nil {
		return nil, nil, err
	}
	if r.ends, err = r.session.Client.Edges(ctx, r.session.Config.Input, chosen, confluent.HighWatermark); err != nil {
		return nil, nil, err
	}
	r.fault = r.findFault(ctx)
	if r.fault == nil && knowsOutput(&r.session.Config) {
		r.inputHeld, r.outputHeld = r.findHeldBack(ctx, r.session.Config.Input), r.findHeldBack(ctx, r.session.Config.Output)
	}
	partitions = make([]PartitionStatus, len(chosen))
	found := make([]*stall.Stall, len(chosen))
	err = r.session.EachChosen(ctx, concurrentQuestions, func(ctx context.Context, i int, number int32) error {
		partitions[i], found[i] = r.readPartition(ctx, number)
		return ctx.Err()
	})
	if err != nil {
		return nil, nil, err
	}
	// Before its first run, a pipeline's output need not exist.
	if r.fault != nil && len(r.commits) > 0 && !r.localReports(isFault) {
		stalls = append(stalls, r.report(nil, r.fault))
	}
	for i, number := range chosen {
		if found[i] != nil && !r.localReports(func(s stall.Report) bool { return s.Partition != nil && *s.Partition == number }) {
			stalls = append(stalls, r.report(&number, found[i]))
		}
	}
	return partitions, stalls, nil
}

func isFault(report stall.Report) bool {
	report.Topic = "" // The fault of one input is all that its status has to show.
	return report.IsFault()
}

// localReports reports whether the local worker has told of such a stall in this
// stage. It knows more than Kafka shows.
func (r *stageReader) localReports(such func(stall.Report) bool) bool {
	return slices.ContainsFunc(r.local.Stalls, func(report stall.Report) bool { return such(report) && r.isOwn(report.Stage, report.Topic) })
}

func (r *stageReader) readPartition(ctx context.Context, number int32) (s PartitionStatus, found *stall.Stall) {
	s = PartitionStatus{Partition: number, Note: "nothing is committed"}
	if !r.alone {
		s.Stage = r.session.Config.StageName()
	}
	if r.merges {
		s.Topic = r.session.Config.Input
	}
	var m *mark.Mark
	if committed, ok := r.commits[number]; ok {
		m = s.take(committed)
	}
	s.Stop = r.localStop(&s)
	if err := cmp.Or(r.starts[number].Err, r.ends[number].Err); err != nil {
		found = &stall.Stall{Cause: stall.Leader, Detail: err.Error()}
	} else {
		s.measure(offsets.Range{Start: r.starts[number].Offset, End: r.ends[number].Offset})
	}
	if s.Stop == nil && found == nil && r.fault == nil {
		var err error
		if s.Stop, err = r.findStop(ctx, &s, m); err != nil {
			s.addNote("not checked for a stop: " + err.Error())
		}
		if s.Stop == nil {
			found = r.findOpenTransaction(ctx, &s)
		}
	}
	if s.Stop != nil {
		s.addNote(s.Stop.Verdict())
	}
	return s, found
}

// localStop returns the stop that the local process has, or that an earlier one
// has left in the state directory if nothing was committed since.
func (r *stageReader) localStop(s *PartitionStatus) *Stop {
	for _, report := range r.local.Stops {
		if report.Partition == s.Partition && r.isOwn(report.Stage, report.Topic) {
			return sureOf(&report.Stop)
		}
	}
	last := r.session.Config.LastStop(s.Partition)
	if last != nil && last.Stop.Cause == offsets.OtherPipeline && r.commits[s.Partition].TakesOver() != "" {
		return nil // That entry has no time.
	}
	if last != nil && (s.LastCommit == nil || !s.LastCommit.After(last.At)) {
		return sureOf(&last.Stop)
	}
	return nil
}

func (s *PartitionStatus) addNote(note string) { s.Note = strings.TrimPrefix(s.Note+"; "+note, "; ") }

// take returns the commit's mark, or nil if it has none that can be read.
func (s *PartitionStatus) take(committed mark.Commit) *mark.Mark {
	s.Position, s.Note = &committed.Offset, ""
	m, err := mark.Parse(committed.Metadata)
	switch {
	case committed.TakesOver() != "":
		s.Note = "the next run takes over from " + committed.TakesOver()
		return nil
	case errors.Is(err, mark.ErrNotMark):
		s.Note = "something other than dedup set the offset"
		return nil
	case err != nil:
		s.Note = err.Error()
		return nil
	case m.Reset:
		s.Note = "reset; the next run starts afresh"
	}
	if m.Oldest() == committed.Offset {
		// A stage that holds records commits the oldest of them, and has read on.
		s.Position, s.Held = new(m.Input), m.Holding.Records
	}
	s.State = stateOf(m)
	if process, _, _ := strings.Cut(m.Owner, "/"); process != "" {
		s.Owner = &process
	}
	if m.CommittedMs > 0 {
		s.LastCommit = new(time.UnixMilli(m.CommittedMs).UTC())
	}
	return m
}

func (s *PartitionStatus) measure(input offsets.Range) {
	s.End, s.Lag = &input.End, new(input.Len())
	if s.Position == nil {
		return
	}
	s.Lag = new(max(input.End-*s.Position, 0))
	switch {
	case s.Note != "":
	case *s.Position < input.Start:
		s.Note = "input was deleted before it was read"
	case *s.Position > input.End:
		s.Note = "the position is beyond the input's end"
	}
}
