package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/wait"
)

// drain is the first run of the process, up to the commit of the input's last record.
func drain(ctx context.Context, p *pipeline) error {
	stolen := watchStolen()
	if err := p.start(); err != nil {
		return err
	}
	began, err := p.awaitWork(ctx)
	if err != nil {
		return err
	}
	r, total := p.result, p.input.records()
	r.Progress = []sample{{Seconds: began.Sub(p.process.started).Seconds()}}
	var committed time.Time
	err = p.awaitOffset(ctx, p.input.end, func(lowest, records int64) {
		if !committed.IsZero() {
			r.LongestPauseSeconds = max(r.LongestPauseSeconds, time.Since(committed).Seconds())
		}
		committed = time.Now()
		now := sample{Seconds: committed.Sub(p.process.started).Seconds(), Records: records}
		if lowest > 0 && r.AllCommittedSeconds == 0 {
			r.AllCommittedSeconds = now.Seconds
		}
		if records == total || records-r.last().Records >= total/100 {
			if !p.contender.counted { // Walking hundreds of stores would slow the start that is being timed.
				now.StateBytes = store.DirBytes(p.stateDir())
			}
			r.Progress = append(r.Progress, now)
		}
	})
	if err != nil {
		return err
	}
	r.StolenShare = stolen()
	if r.Usage, err = p.process.usage(); err != nil {
		return err
	}
	sizes, err := p.topicBytes(ctx)
	for _, size := range sizes {
		r.BrokerBytes += size
	}
	return err
}

// awaitWork returns the last moment at which the contender was seen not to have
// begun, which is where its rate starts. The first commit would not do: what the
// other partitions had done by then, but not yet committed, would take no time,
// and that favours a contender that commits its offsets seldom.
func (p *pipeline) awaitWork(ctx context.Context) (time.Time, error) {
	for idle := p.process.started; wait.Sleep(ctx, pollInterval); {
		asked, running := time.Now(), p.process.running()
		begun, err := p.hasBegun(ctx)
		switch {
		case begun:
			return idle, nil
		case !running:
			return idle, p.process.failure("ended early: " + p.process.command.ProcessState.String())
		case time.Since(p.process.started) > stallLimit:
			return idle, p.process.failure(fmt.Sprintf("did not begin in %v (last error: %v)", stallLimit, err))
		case err == nil:
			idle = asked
		}
	}
	return time.Time{}, ctx.Err()
}

// hasBegun says whether any partition has output, committed or not. A stage that
// holds records works before it has any, so it begins when it claims a partition.
func (p *pipeline) hasBegun(ctx context.Context) (begun bool, err error) {
	if p.input.Holding.Stage != "" {
		entries, err := p.bench.admin.FetchOffsets(ctx, p.name)
		return len(entries[p.input.topic]) > 0, err
	}
	ends, err := p.bench.admin.ListEndOffsets(ctx, p.output)
	if err != nil {
		return false, err
	}
	ends.Each(func(end kadm.ListedOffset) { begun = begun || end.Offset > 0 })
	return begun, ends.Error()
}
