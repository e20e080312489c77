package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/wait"
)

const (
	takeoverSeconds, recoverySeconds = "takeover_seconds", "takeover_recovery_seconds"
	warmSeconds                      = "standby_warm_seconds"
)

// standbys times a takeover from a member that was killed, for two sizes of store.
func standbys(ctx context.Context, b *bench) ([]*table, error) {
	t := &table{
		Name: "standby", Title: "Takeover by a standby",
		Columns: []column{{"ids", 0}, {"from kill -9, s", 2}, {"from the assignment, s", 2}, {"building the standby, s", 1}, {"÷ from the assignment", 0}},
		Method: "Two members with --standby share one partition. Its owner is killed, and the time runs until the other has committed records written since. " +
			"Most of that is the group's session timeout; the third column leaves it out. Building the standby is the rebuild that a takeover would otherwise wait for.",
	}
	for _, ids := range []int64{b.records, b.large} {
		w := workload{Records: ids / 9 * 10, Partitions: 1, Active: 1, ValueBytes: 200, RepeatsInTen: 1, Private: true}
		r, err := b.trial(ctx, dedup("--standby"), w, takeOver)
		if err != nil {
			return nil, err
		}
		x := r.Extra
		t.add("dedup, standby", float64(r.StateIDs), x[takeoverSeconds], x[recoverySeconds], x[warmSeconds], x[warmSeconds]/x[recoverySeconds])
	}
	return []*table{t}, nil
}

// takeOver leaves the pipeline to a second member.
func takeOver(ctx context.Context, p *pipeline) (err error) {
	owner := p.process
	defer owner.kill()
	if p.dir, err = os.MkdirTemp(p.bench.dir, "standby-"); err != nil {
		return err
	}
	if err := p.start(); err != nil {
		return err
	}
	warm, err := p.process.awaitLog(ctx, "the standby is warm")
	if err != nil {
		return err
	}
	// The standby lacks these when the owner dies, as it would under traffic.
	if err := p.commitMore(ctx); err != nil {
		return err
	}
	owner.kill()
	killed := time.Now()
	err = p.input.extend(ctx, recoveryRecords)
	assigned, logErr := p.process.awaitLog(ctx, "taking partitions")
	if err := errors.Join(err, logErr, p.catchUp(ctx)); err != nil {
		return err
	}
	if assigned.Before(killed) {
		return errors.New("the group moved the partition before its owner was killed")
	}
	x := p.result.Extra
	x[takeoverSeconds], x[recoverySeconds], x[warmSeconds] = time.Since(killed).Seconds(), time.Since(assigned).Seconds(), warm.Sub(p.process.started).Seconds()
	return nil
}

// awaitLog returns the time of the first line with a message.
func (p *process) awaitLog(ctx context.Context, message string) (time.Time, error) {
	for p.running() && time.Since(p.started) < stallLimit && wait.Sleep(ctx, pollInterval) {
		text, _ := os.ReadFile(p.logPath) // No log reads as an empty one.
		for line := range strings.Lines(string(text)) {
			if stamp, _, _ := strings.Cut(line, " "); strings.Contains(line, message) {
				return time.Parse("time="+time.RFC3339, stamp)
			}
		}
	}
	return time.Time{}, p.failure(fmt.Sprintf("did not log %q", message))
}
