package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/testkit/testbroker"
)

const editBudgetMiB = 256

// edits preloads as many ids as the standard workload has records, and forgets a tenth of them.
func edits(ctx context.Context, b *bench) ([]*table, error) {
	t := &table{
		Name: "edits", Title: fmt.Sprintf("Edits with --memory %dMiB", editBudgetMiB),
		Columns: []column{{"seconds", 1}, {"peak RSS MiB", 0}, {"× budget", 2}},
		Method: "The pipeline has worked through the standard workload and is running. Each of its partitions gets every id. " +
			"The time includes building a temporary store for each. The peak is the command's.",
	}
	edit := func(command string, ids int64) step {
		return func(ctx context.Context, p *pipeline) error {
			if err := writeIDs(p.idsFile(), ids); err != nil {
				return err
			}
			began := time.Now()
			peak, err := p.edit(ctx, command, ids)
			t.add(fmt.Sprintf("dedup %s, %s ids", command, formatNumber(float64(ids), 0)), time.Since(began).Seconds(), peak, peak/editBudgetMiB)
			return err
		}
	}
	if _, err := b.trial(ctx, withStateTopic(), b.standard(), edit("remember", b.records), edit("forget", b.records/10), stopCleanly, loseDisk); err != nil {
		return nil, err
	}
	return []*table{t}, nil
}

func (p *pipeline) idsFile() string { return filepath.Join(p.dir, "ids.txt") }

// writeIDs writes ids that the input does not have.
func writeIDs(path string, count int64) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	lines := bufio.NewWriter(file)
	for i := range count {
		fmt.Fprintf(lines, "preloaded-%026d\n", i)
	}
	return errors.Join(lines.Flush(), file.Close())
}

// edit runs a command on the file of ids, and fails unless it changes each of them on each partition.
func (p *pipeline) edit(ctx context.Context, name string, ids int64) (peakMiB float64, _ error) {
	words := slices.Concat(p.dedupCommand(name), memoryFlag(editBudgetMiB),
		[]string{"--id", "key", "--state-topic", p.stateTopic(), "--ids-from", p.idsFile(), "--yes", "--json"})
	command := exec.CommandContext(ctx, words[0], words[1:]...)
	testbroker.DieWithParent(command)
	var printed, logged bytes.Buffer
	command.Stdout, command.Stderr = &printed, &logged
	if err := command.Start(); err != nil {
		return 0, err
	}
	// The peak can be read until the process has ended.
	for ; ; time.Sleep(pollInterval) {
		peakKiB, err := proc(command.Process.Pid).number("status", "VmHWM:", 0)
		if err != nil {
			break
		}
		peakMiB = mebibytes(peakKiB << 10)
	}
	if err := command.Wait(); err != nil {
		return 0, fmt.Errorf("dedup %s: %w\n%s", name, err, &logged)
	}
	var result struct{ Changed int64 }
	if err := json.Unmarshal(printed.Bytes(), &result); err != nil {
		return 0, fmt.Errorf("reading what dedup %s printed: %w", name, err)
	}
	if want := ids * int64(p.input.Partitions); result.Changed != want {
		return 0, fmt.Errorf("dedup %s has changed %d ids, not %d", name, result.Changed, want)
	}
	return peakMiB, nil
}
