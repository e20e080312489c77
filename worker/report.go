package worker

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/task"
)

const (
	summaryEvery   = time.Minute
	warnAgainAfter = time.Hour
)

// reporter logs what a stage has done, and warns of what is wrong with its inputs.
type reporter struct {
	group  *pipeline.Group
	config *pipeline.Config
	// summed is the total at the last summary, which was logged at summedAt.
	summed   stage.Counts
	summedAt time.Time

	mutex   sync.Mutex
	watches map[*pipeline.Feed]*inputWatch
}

// inputWatch warns of what is wrong with one input.
type inputWatch struct {
	config *pipeline.Config
	// checked is the total at the last check for warnings.
	checked stage.Counts
	// warned is when each subject was last warned of.
	warned map[string]time.Time
	bad    badRecords
	// wrongTime is the first record with a wrong timestamp since the last check.
	wrongTime atomic.Pointer[check.WrongTime]
	// scattered is how many ids had been seen on several partitions at the last warning.
	scattered int64
}

// startReports must be called before the group starts a task. stop logs the totals.
func startReports(g *pipeline.Group) (stop func()) {
	r := &reporter{group: g, config: &g.Session.Config, summedAt: time.Now(), watches: map[*pipeline.Feed]*inputWatch{}}
	// A router's timestamps do not matter: the window runs on the time of routing.
	if !r.config.Routes {
		g.WrapCluster = func(f *pipeline.Feed, inner kafka.Cluster) kafka.Cluster {
			return watchedCluster{inner, &r.watchOf(f).wrongTime}
		}
	}
	stopTicking := every(func() time.Duration { return g.Every(500 * time.Millisecond) }, func() {
		r.warn()
		if time.Since(r.summedAt) >= summaryEvery {
			r.summed, r.summedAt = r.summarize("summary", r.summed), time.Now()
			r.forgetRemoved()
		}
	})
	return func() {
		stopTicking()
		r.warn()
		r.summarize("finished", stage.Counts{})
	}
}

func (r *reporter) watchOf(f *pipeline.Feed) *inputWatch {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.watches[f] == nil {
		r.watches[f] = &inputWatch{config: &f.Session.Config, warned: map[string]time.Time{}}
	}
	return r.watches[f]
}

func (r *reporter) forgetRemoved() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	kept := map[*pipeline.Feed]*inputWatch{}
	for _, f := range r.group.Feeds() {
		kept[f] = r.watches[f]
	}
	r.watches = kept
}

// summarize logs what was done since the total was before, and returns the total.
func (r *reporter) summarize(message string, before stage.Counts) stage.Counts {
	snapshot, states := snapshotOf(r.group), map[task.State]int{}
	var held int64
	for _, partition := range snapshot.Partitions {
		held += partition.Held
		states[partition.State]++
	}
	log, total, lagAttr := r.config.Log, snapshot.Total, slog.Bool("lag_unknown", true)
	if r.config.Holds() {
		log = log.With("held", held, "late", total.Late-before.Late, "incomplete", total.Incomplete-before.Incomplete)
	}
	if j := &r.config.Judging; !r.config.Holds() && (j.Time != nil || total.Late > 0) {
		log = log.With("late", total.Late-before.Late)
	}
	if r.config.Changelog {
		log = log.With("doubts", check.Doubts(total)-check.Doubts(before))
	}
	if r.config.Standby {
		var behind int64
		for _, standby := range snapshot.Standbys {
			behind += max(standby.Behind, 0)
		}
		log = log.With("standbys", len(snapshot.Standbys), "standbys_behind", behind)
	}
	if lag, known := snapshot.Lag(); known {
		lagAttr = slog.Int64("lag", lag)
	}
	log.Info(message, "in", total.In-before.In, "out", total.Out-before.Out,
		"duplicates", total.Duplicates-before.Duplicates, "bad", total.Bad-before.Bad, "dead_letters", total.DeadLetters-before.DeadLetters,
		lagAttr, "partitions", len(snapshot.Partitions), "recovering", states[task.Recovering], "stopped", states[task.Stopped])
	return total
}

func (r *reporter) warn() {
	for _, f := range r.group.Feeds() {
		_, total := f.Statuses()
		r.watchOf(f).warn(total)
	}
}

func (w *inputWatch) warn(total stage.Counts) {
	w.bad.tick(w.config.Log, &w.config.Spec, total, time.Now())
	w.warnOfScatteredIDs()
	var report check.Report
	report.CheckChangeStream(&w.config.Spec, stage.Counts{
		In: total.In - w.checked.In, Tombstones: total.Tombstones - w.checked.Tombstones, Stale: total.Stale - w.checked.Stale,
	})
	w.warnOfJudging(total)
	w.checked = total
	if wrong := w.wrongTime.Swap(nil); wrong != nil && w.config.Judging.Time == nil {
		report.CheckTimeUnit("records", wrong)
	}
	report.Findings = slices.DeleteFunc(report.Findings, func(f check.Finding) bool { return !w.mayWarn(f.Subject) })
	report.Log(w.config.Log)
}

// mayWarn reports whether a warning on the subject is due, and if so counts it as given.
func (w *inputWatch) mayWarn(subject string) bool {
	if time.Since(w.warned[subject]) < warnAgainAfter {
		return false
	}
	w.warned[subject] = time.Now()
	return true
}

func (w *inputWatch) warnOfScatteredIDs() {
	if w.config.IDSample == nil {
		return // A router has none.
	}
	found, example := w.config.IDSample.Found()
	if found == w.scattered || !w.mayWarn("partitioning") {
		return
	}
	w.scattered = found
	fix, about := "key the input by the id, or turn repartitioning on", setting.Attr(setting.Repartition)
	if w.config.Changelog {
		fix, about = "have the producer keep each key on one partition", slog.Attr{}
	}
	w.config.Log.Warn("the same id was seen on more than one partition, and each lets it pass; "+fix,
		"first", fmt.Sprintf("%s/%d/%d", w.config.Input, example[0].Partition, example[0].Offset),
		"again", fmt.Sprintf("%s/%d/%d", w.config.Input, example[1].Partition, example[1].Offset), about)
}
