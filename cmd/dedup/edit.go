package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/cmd/dedup/internal/footprint"
	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

// This file is what forget and remember share. edit_text.go has their words.

// progressEvery is the least time between two lines of progress.
const progressEvery = 2 * time.Second

func editFlags(own ...cli.Flag) []cli.Flag {
	return reportFlags(slices.Concat(idFileFlags(), own, []cli.Flag{yesFlag(), switchFlag("dry-run", "only show the plan")})...)
}

// editJob is one run of either command.
type editJob struct {
	*cli.Context
	description
	request admin.EditRequest
	// named are the ids on the command line. first is the first id from any source, and notes are about how they were read.
	named [][]string
	first []string
	notes []string
	// terminal, unless nil, gives the answer in place of standard input.
	terminal io.Reader
}

// withIDs reads all ids before it connects, so a bad one changes nothing.
func (j *editJob) withIDs(read func() error) (err error) {
	if err := admin.CheckEditable(&j.complete); err != nil {
		return err
	}
	if j.String(idsFromFlag) == "-" && !j.Bool("yes") && !j.Bool("dry-run") {
		terminal, err := openTerminal()
		if err != nil {
			return usagef("standard input holds the ids, and there is no terminal to ask on; see the plan with --dry-run, then add --yes")
		}
		defer terminal.Close()
		j.terminal = terminal
	}
	if j.request.IDs, err = admin.NewIDList(&j.complete); err != nil {
		return err
	}
	defer j.request.IDs.Close()
	if err := read(); err != nil {
		return j.unchanged(err)
	}
	return j.run()
}

func (j *editJob) readFile() error {
	const linesPerLog = 1_000_000
	read, events := 0, presetOf(j.Context) == "cloudevents"
	summary, err := readIDFile(j.Context, j.description, func(id []string, digest store.Digest) error {
		if events && field.IsConvertedChange(&stream.Record{Value: []byte(id[1])}) {
			return usagef("%.80s is a change from Debezium, and the ids of a changelog cannot be forgotten or preloaded", quoteID(id))
		}
		if read++; read%linesPerLog == 0 {
			j.complete.Log.Info("reading the ids", "read", read)
		}
		return j.request.IDs.Add(digest)
	})
	j.first, j.notes = summary.First, summary.Notes
	return err
}

func (j *editJob) run() error {
	edit, err := admin.PlanEdit(j.Context.Context, j.complete, j.request)
	if err != nil {
		return j.unchanged(err)
	}
	defer edit.Close()
	footprint.Keep(j.Context.Context, j.complete.MemoryBytes)
	footprint.LimitHeap(edit.HeapBytes())
	// Counting doubles the work, so it is done only for someone who will read the plan first.
	if edit.Kind == mark.Forget && (!j.Bool("yes") || j.Bool("dry-run")) {
		if err := edit.Count(j.Context.Context); err != nil {
			return j.unchanged(err)
		}
	}
	if j.Bool("dry-run") {
		return j.report(edit, j.describePlan(edit), nil)
	}
	planTo, answers := j.App.Writer, j.App.Reader
	if j.Bool("json") {
		planTo = j.App.ErrWriter
	}
	if j.terminal != nil {
		answers = j.terminal
	}
	for _, line := range j.describePlan(edit) {
		fmt.Fprintln(planTo, line)
	}
	if err := confirmFrom(j.Context, answers, "Go ahead?"); err != nil {
		return err
	}
	err = edit.Apply(j.Context.Context, logProgress(j.complete.Log, len(edit.Partitions)))
	if err != nil && j.Err() != nil {
		err = errors.New("interrupted") // The context's own error would end the program with status 0.
	}
	return errors.Join(j.report(edit, j.describeResult(edit), err), err)
}

// unchanged is for an error before anything was applied.
func (j *editJob) unchanged(err error) error {
	if j.Err() != nil {
		return errors.New("interrupted; nothing was changed")
	}
	return fmt.Errorf("nothing was changed: %w", err)
}

// editReport is what --json prints.
type editReport struct {
	*admin.Edit
	Changed int64 `json:"changed"`
	// NotRemembered are those of the ids on the command line that no partition had.
	NotRemembered [][]string `json:"notRemembered,omitempty"`
	// Notes are about how the ids were read.
	Notes []string `json:"notes,omitempty"`
	Error string   `json:"error,omitempty"`
}

func (j *editJob) report(edit *admin.Edit, lines []string, failure error) error {
	result := editReport{Edit: edit, Changed: changedBy(edit), Notes: j.notes, Error: errorText(failure)}
	if failure == nil {
		result.NotRemembered = j.missed(edit)
	}
	return report(j.Context, result, lines)
}

func changedBy(edit *admin.Edit) (changed int64) {
	for _, p := range edit.Partitions {
		changed += p.Changed
	}
	return changed
}

func (j *editJob) missed(edit *admin.Edit) (ids [][]string) {
	for i, id := range j.named {
		if edit.Missed(j.request.Watched[i]) {
			ids = append(ids, id)
		}
	}
	return ids
}

func logProgress(log *slog.Logger, partitions int) func(i int, done float64) {
	var mutex sync.Mutex
	parts, sum, logged := map[int]float64{}, 0.0, time.Now()
	return func(i int, done float64) {
		mutex.Lock()
		defer mutex.Unlock()
		sum, parts[i] = sum+done-parts[i], done
		if time.Since(logged) >= progressEvery {
			log.Info("changing the ids", "done", fmt.Sprintf("%.0f%%", 100*sum/float64(partitions)))
			logged = time.Now()
		}
	}
}
