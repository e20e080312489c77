package simulation

import (
	"strings"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/testkit/judgetest"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

var judgingReaches = []string{
	"judged exactly", "judged loosely", "finished", "way changed", "window changed", "duplicate of a learned id",
	"rebuilt from output", "rebuilt from input", "rebuilt from backup", "late commit tore the output", "late commit tore a side topic",
	"duplicate observed", "duplicate reported", "duplicate dropped", "late observed", "late reported", "late dropped",
	"late dead-lettered", "late passed", "bad dead-lettered", "bad passed", "latest time noted",
	"duplicate by first", "duplicate by changed", "duplicate by newer", "duplicate by first+time", "duplicate by changed+time", "duplicate by newer+time",
	"id in " + judgetest.InKey, "id in " + judgetest.InValue, "id in " + judgetest.ByExpression,
}

var renewalReaches = []string{
	"rebuilt from state", "rewrite finished", "tail logged", "went on from the state topic alone", "compaction removed records",
	"edit finished", "way changed", "renewals given up", "went on without the state topic", stopped(offsets.StateLost),
	"duplicate by first+renew", "duplicate by changed+renew", "duplicate by newer+renew",
	"duplicate by first+renew+time", "duplicate by changed+renew+time", "duplicate by newer+renew+time",
}

// judgingWorkload is dedupWorkload with the other ways to judge.
type judgingWorkload struct {
	*dedupWorkload
	source *judgetest.Source
	// first is the way in which the history began, and way the present one.
	first, way judgetest.Way
	// lagMs is how far the time in the field is behind the timestamps.
	lagMs int64
	// changesPolicies says that what becomes of late and of bad records may differ from process to process.
	changesPolicies bool
	// renews says that some way may, and expires that no window is for ever.
	renews, expires bool
	resolutions     map[*mark.Mark]resolution
	// noReplay is a stop that has said that the input cannot be judged again, or nil.
	noReplay *offsets.Stop
}

func newJudgingWorkload(w *world) workload {
	j := &judgingWorkload{
		dedupWorkload: newDedupWorkload(w).(*dedupWorkload), source: judgetest.NewSource(w.random),
		lagMs: pick[int64](w, 0, 0, 5000), resolutions: map[*mark.Mark]resolution{},
	}
	j.ids, j.changesPolicies = pick(w, 2, 4, 12), j.changes.routes && w.oneIn(2)
	j.renews, j.expires = w.state != nil, true
	j.way = j.drawWay()
	if j.first = j.way; w.oneIn(3) && !j.begin.Learn {
		// Only the mark says from where on a way holds.
		w.rates[resolve] = pick(w, 3, 10)
		delete(w.rates, offsetLost)
	} else {
		j.renews, j.expires = j.way.Renew, j.way.Renew || j.way.Time || !w.oneIn(3)
	}
	if w.rates[lateEnd] > 0 && w.rates[outputRetention] > 0 {
		delete(w.rates, "state topic truncated") // These three can leave no trace of a batch, as docs/guarantee.md says.
	}
	if j.renews {
		j.soon = 0 // No header shows the wall clock at which a duplicate was judged.
	}
	w.notes.count("id in " + j.source.ID)
	w.notes.trace("%v by %s, in headers: %v, faults: %v", j.way, j.source.ID, j.source.InHeaders, w.rates)
	return j
}

func (j *judgingWorkload) drawWay() judgetest.Way {
	way := judgetest.DrawWay(j.random)
	way.Renew = way.Renew && j.renews
	return way
}

func (j *judgingWorkload) record() stream.Record {
	id, padding, atMs := idName(j.random.IntN(j.ids)), 0, j.timestampMs()
	if j.sometimes(j.noID) {
		id = ""
	}
	if j.sometimes(j.large) {
		padding = recordLimit
	}
	if atMs >= 0 {
		atMs -= j.lagMs
	}
	return j.source.Record(id, j.timestampMs(), atMs, padding)
}

func (j *judgingWorkload) settings(final bool) stream.Stage {
	options := j.drawOptions()
	if options.OnLate = dedup.Pass; j.expires {
		if options.OnLate = pick(j.world, dedup.Pass, dedup.Pass, dedup.Drop, dedup.DeadLetter); options.Window == dedup.Forever {
			options.Window = time.Second
		}
	}
	if len(j.used) > 0 {
		options = j.keepUnchanging(options, j.used[len(j.used)-1])
	}
	if final && options.OnBadRecord == dedup.Stop {
		options.OnBadRecord = dedup.DeadLetter
	}
	if final || options.OnBadRecord == dedup.DeadLetter || options.OnLate == dedup.DeadLetter {
		options.DeadLetterTopic = deadLetterTopic
	}
	j.notes.trace("  with %v and %+v", j.way, options)
	j.used = append(j.used, options)
	return dedup.New(j.source.Rule(j.way), options)
}

func (j *judgingWorkload) keepUnchanging(options, last dedup.Options) dedup.Options {
	if !j.changes.window {
		options.Window = last.Window
	}
	if !j.changes.routes {
		last.Window = options.Window
		return last
	}
	if !j.changesPolicies {
		if options.OnLate = last.OnLate; (options.OnBadRecord == dedup.Pass) != (last.OnBadRecord == dedup.Pass) {
			options.OnBadRecord = last.OnBadRecord
		}
	}
	return options
}

func (j *judgingWorkload) idRule() dedup.Rule { return dedup.Fields(j.source.ID) }

// editKinds leaves out a list of ids where values are needed.
func (j *judgingWorkload) editKinds() []mark.EditKind {
	if j.way.Changed || j.way.Newer {
		return []mark.EditKind{mark.Forget}
	}
	return j.dedupWorkload.editKinds()
}

func (j *judgingWorkload) excuses(stop *offsets.Stop) bool {
	switch h := j.history; stop.Cause {
	case offsets.BadRecord:
		return j.ever(func(o dedup.Options) bool { return o.OnBadRecord == dedup.Stop })
	case offsets.OutputDeleted:
		return j.dedupWorkload.excuses(stop) || h.outputLost() && j.excusesNoReplay(stop)
	case offsets.StateLost:
		return j.way.Renew && (h.starts[inputTopic] > 0 || len(j.state.pieces) > 0 || j.excusesNoReplay(stop))
	}
	return j.dedupWorkload.excuses(stop)
}

// excusesNoReplay leaves it to the model to find a record whose fate the input does not show.
func (j *judgingWorkload) excusesNoReplay(stop *offsets.Stop) bool {
	if !strings.Contains(stop.Detail, "the input does not show") {
		return false
	}
	j.noReplay = stop
	return true
}
