// Package check says whether a pipeline will work and keep its promise. It only
// reads. `dedup check` runs all of it, and a worker logs the findings of some parts.
package check

import (
	"context"
	"errors"
	"slices"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage/repartition"
)

// Options are the settings that a stage keeps to itself.
type Options struct {
	StopsAtBadRecord bool
	Schemas          field.Schemas
}

// Run checks a pipeline whose config is complete, and tries its id on so many
// records. A fault that it finds is in the report, and is not an error.
func Run(ctx context.Context, config pipeline.Config, sampleRecords int64, options Options) (*Report, error) {
	// This session has the whole pipeline as one stage: the intermediate topic may not exist yet.
	s, err := pipeline.NewSessionIn(ctx, config)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	report, inspector := &Report{}, NewInspector(s)
	err = s.Start(ctx, false)
	report.CheckConnection(inspector, err)
	var readable, commitsAllowed bool
	if err == nil || kafka.IsDenied(err) {
		readable, commitsAllowed = report.checkAccess(ctx, inspector)
	}
	if err == nil {
		report.CheckCluster(ctx, inspector)
		report.checkFiles(s.FileShortage(), len(config.Partitions) > 0)
	}
	var placed map[int32]int64
	if err == nil && readable && commitsAllowed {
		report.checkStart(ctx, s, options.StopsAtBadRecord)
		placed = placedFrom(ctx, s)
	}
	if readable {
		sampling := Sampling{
			Cluster: s.Cluster, Spec: &s.Config.Spec, Partitions: s.Chosen(), Records: sampleRecords,
			StopsAtBadRecord: options.StopsAtBadRecord, Schemas: options.Schemas, Repartitions: config.Repartition, PlacedFrom: placed,
			Committed: report.committed[s.Config.Input],
		}
		if config.Merges {
			report.checkMergedIDs(ctx, s, sampling)
		} else {
			report.CheckIDs(ctx, sampling)
		}
	}
	report.CheckStorage(ctx, inspector)
	return report, ctx.Err()
}

// placedFrom is Sampling.PlacedFrom. Until a growth is resolved, any record of an old partition may be from before it.
func placedFrom(ctx context.Context, s *pipeline.Session) map[int32]int64 {
	from := map[int32]int64{}
	commits, _ := s.Client.LastCommits(ctx) // Other findings say why they cannot be read.
	for number, commit := range commits {
		m := commit.Mark()
		if m == nil || m.Reset {
			continue
		}
		for _, resolved := range m.Resolved {
			from[number] = max(from[number], resolved.Grown.Input)
		}
		if m.Partitions < s.InputPartitions {
			from[number] = mark.Never
		}
	}
	return from
}

// checkStart adds what a start would make of the pipeline's history. Call it after
// checkAccess and CheckCluster, whose faults it does not repeat.
func (r *Report) checkStart(ctx context.Context, whole *pipeline.Session, stopsAtBadRecord bool) {
	_, broker, _ := whole.Client.Brokers(ctx) // Without the brokers' settings, no limit is known.
	planned := false
	checkStages := func(stages pipeline.Stages) error {
		var marks []*mark.Mark
		var err error
		if !planned {
			marks, err = lastMarks(ctx, stages.Last())
		}
		if err != nil {
			r.unchecked("window", err)
		} else {
			r.CheckChanges(&stages.Last().Config.Spec, whole.Config.CommandLine.AmbiguousWindow, marks)
		}
		if len(marks) > 0 {
			r.committed = progressOf(ctx, stages, marks)
		}
		for _, s := range stages {
			routed := s == stages.Last() && len(stages) > 1
			d := &dryRun{
				session: s, routed: routed, inputMissing: routed && planned, stopsAtBadRecord: stopsAtBadRecord,
				maxMarkBytes: broker.Int("offset.metadata.max.bytes", 0),
			}
			if s == stages.Last() {
				d.state = r.state
			}
			r.addOutcomes(s, d.outcomes(ctx))
		}
		if !r.hasFault("permissions") && !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Cause != "" }) {
			r.otherwise(stopsSubject, "recovery from this state directory would meet no stop")
		}
		return nil
	}
	var err error
	if !whole.Config.Repartition {
		err = checkStages(pipeline.Stages{whole})
	} else if _, err = whole.Client.Topic(ctx, repartition.Topic(&whole.Config.Spec)); errors.Is(err, kafka.ErrNoTopic) {
		planned = true
		err = pipeline.WithPlannedStages(ctx, whole.Config, checkStages)
	} else {
		err = pipeline.WithStages(ctx, whole.Config, checkStages)
	}
	if err != nil {
		r.unchecked(stopsSubject, err)
	}
}
