// Package backup is `dedup backup` and `dedup backup list` for an embedded
// pipeline. Give it the config that worker.Run gets. It needs Kafka only to list the
// backups of the inputs that match a pattern.
//
// A worker with a BackupTo takes backups, prunes them and restores them by
// itself. Package rebuild restores one ahead of time.
//
// The schedule and the checkpoints are in internal/pipeline, and the format is in
// internal/store/bucket.
package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/store/bucket"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/worker"
)

// Backup is a copy of one partition's store.
type Backup struct {
	// Topic is the input, if the pipeline has many that each have their own ids.
	Topic     string
	Partition int32
	// Name is the path of its manifest below the target.
	Name    string
	Created time.Time
	// Mark is the position that it reflects, or nil if that is not known.
	Mark *offsets.Position
	// Bytes counts all its files, also those that it shares with other backups.
	Bytes int64
	// Err says why it could not be taken, or cannot be restored.
	Err error
}

// Receipt is how the taking of one backup went.
type Receipt struct {
	Backup
	// SentBytes is the part of Bytes that the target did not have yet.
	SentBytes int64
	// Kept is false if it failed, or if enough backups have higher marks.
	Kept bool
}

// Take backs up the stores in config.StateDir now: those of config.Partitions,
// or all. If their worker is running, in this process or another, it does the
// work, and its own BackupTo and BackupKeep serve where config has none.
//
// If some fail, it returns the receipts beside an error that joins theirs.
func Take(ctx context.Context, config worker.Config, stage stream.Stage) (receipts []Receipt, err error) {
	targets, _, err := pipeline.LocalTargets(ctx, pipeline.Options(config).With(stage))
	if err != nil {
		return nil, err
	}
	var noStore error
	for _, target := range targets {
		taken, failure := take(ctx, target.SecondStage())
		if receipts = append(receipts, taken...); errors.Is(failure, pipeline.ErrNoStore) {
			noStore = failure // Other instances may have all of this input.
		} else {
			err = errors.Join(err, target.About(failure))
		}
	}
	if receipts == nil && err == nil {
		return nil, noStore
	}
	return receipts, err
}

func take(ctx context.Context, c pipeline.Config) (receipts []Receipt, _ error) {
	request := pipeline.BackupRequest{URL: c.Backup.URL, Keep: c.Backup.Keep, Partitions: c.Partitions}
	replies, err := pipeline.AskOrLock(ctx, &c,
		func() ([]pipeline.BackupReply, error) { return pipeline.BackupRoute.Call(ctx, c.Control(), request) },
		func() ([]pipeline.BackupReply, error) { return takeStopped(ctx, &c) })
	if err != nil {
		return nil, err
	}
	if len(replies) == 0 {
		return nil, c.NoStoreError("back up")
	}
	for _, r := range replies {
		taken := Backup{Topic: c.OwnTopic(), Partition: r.Partition, Name: r.Name, Created: r.Created, Mark: r.Mark, Bytes: r.Bytes}
		if r.Error != "" {
			taken.Err = errors.New(r.Error)
			err = errors.Join(err, fmt.Errorf("partition %d: %w", r.Partition, taken.Err))
		}
		receipts = append(receipts, Receipt{Backup: taken, SentBytes: r.SentBytes, Kept: r.Kept})
	}
	return receipts, err
}

func takeStopped(ctx context.Context, c *pipeline.Config) ([]pipeline.BackupReply, error) {
	if c.Backup.Target == nil {
		return nil, pipeline.ErrNoTarget
	}
	return pipeline.BackUpEach(pipeline.ChosenOr(c.Partitions, c.LocalStores()), func(number int32) (bucket.Receipt, error) {
		return c.BackUpStore(ctx, number, c.ClosedStore(number), c.Backup)
	}), ctx.Err()
}

// List returns the backups in config.BackupTo of config.Partitions, or of all: by
// input, by partition, and then the highest mark first. It checks their manifests and the
// sizes of their files; only a restore reads those.
//
// If some inputs fail, it returns the backups of the others beside an error.
func List(ctx context.Context, config worker.Config) (backups []Backup, err error) {
	// The backups are in the same place with repartitioning, which only inputs that merge must have.
	config.Repartition = config.Repartition && (len(config.Inputs) > 0 || config.InputPattern != "") && len(config.Partitions) == 0
	c := pipeline.Options(config).With(pipeline.UnknownRule)
	if err := c.Complete(); err != nil {
		return nil, err
	}
	if c.Backup.Target == nil {
		return nil, pipeline.ErrNoTarget
	}
	targets, refused, err := pipeline.StoreTargets(ctx, c)
	err = errors.Join(err, refused)
	for _, target := range targets {
		listed, failure := list(ctx, &target)
		backups, err = append(backups, listed...), errors.Join(err, target.About(failure))
	}
	return backups, err
}

func list(ctx context.Context, c *pipeline.Config) (backups []Backup, _ error) {
	numbers, err := c.Backup.Target.Partitions(ctx, c.BackupName())
	if err != nil {
		return nil, err
	}
	for _, number := range c.ChosenOf(numbers) {
		listed, err := c.Backup.Target.List(ctx, c.BackupName(), number)
		if err != nil {
			return nil, err
		}
		for _, b := range listed {
			described := Backup{Topic: c.OwnTopic(), Partition: b.Partition, Name: b.Name, Created: b.Created, Bytes: b.Bytes, Err: b.Err}
			if b.Mark != nil {
				described.Mark = &b.Mark.Position
			}
			backups = append(backups, described)
		}
	}
	return backups, nil
}
