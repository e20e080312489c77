package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
)

// This file plans `dedup forget` and `dedup remember`. edit_apply.go carries them out.

// EditRequest says which ids to forget or to remember.
type EditRequest struct {
	Kind mark.EditKind
	// IDs is nil if a span is to be forgotten.
	IDs *IDList
	// The span is from Since up to, but without, Until. A zero time sets no limit, but no span reaches beyond the plan.
	Since, Until time.Time
	// Watched are those of IDs about which Edit.Missed may be asked.
	Watched []store.Digest
}

// Edit is the plan of an edit, and then its result.
type Edit struct {
	Kind     mark.EditKind `json:"command"`
	Pipeline string        `json:"pipeline"`
	// Topic is the one whose partitions are meant: the input, or the intermediate topic.
	Topic string `json:"topic"`
	// IDs is how many were given, repeats included.
	IDs   int64     `json:"ids,omitempty"`
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// WindowMs is the pipeline's, which its marks show. The settings give it only before the first run.
	WindowMs int64 `json:"-"`
	// NeverRun says that no partition has run yet, and CreatesTopics that the output is missing too.
	NeverRun      bool `json:"neverRun"`
	CreatesTopics bool `json:"createsTopics"`
	// TurnsOn is the state topic for the partitions that have none yet, or "" if all have one.
	TurnsOn string `json:"turnsOnStateTopic,omitempty"`
	// Partitions are the chosen ones, and LeftOut counts the others.
	Partitions []PartitionEdit `json:"partitions"`
	LeftOut    int             `json:"partitionsLeftOut"`

	request EditRequest
	config  pipeline.Config
	session *pipeline.Session
	watch   watch
}

// PartitionEdit is one partition's part in an Edit.
type PartitionEdit struct {
	Partition int32       `json:"partition"`
	Outcome   EditOutcome `json:"outcome"`
	// Found is how many ids it would forget, once they have been counted.
	Found *int64 `json:"found,omitempty"`
	// Changed is how many ids it has forgotten or preloaded. It may be too low under EditCutShort.
	Changed int64 `json:"changed"`
	// Unfinished names the partition's last edit if that was cut short, or is still at work.
	Unfinished mark.EditKind `json:"earlierUnfinished,omitempty"`

	// hasIDs is false if neither a run nor an edit has had the partition.
	hasIDs bool
}

// EditOutcome says how far a partition's edit has got.
type EditOutcome string

// The outcomes.
const (
	EditNotBegun EditOutcome = "not-begun"
	EditCutShort EditOutcome = "cut-short"
	EditDone     EditOutcome = "done"
)

const changelogReason = "its store also holds the last position and the deletes of each key, and changing the ids alone could leave a sink with the wrong rows; " +
	"to send a row again, have its source write it again"

// CheckEditable returns a UsageError for a kind of pipeline whose ids cannot be changed.
func CheckEditable(c *pipeline.Config) error {
	switch {
	case !c.CanKeepState():
		return pipeline.UsageError{Err: fmt.Errorf("only the dedup stage remembers ids, and this is the %s stage", c.Kind)}
	case c.Changelog:
		return pipeline.UsageError{Err: errors.New("the ids of a changelog cannot be forgotten or preloaded: " + changelogReason)}
	}
	return nil
}

// holdsChanges notices a changelog that the settings do not show, as among CloudEvents.
func holdsChanges(m *mark.Mark) bool { return m != nil && m.Changes != "" }

func checkPlain(m *mark.Mark) error {
	if holdsChanges(m) {
		return errors.New("it has judged records as a changelog, whose ids cannot be forgotten or preloaded: " + changelogReason)
	}
	return nil
}

// PlanEdit changes nothing. The config must have passed CheckEditable. It fails if any
// chosen partition would stop. Close the result.
func PlanEdit(ctx context.Context, config pipeline.Config, request EditRequest) (*Edit, error) {
	e := &Edit{Kind: request.Kind, Pipeline: config.Name, Topic: config.SecondStage().Input, request: request, config: config, watch: newWatch(request.Watched)}
	if request.IDs != nil {
		if err := request.IDs.flush(); err != nil {
			return nil, err
		}
		e.IDs = request.IDs.count
	}
	if err := e.plan(ctx); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// Close ends the connection.
func (e *Edit) Close() {
	if e.session != nil {
		e.session.Close()
		e.session = nil
	}
}

// HeapBytes is the Go heap's part of the memory budget.
func (e *Edit) HeapBytes() int64 { return e.session.HeapBytes() }

// plan may be called again.
func (e *Edit) plan(ctx context.Context) error {
	e.Close()
	s, created, err := pipeline.ConnectIfCreated(ctx, e.config)
	if err != nil {
		return err
	}
	e.session, e.Partitions, e.LeftOut = s, nil, len(s.All())-len(s.Chosen())
	for _, number := range s.Chosen() {
		e.Partitions = append(e.Partitions, PartitionEdit{Partition: number, Outcome: EditNotBegun})
	}
	// This also waits for a coordinator that is still starting.
	if err := s.Client.TryGroup(ctx, s.Config.Name); err != nil {
		return err
	}
	marks := make([]*mark.Mark, len(e.Partitions))
	e.CreatesTopics = !created
	if created {
		err = s.EachChosen(ctx, pipeline.RebuildsAtOnce, func(ctx context.Context, i int, number int32) (err error) {
			marks[i], err = e.resumePoint(ctx, number)
			return inPartition(number, err)
		})
	} else {
		err = e.checkNeverRun(ctx)
	}
	if err != nil {
		return err
	}
	e.takeMarks(marks)
	if e.Kind == mark.Forget && !slices.ContainsFunc(marks, func(m *mark.Mark) bool { return m != nil }) {
		return setting.Pipeline.Errorf("pipeline %s has not run on %s, so it has no ids to forget; check its name and its other settings", e.Pipeline, e.Topic)
	}
	return nil
}

func (e *Edit) takeMarks(marks []*mark.Mark) {
	e.NeverRun, e.TurnsOn, e.WindowMs = true, "", e.config.WindowMs
	// Another machine's clock may be ahead of this one's.
	end := time.Now().UnixMilli() + 1
	for i, m := range marks {
		if m == nil && e.Kind == mark.Remember || m != nil && !m.State.On() {
			e.TurnsOn = e.config.StateTopicOrDefault()
		}
		if m == nil {
			continue
		}
		p := &e.Partitions[i]
		p.hasIDs, end = true, max(end, m.Clock+1)
		if !m.Unstarted {
			e.NeverRun, e.WindowMs = false, m.Window(m.Input).LengthMs
		}
		if edits := m.Edits.Latest; len(edits) > 0 && edits[len(edits)-1].Unfinished {
			p.Unfinished = edits[len(edits)-1].Kind
		}
	}
	if e.request.IDs == nil {
		e.Since, e.Until = e.request.Since.UTC(), time.UnixMilli(end).UTC()
		if until := e.request.Until; !until.IsZero() && until.Before(e.Until) {
			e.Until = until.UTC()
		}
	}
}

// resumePoint returns nil for a partition that neither a run nor an edit has had.
func (e *Edit) resumePoint(ctx context.Context, number int32) (resume *mark.Mark, _ error) {
	err := e.withDraft(number, func(d *pipeline.Draft) error {
		err := d.CatchUp(ctx, func(plan *recovery.Plan) bool {
			if d.HasStarted(plan) {
				resume = &plan.Resume
			}
			return false
		})
		if err != nil || resume != nil && resume.State.On() {
			return explainStop(err)
		}
		return d.Partition.StateTopicStop(ctx, e.config.StateTopicOrDefault())
	})
	return resume, cmp.Or(err, checkPlain(resume))
}

// explainStop keeps an operator from resolving a stop that only this command has met.
func explainStop(err error) error {
	switch stop := mark.StopIn(err); {
	case stop == nil:
		return err
	case slices.Contains(lackOfSources, stop.Cause):
		return fmt.Errorf("%w\nThis command builds its own copy of the ids. If the pipeline is running well, only its store has them: "+
			"give it a state topic first, or stop it and run the command on its state directory", err)
	}
	return fmt.Errorf("if the pipeline is running well, resolve nothing, and give this command the same settings as the pipeline.\n"+
		"If it has stopped too, end that stop first: %w", err)
}

// lackOfSources are the stops that an empty store can meet while the owner's goes on.
var lackOfSources = []offsets.Cause{offsets.OutputDeleted, offsets.LearnedLost, offsets.StateLost}

// checkNeverRun keeps a topic from being created that was deleted, or that wrong settings name.
func (e *Edit) checkNeverRun(ctx context.Context) error {
	if ran, err := hasRun(ctx, e.session); ran {
		return setting.Output.Errorf("pipeline %s has run, but topic %s does not exist; check the settings, or run `dedup check`", e.Pipeline, e.session.Config.Output)
	} else if err != nil || !e.config.Repartition {
		return err
	}
	for _, input := range e.config.AllInputs() {
		if err := e.checkNeverRunDirectly(ctx, e.config.For(input)); err != nil {
			return err
		}
	}
	return nil
}

func (e *Edit) checkNeverRunDirectly(ctx context.Context, direct pipeline.Config) error {
	direct.Repartition = false
	s, err := pipeline.Connect(ctx, direct)
	if err != nil {
		return err
	}
	defer s.Close()
	ran, err := hasRun(ctx, s)
	if ran {
		return setting.Repartition.Errorf("pipeline %s has run without repartitioning; give this command the same settings as the pipeline", e.Pipeline)
	}
	return err
}

func hasRun(ctx context.Context, s *pipeline.Session) (bool, error) {
	commits, err := s.Client.LastCommits(ctx)
	for _, commit := range commits {
		if m := commit.Mark(); m != nil && !m.Reset {
			return true, nil
		}
	}
	return false, err
}

func (e *Edit) withDraft(number int32, do func(*pipeline.Draft) error) error {
	return e.session.WithDraft(number, false, func(d *pipeline.Draft) error {
		d.Partition.Editing = true
		if err := d.CopyIfFree(); err != nil {
			return err
		}
		return do(d)
	})
}

// Count finds out how many ids each partition would forget. That takes as long as rebuilding its store.
func (e *Edit) Count(ctx context.Context) error {
	return e.session.EachChosen(ctx, pipeline.RebuildsAtOnce, func(ctx context.Context, i int, number int32) error {
		p := &e.Partitions[i]
		p.Found = new(int64)
		if idle, err := e.hasNothingToDo(p); idle || err != nil {
			return err
		}
		return inPartition(number, e.withDraft(number, func(d *pipeline.Draft) error {
			d.Journal = recovery.Unlogged
			if err := d.CatchUp(ctx, func(*recovery.Plan) bool { return true }); err != nil {
				return err
			}
			return d.Partition.Use(func(ids *store.Store) error { return e.countIn(ctx, ids, p) })
		}))
	})
}

// countIn forgets the ids in a store that is thrown away, so that one that is given twice counts once.
func (e *Edit) countIn(ctx context.Context, ids *store.Store, p *PartitionEdit) (err error) {
	for piece := (store.Piece{}); piece.Done < 1; {
		if piece, err = e.piece(p.Partition, 0, ids, piece.Next); err == nil {
			_, err = ids.Revise(piece.IDs, true, ids.Mark().Horizons(), nil)
		}
		*p.Found += int64(len(ids.Added()))
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		if err := ids.Apply(*ids.Mark()); err != nil {
			return err
		}
	}
	return nil
}

func inPartition(number int32, err error) error {
	if err != nil {
		err = fmt.Errorf("partition %d: %w", number, err)
	}
	return err
}
