package pipeline

import (
	"cmp"
	"context"
	"errors"
	"time"

	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage/repartition"
)

// Check says whether a pipeline will work and keep its promise, trying its id
// on so many records. It changes nothing, and what it finds is no error.
func Check(ctx context.Context, config Config, sampleRecords int64, stopsAtBadRecord bool) (*check.Report, error) {
	if err := config.Complete(); err != nil {
		return nil, err
	}
	// This is the whole pipeline as one stage: the intermediate topic may not exist yet.
	s, err := newSession(config)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	report, inspector := &check.Report{}, s.Inspector()
	err = s.start(ctx, false)
	report.CheckConnection(inspector, err)
	readable := (err == nil || kafka.IsDenied(err)) && report.CheckAccess(ctx, inspector)
	if err == nil {
		report.CheckCluster(ctx, inspector)
		report.CheckFiles(s.FileShortage(), len(s.Partitions) > 0)
	}
	if err == nil && readable {
		s.checkStart(ctx, report, stopsAtBadRecord)
	}
	if readable {
		report.CheckIDs(ctx, check.Sampling{
			Cluster: s.Cluster, Spec: &s.Spec, Partitions: s.Chosen(), Records: sampleRecords,
			StopsAtBadRecord: stopsAtBadRecord, Repartitions: s.Repartition,
		})
	}
	report.CheckStorage(ctx, inspector)
	return report, ctx.Err()
}

// checkStart adds what a start would make of the pipeline's history. The
// session is that of the whole pipeline.
func (s *Session) checkStart(ctx context.Context, report *check.Report, stopsAtBadRecord bool) {
	sessions, routed := Stages{s}, true
	if s.Repartition {
		var err error
		if sessions, routed, err = s.previewStages(ctx); err != nil {
			report.Unchecked("stops", err)
			return
		}
		defer sessions.Close()
	}
	_, broker, _ := s.Client.Brokers(ctx) // Without the brokers' settings, no limit is known.
	stages := make([]check.Stage, len(sessions))
	for i, session := range sessions {
		stages[i] = check.Stage{
			Input: session.Input, InputPartitions: session.InputPartitions, Partitions: session.Chosen(),
			Open: session.readOnly, LastCommits: session.Client.LastCommits,
			Routed: i > 0, StopsAtBadRecord: stopsAtBadRecord, MaxMarkBytes: broker.Int("offset.metadata.max.bytes", 0),
		}
	}
	last := sessions[len(sessions)-1]
	if !routed {
		stages[len(stages)-1].LastCommits = nil
		report.CheckChanges(&last.Spec, s.AmbiguousWindow, nil)
	} else if marks, err := last.lastMarks(ctx); err != nil {
		report.Unchecked("window", err)
	} else {
		report.CheckChanges(&last.Spec, s.AmbiguousWindow, marks)
	}
	report.CheckStops(ctx, stages)
}

// previewStages is ConnectStages for a repartitioned pipeline whose intermediate
// topic may be missing. routed says that it exists.
func (s *Session) previewStages(ctx context.Context) (stages Stages, routed bool, err error) {
	if _, err := s.Client.Topic(ctx, repartition.Name(s.Name)); !errors.Is(err, kafka.ErrNoTopic) {
		stages, err = ConnectStages(ctx, s.Config)
		return stages, true, err
	}
	router, err := connect(ctx, s.FirstStage(), false)
	if err != nil {
		return nil, false, err
	}
	router.Spec = repartition.Router(s.Spec, s.InputPartitions)
	// Only a topic that exists can be connected to, so the real input stands in.
	second := s.SecondStage()
	intermediate := second.Input
	second.Input = s.Input
	receiver, err := connect(ctx, second, false)
	if err != nil {
		router.Close()
		return nil, false, err
	}
	receiver.Input = intermediate
	return Stages{router, receiver}, false, nil
}

// Inspector describes the whole pipeline, whichever stage the session is for.
func (s *Session) Inspector() *check.Inspector {
	whole := cmp.Or(s.Whole, &s.Config)
	inspector := &check.Inspector{
		Client: s.Client, Spec: &whole.Spec, Repartitions: whole.Repartition, Brokers: whole.Brokers, Settings: whole.Settings,
		TransactionTimeout: s.Client.TransactionTimeout(), StateDir: whole.PipelineDir(),
	}
	if target := whole.Backup.Target; target != nil {
		inspector.Backups = &check.Backups{
			Target: target.String(), Span: whole.Backup.Every * time.Duration(cmp.Or(whole.Backup.Keep, DefaultBackupKeep)),
			Probe: whole.Backup.probe,
		}
	}
	return inspector
}
