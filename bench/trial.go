package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"example.com/kafka-dedup/internal/mark"
)

const (
	pollInterval = 25 * time.Millisecond
	// stallLimit leaves room for the rebuild of a large store.
	stallLimit = 15 * time.Minute
)

// pipeline is one contender at work on one input.
type pipeline struct {
	bench             *bench
	contender         contender
	input             *input
	name, output, dir string
	process           *process
	census            *census
	result            *result
}

// step does more with a pipeline that has caught up, and leaves it caught up.
type step func(context.Context, *pipeline) error

// trial has a contender work through a backlog, takes the steps, checks the
// whole output, and deletes all that the contender wrote.
func (b *bench) trial(ctx context.Context, c contender, w workload, steps ...step) (*result, error) {
	in, err := b.input(ctx, w)
	if err != nil {
		return nil, err
	}
	name := b.newName("bench")
	p := &pipeline{
		bench: b, contender: c, input: in, name: name, output: name + "-output", dir: filepath.Join(b.dir, name),
		result: &result{Contender: c.name, Workload: w, Far: c.far, Extra: map[string]float64{}},
	}
	if c.outputAfterInput {
		p.output = name + "-" + in.topic
	}
	log.Printf("running %s", c.name)
	for _, take := range slices.Concat([]step{prepare, drain}, steps, []step{stopCleanly}) {
		if err = take(ctx, p); err != nil {
			break
		}
	}
	if err == nil {
		log.Printf("checking the output of %s (%s records/s with start-up, %.0f%% of the CPU stolen)",
			c.name, formatNumber(p.result.overallRate(), 0), 100*p.result.StolenShare)
		err = p.check(ctx)
	}
	err = errors.Join(err, p.discard(ctx))
	if w.Private {
		err = errors.Join(err, b.dropInput(ctx, w))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.name, err)
	}
	b.results = append(b.results, p.result)
	return p.result, nil
}

func (p *pipeline) stateDir() string { return filepath.Join(p.dir, "state") }

func (p *pipeline) start() (err error) {
	p.process, err = startProcess(p.contender.command(p), filepath.Join(p.dir, "log"))
	if err == nil && p.contender.counted {
		p.census = startCensus(p.process)
	}
	return err
}

func prepare(ctx context.Context, p *pipeline) error {
	if err := os.MkdirAll(p.backupDir(), 0o700); err != nil {
		return err
	}
	if err := p.bench.createTopic(ctx, p.output, p.input.Partitions, p.contender.outputSettings...); err != nil {
		return err
	}
	return p.bench.awaitQuietBroker(ctx)
}

// awaitOffset returns when every active partition has committed offset or
// more. It tells advanced, which may be nil, of each rise in their sum, and
// of the lowest of them then.
func (p *pipeline) awaitOffset(ctx context.Context, offset int64, advanced func(lowest, sum int64)) error {
	for known, since := int64(0), time.Now(); ; time.Sleep(pollInterval) {
		lowest, sum, err := p.committed(ctx)
		if err != nil {
			return fmt.Errorf("reading the offsets of group %s: %w", p.name, err)
		}
		if sum > known {
			if known, since = sum, time.Now(); advanced != nil {
				advanced(lowest, sum)
			}
		}
		switch {
		case lowest >= offset:
			return nil
		case !p.process.running():
			return p.process.failure("ended early: " + p.process.command.ProcessState.String())
		case time.Since(since) > stallLimit:
			return p.process.failure("committed nothing for " + stallLimit.String())
		}
	}
}

func (p *pipeline) catchUp(ctx context.Context) error { return p.awaitOffset(ctx, p.input.end, nil) }

func (p *pipeline) committed(ctx context.Context) (lowest, sum int64, err error) {
	entries, err := p.bench.admin.FetchOffsets(ctx, p.name)
	if errors.Is(err, kerr.GroupIDNotFound) || kerr.IsRetriable(err) {
		return 0, 0, nil
	}
	lowest = p.input.end
	for partition := range p.input.Active {
		entry := entries[p.input.topic][partition]
		offset := max(entry.At, 0)
		if m, err := mark.Parse(entry.Metadata); err == nil {
			offset = m.Input // A stage that holds records commits the oldest of them.
		}
		lowest, sum = min(lowest, offset), sum+offset
	}
	return lowest, sum, err
}

// topicBytes returns the size on the broker of each topic that the pipeline writes.
func (p *pipeline) topicBytes(ctx context.Context) (map[string]int64, error) {
	brokers, err := p.bench.admin.DescribeAllLogDirs(ctx, nil)
	sizes := map[string]int64{}
	for _, dirs := range brokers {
		dirs.EachPartition(func(partition kadm.DescribedLogDirPartition) {
			if strings.HasPrefix(partition.Topic, p.name) {
				sizes[partition.Topic] += partition.Size
			}
		})
	}
	return sizes, err
}

func (p *pipeline) discard(ctx context.Context) error {
	if p.process != nil {
		p.process.kill()
	}
	sizes, err := p.topicBytes(ctx)
	if err != nil {
		return err
	}
	deleted, err := p.bench.admin.DeleteTopics(ctx, slices.Collect(maps.Keys(sizes))...)
	return errors.Join(err, deleted.Error(), os.RemoveAll(p.dir))
}
