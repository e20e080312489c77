package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/recovery/decide"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/testkit/judgetest"
	"example.com/kafka-dedup/offsets"
)

const resolve = "resolve"

var resolveFaults = []fault{{resolve, 0, func(w *world) bool { return w.workload.(*judgingWorkload).resolve() }}}

// resolution is what an operator has accepted with a commit.
type resolution struct {
	way judgetest.Way
	// unrenewed says that renewals were given up.
	unrenewed bool
	// read is how far each topic was committed by then.
	read map[string]int64
}

// resolve is an operator who kills every process, may choose another way of judging, and runs
// `dedup resolve`. Only that change and lost renewals are accepted. Disks and backups stay.
func (j *judgingWorkload) resolve() bool {
	h := j.history
	if h.origin() == nil {
		return false
	}
	for len(j.processes) > 0 {
		j.crash(j.processes[0])
	}
	for _, s := range j.standbys() {
		j.killStandby(s)
	}
	way := j.way
	if j.rates[resolve] > 0 && (!h.halted || j.oneIn(3)) {
		way = j.drawWay()
	}
	healed := j.healed
	j.healed = true // No marker is skipped meanwhile.
	accepted, err := j.accept(way)
	j.healed = healed
	j.notes.trace("an operator resolves with %v: %+v, %v", way, accepted, err)
	if h.observe(); accepted == nil {
		return false
	}
	j.way, j.resolutions[h.lastMark()], h.halted = way, *accepted, false
	return true
}

// accept returns nil if it has committed nothing.
func (j *judgingWorkload) accept(way judgetest.Way) (*resolution, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	definition := stage.Unseal(dedup.New(j.source.Rule(way), j.used[len(j.used)-1]))
	state := &recovery.Partition{
		Cluster: j.log.Client(pipelineName, inputTopic), Disk: pick(j.world, j.machines[:]...).disk.dir.Clone(),
		Spec:  &stage.Spec{Name: pipelineName, Input: inputTopic, Output: outputTopic, Start: j.begin, Definition: definition},
		Share: store.NewMemory(0, 0).Share(), WallMs: wallMs, Log: slog.New(slog.DiscardHandler),
	}
	if j.state != nil {
		state.StateTopics = memlog.StateTopics{Log: j.log}
	}
	defer state.Close()
	producer, err := state.Acquire(ctx, context.Context.Err)
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	j.history.observe()
	facts, err := state.Facts(ctx)
	if err != nil {
		return nil, err
	}
	remedy, err := recovery.Settle(ctx, facts, state.Answer, decide.Resolve)
	if err != nil {
		return nil, err
	}
	has := func(cause offsets.Cause) bool {
		return slices.ContainsFunc(remedy.Losses, func(loss decide.Loss) bool { return loss.Cause == cause })
	}
	if has(offsets.RuleChanged) != (way != j.way) {
		j.fail(fmt.Errorf("going from %v to %v gives the stops %+v", j.way, way, remedy.Losses))
	}
	if len(remedy.Losses) == 0 || slices.ContainsFunc(remedy.Losses, func(loss decide.Loss) bool {
		return loss.Cause != offsets.RuleChanged && (loss.Cause != offsets.StateLost || !way.Renew || len(j.state.pieces) > 0)
	}) {
		return nil, nil
	}
	j.fail(state.Commit(ctx, producer, remedy.Commit))
	return &resolution{way, has(offsets.StateLost), maps.Clone(j.history.next)}, nil
}

// probe takes all that has the renewals from some histories that have settled. The pipeline must go on
// exactly from the input, or stop and go on once that is resolved. It reports false if it stays stopped.
func (j *judgingWorkload) probe() bool {
	if !j.way.Renew || !j.oneIn(3) {
		return true
	}
	j.crash(j.processes[0])
	j.log.DeleteTopic(j.state.name())
	j.state.harmed, j.backups = true, nil
	for _, m := range j.machines {
		m.disk = newDisk()
	}
	if j.feed(20); j.settle(0) {
		j.notes.reach("went on without the state topic")
		return true
	}
	return j.failure == nil && j.resolve() && j.settle(time.Minute)
}
