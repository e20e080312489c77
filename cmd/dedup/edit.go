package main

import (
	"cmp"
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
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

// This file is what forget and remember share. edit_text.go has their words.

// progressEvery is the least time between two lines of progress.
const progressEvery = 2 * time.Second

func editFlags(own ...cli.Flag) []cli.Flag {
	return reportFlags(slices.Concat(idFileFlags(), own, []cli.Flag{yesFlag(), switchFlag("dry-run", "only show the plan")})...)
}

// editJob is what either command does to one pipeline, or to one of its targets.
type editJob struct {
	description
	request admin.EditRequest
	// named are the ids on the command line. first is the first id from any source, and notes are about how they were read.
	named [][]string
	first []string
	notes []string
}

// runEdit reads all ids before it connects, so a bad one changes nothing. read fills in a pipeline's request.
func runEdit(c *cli.Context, kind mark.EditKind, read func(*editJob, *idSource) error) error {
	s, err := readScope(c, needs{read: readStage, suits: admin.CheckEditable})
	if err != nil {
		return err
	}
	answers := c.App.Reader
	if c.String(idsFromFlag) == "-" && !c.Bool("yes") && !c.Bool("dry-run") {
		terminal, err := openTerminal()
		if err != nil {
			return usagef("standard input holds the ids, and there is no terminal to ask on; see the plan with --dry-run, then add --yes")
		}
		defer terminal.Close()
		answers = terminal
	}
	jobs, source := map[string]*editJob{}, &idSource{scope: s}
	defer source.close()
	for _, d := range s.pipelines {
		if err := d.complete.Judging.CheckPreload(); kind == mark.Remember && err != nil {
			return s.forRule(d, usagef("%w", err))
		}
		j := &editJob{description: d, request: admin.EditRequest{Kind: kind}}
		jobs[d.complete.Name] = j
		if err = read(j, source); j.request.IDs != nil {
			defer j.request.IDs.Close()
			if err = cmp.Or(err, j.request.IDs.Finish()); err != nil {
				err = unchanged(c, err)
			}
		}
		if err != nil {
			return s.forRule(d, err)
		}
	}
	return s.open(func() error { return editAll(s, jobs, answers) })
}

func (j *editJob) readFile(source *idSource) (err error) {
	if j.request.IDs, err = admin.NewIDList(&j.complete); err != nil {
		return err
	}
	const linesPerLog = 1_000_000
	read, events := 0, presetOf(j.flags) == "cloudevents"
	summary, err := source.read(j.description, func(id []string, digest store.Digest) error {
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

func editAll(s *scope, jobs map[string]*editJob, answers io.Reader) error {
	footprint.Keep(s.ctx(), s.pipelines[0].complete.MemoryBytes)
	edits := gather(s, pipeline.InputsAtOnce, func(t *target) (*editReport, error) {
		j := *jobs[t.complete.Name]
		j.description = t.description
		edit, err := j.plan(s)
		if err != nil {
			return nil, unchanged(s.Context, err)
		}
		return &editReport{Edit: edit, Notes: j.notes, NotRemembered: j.missed(edit), job: &j}, nil
	})
	for _, e := range edits {
		if e != nil {
			defer e.Close()
		}
	}
	plan := func(_ *target, e *editReport) []string { return paragraph(e.job.describePlan(e.Edit)) }
	if s.Bool("dry-run") || !s.anyLeft() {
		return present(s, edits, plan)
	}
	planTo := s.App.Writer
	if s.Bool("json") {
		planTo = s.App.ErrWriter
	}
	if err := printLines(planTo, describeAll(s, edits, plan)); err != nil {
		return err
	}
	if err := s.confirmRest(answers, "Go ahead?"); err != nil {
		return err
	}
	s.each(pipeline.InputsAtOnce, func(i int, t *target) error {
		e := edits[i]
		err := e.Apply(s.ctx(), logProgress(t.complete.Log, len(e.Partitions)))
		if err != nil && s.Err() != nil {
			err = errors.New("interrupted") // The context's own error would end the program with status 0.
		}
		if e.Changed, e.Error, e.NotRemembered = changedBy(e.Edit), errorText(err), nil; err == nil {
			e.NotRemembered = e.job.missed(e.Edit)
		}
		return err
	})
	return present(s, edits, func(_ *target, e *editReport) []string { return paragraph(e.job.describeResult(e.Edit)) })
}

func (j *editJob) plan(s *scope) (*admin.Edit, error) {
	if err := pipeline.CheckNaming(s.ctx(), j.complete); err != nil {
		return nil, err
	}
	edit, err := admin.PlanEdit(s.ctx(), j.complete, j.request)
	if err != nil {
		return nil, err
	}
	footprint.LimitHeap(edit.HeapBytes())
	// Counting doubles the work, so it is done only for someone who will read the plan first.
	if edit.Kind == mark.Forget && (!s.Bool("yes") || s.Bool("dry-run")) {
		if err := edit.Count(s.ctx()); err != nil {
			edit.Close()
			return nil, err
		}
	}
	return edit, nil
}

// unchanged is for an error before anything was applied.
func unchanged(c *cli.Context, err error) error {
	if c.Err() != nil {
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

	job *editJob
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
