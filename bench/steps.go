package main

import (
	"context"
	"os"
	"time"

	"example.com/kafka-dedup/internal/store"
)

// recoveryRecords wait in each partition for a contender that restarts. Their
// repeats of old ids show whether it still knows them.
const recoveryRecords = 1000

// stopCleanly ends a running process with SIGTERM.
func stopCleanly(_ context.Context, p *pipeline) error {
	if p.process == nil {
		return nil
	}
	err := p.process.terminate()
	p.process = nil
	if p.result.StateIDs == 0 {
		p.result.StateIDs = p.input.idsBefore(p.input.end) * int64(p.input.Active)
		p.result.StateBytes = store.DirBytes(p.stateDir())
	}
	return err
}

// restartAfterKill starts again at once after kill -9, so the time includes
// whatever is left of the dead member's session.
func restartAfterKill(ctx context.Context, p *pipeline) (err error) {
	p.process.kill()
	p.result.AfterKill, err = p.restart(ctx)
	return err
}

// loseDisk starts with no state, once the group has forgotten the old process.
func loseDisk(ctx context.Context, p *pipeline) (err error) {
	if p.process != nil {
		p.process.kill()
	}
	if err := os.RemoveAll(p.stateDir()); err != nil {
		return err
	}
	if err := p.awaitEmptyGroup(ctx); err != nil {
		return err
	}
	p.result.LostDisk, err = p.restart(ctx)
	return err
}

func (p *pipeline) awaitEmptyGroup(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for ; ; time.Sleep(4 * pollInterval) {
		groups, err := p.bench.admin.DescribeGroups(ctx, p.name)
		if err != nil || len(groups[p.name].Members) == 0 {
			return err
		}
	}
}

func (p *pipeline) restart(ctx context.Context) (r restart, err error) {
	before := p.input.end
	if err := p.input.extend(ctx, recoveryRecords); err != nil {
		return r, err
	}
	if err := p.start(); err != nil {
		return r, err
	}
	if err := p.awaitOffset(ctx, before+1, nil); err != nil {
		return r, err
	}
	r.Seconds = time.Since(p.process.started).Seconds()
	if err := p.catchUp(ctx); err != nil {
		return r, err
	}
	r.Usage, err = p.process.usage()
	return r, err
}
