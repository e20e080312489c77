package runner

import (
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/task"
)

const (
	summaryEvery   = time.Minute
	warnAgainAfter = time.Hour
)

// reporter logs what a process has done, and warns of what is wrong with its input.
type reporter struct {
	process *Process
	// summed is the total at the last summary, which was written at since.
	summed  stage.Counts
	since   time.Time
	bad     badShare
	scatter scatterWarning
	// warned is when each subject was last warned of, and signs the total at the last tick.
	warned map[string]time.Time
	signs  stage.Counts
}

func newReporter(process *Process) *reporter {
	return &reporter{process: process, since: time.Now(), warned: map[string]time.Time{}}
}

func (r *reporter) tick() {
	statuses, total := r.process.fleet.statuses()
	r.warn(total)
	if time.Since(r.since) < summaryEvery {
		return
	}
	r.log("summary", statuses, total, r.summed)
	r.summed, r.since = total, time.Now()
}

func (r *reporter) finish() {
	statuses, total := r.process.fleet.statuses()
	r.warn(total)
	r.log("finished", statuses, total, stage.Counts{})
}

func (r *reporter) warn(total stage.Counts) {
	p := r.process
	r.bad.tick(p.Log, &p.Spec, total, time.Now())
	r.scatter.tick(p)
	var report check.Report
	report.CheckChangeStream(&p.Spec, stage.Counts{
		In: total.In - r.signs.In, Tombstones: total.Tombstones - r.signs.Tombstones, Stale: total.Stale - r.signs.Stale,
	})
	r.signs = total
	// A router's timestamps do not matter: the window runs on the time of routing.
	if wrong := p.fleet.times.take(); wrong != nil && !p.Routes {
		report.CheckTimeUnit("records", wrong)
	}
	report.Findings = slices.DeleteFunc(report.Findings, func(f check.Finding) bool { return time.Since(r.warned[f.Subject]) < warnAgainAfter })
	for _, finding := range report.Findings {
		r.warned[finding.Subject] = time.Now()
	}
	report.Log(p.Log)
}

func (r *reporter) log(message string, statuses []task.Status, total, before stage.Counts) {
	var held int64
	states := map[task.State]int{}
	for _, status := range statuses {
		held += status.Held
		states[status.State]++
	}
	log := r.process.Log
	if r.process.Holds() {
		log = log.With("held", held, "late", total.Late-before.Late, "incomplete", total.Incomplete-before.Incomplete)
	}
	if r.process.Changelog {
		log = log.With("doubts", check.Doubts(total)-check.Doubts(before))
	}
	log.Info(message, "in", total.In-before.In, "out", total.Out-before.Out,
		"duplicates", total.Duplicates-before.Duplicates, "bad", total.Bad-before.Bad, "dead_letters", total.DeadLetters-before.DeadLetters,
		r.process.lagAttr(), "partitions", len(statuses), "recovering", states[task.Recovering], "stopped", states[task.Stopped])
}

// scatterWarning is what was last said of ids on several partitions.
type scatterWarning struct {
	found int64
	at    time.Time
}

func (w *scatterWarning) tick(p *Process) {
	if p.IDSample == nil {
		return // The router of --repartition has none.
	}
	found, example := p.IDSample.Found()
	if found == w.found || !w.at.IsZero() && time.Since(w.at) < warnAgainAfter {
		return
	}
	w.found, w.at = found, time.Now()
	advice := "key the input by the id, or use --repartition"
	if p.Changelog {
		advice = "have the producer keep each key on one partition"
	}
	p.Log.Warn("the same id was seen on more than one partition, and each lets it pass; "+advice,
		"first", fmt.Sprintf("%s/%d/%d", p.Input, example[0].Partition, example[0].Offset),
		"again", fmt.Sprintf("%s/%d/%d", p.Input, example[1].Partition, example[1].Offset))
}
