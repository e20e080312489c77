package simulation

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// The faults that other code asks about.
const (
	callFails       = "call fails"
	lateEnd         = "late EndTxn"
	takeBackup      = "backup"
	outputRetention = "output retention"
	offsetLost      = "offset lost or reset"
	limitChange     = "size limit changes"
)

// recordLimit is the max.message.bytes of a topic that refuses large records.
const recordLimit = 1000

// fault happens about rate times in 1,000 steps, in the histories that have
// it. inject reports whether it could.
type fault struct {
	name   string
	rate   int
	inject func(*world) bool
}

var faults = []fault{
	{callFails, 8, nil},
	{lateEnd, 80, deliverHeld},
	{markerSkipped, 40, nil},
	{"aborted by hand", 15, abortByHand},
	{"crash", 4, onProcess((*world).crash)},
	{"clean stop", 3, onProcess(func(_ *world, p *process) { p.cancel(nil) })},
	{"partition lost", 2, onProcess(func(_ *world, p *process) { p.lose() })},
	{"rival", 2, (*world).startProcess},
	{"zombie", 3, onProcess(func(w *world, p *process) {
		p.pause(w.random.IntN(150))
		w.startProcess()
	})},
	{"rebalance", 5, rebalance},
	{"member paused", 5, pauseMember},
	{"long pause", 8, func(w *world) bool {
		w.pass(pick(w, 3*time.Second, 31*time.Second, 61*time.Second))
		return true
	}},
	{"disk lost", 3, loseDisk},
	{"disk damaged", 3, func(w *world) bool {
		pick(w, w.machines[:]...).disk.damaged = true
		return true
	}},
	{takeBackup, 15, backUp},
	{offsetLost, 4, resetOffset},
	{outputRetention, 3, trimOutput},
	{"input retention", 2, trimInput},
	{"stranger writes to the output", 3, func(w *world) bool {
		_, err := w.log.Append(outputTopic, 0, stream.Record{Value: []byte(stranger), TimestampMs: wallMs()})
		return err == nil
	}},
	{limitChange, 3, func(w *world) bool {
		return w.log.Configure(outputTopic, kafka.Config{"max.message.bytes": fmt.Sprint(pick(w, recordLimit, 1<<20))}) == nil
	}},
}

var allFaults = slices.Concat(faults, stateFaults, standbyFaults, standbyEvents, resolveFaults)

func faultNames(faults []fault) (names []string) {
	for _, f := range faults {
		if f.inject != nil {
			names = append(names, f.name)
		}
	}
	return names
}

// drawRates gives each history its own few faults: with all of them at once,
// some would always hide the effects of others.
func drawRates(w *world, faults []fault) map[string]int {
	rates := map[string]int{}
	for _, f := range faults {
		if scale := pick(w, 0, 0, 0, 1, 1, 3); scale > 0 {
			rates[f.name] = f.rate * scale
		}
	}
	return rates
}

func (w *world) injectFaults() {
	draw := w.random.IntN(1000)
	for _, f := range allFaults {
		if draw -= w.rates[f.name]; draw < 0 {
			if f.inject != nil && f.inject(w) {
				w.notes.reach(f.name)
				w.quiesce()
			}
			return
		}
	}
}

func (w *world) verdict() verdict {
	if w.healed || w.random.IntN(1000) >= w.rates[callFails] {
		return succeed
	}
	return pick(w, failBefore, failAfter)
}

func onProcess(inject func(*world, *process)) func(*world) bool {
	return func(w *world) bool {
		if len(w.processes) == 0 {
			return false
		}
		inject(w, pick(w, w.processes...))
		return true
	}
}

func loseDisk(w *world) bool {
	m := pick(w, w.machines[0], pick(w, w.machines[:]...))
	if m.process != nil {
		w.crash(m.process)
	}
	if m.standby != nil {
		w.killStandby(m.standby)
	}
	m.disk = newDisk()
	return true
}

// heldEnd is a request on its way. shared is nil if it is of a partition's own producer.
type heldEnd struct {
	memlog.EndTxn
	shared  *sharedProducer
	commits bool
}

func (e heldEnd) arrive() bool { return !e.breaksGuarantee() && e.Arrive() }

func (w *world) hold(request heldEnd) {
	if w.rates[lateEnd] > 0 && !w.healed && w.oneIn(2) {
		w.held = append(w.held[max(len(w.held)-2, 0):], request)
	}
}

// deliverHeld keeps a request on its way for as long as it would do nothing.
func deliverHeld(w *world) bool {
	i := slices.IndexFunc(w.held, heldEnd.arrive)
	if i < 0 {
		return false
	}
	if w.held[i].shared != nil {
		w.notes.reach("late EndTxn of a shared producer")
	}
	w.held = slices.Delete(w.held, i, i+1)
	if w.state != nil {
		w.state.torn = true
	}
	h := w.history
	outputs, sides, commits := len(h.records[outputTopic]), h.sideRecords(), len(h.marks)
	if h.observe(); len(h.marks) == commits && len(h.records[outputTopic]) > outputs {
		w.notes.reach("late commit tore the output")
	}
	if len(h.marks) == commits && h.sideRecords() > sides {
		h.sideTorn = true
		w.notes.reach("late commit tore a side topic")
	}
	return true
}

// resetOffset does nothing while the output has no record: with no mark and
// perhaps no store either, a pipeline cannot be told from a new one. Nor does it
// while only the mark says what a skipped marker has left unread.
func resetOffset(w *world) bool {
	h := w.history
	known := h.lastOutputOffset() >= w.bounds(outputTopic).Start
	if w.state != nil {
		known = w.state.knownWithoutMark(known)
	}
	if h.skipped || !known {
		return false
	}
	if w.mayShare() && !w.group.empty() {
		return false
	}
	w.orphanProducers()
	if w.state != nil {
		w.state.noteMarkLost()
	}
	offset := pick(w, -1, w.random.Int64N(h.lastMark().Input+1))
	if w.oneIn(10) {
		offset = w.bounds(inputTopic).End
	}
	w.notes.trace("the group's offset becomes %d", offset)
	w.log.SetOffset(pipelineName, inputTopic, 0, mark.Commit{Offset: offset})
	h.markLost, h.markGone, h.resetTo = true, true, max(h.resetTo, offset)
	return true
}

func trimOutput(w *world) bool {
	h, end := w.history, w.bounds(outputTopic).End
	if h.lastMark() == nil || h.skipped {
		return false
	}
	if !h.hasMark() {
		end = max(h.lastOutputOffset(), 0)
	}
	// Retention leaves open transactions alone, and the history must see their records.
	start := min(pick(w, end, w.random.Int64N(end+1), w.random.Int64N(end+1)), h.next[outputTopic])
	h.tailDeleted = h.tailDeleted || start > h.lastMark().NextOutput() || h.lastMark().Holding.On && start > h.lastMark().Holding.Base.Output
	return w.trim(outputTopic, start)
}

func trimInput(w *world) bool {
	h := w.history
	if h.origin() == nil {
		return false
	}
	start := w.random.Int64N(h.lastMark().Input + 1)
	if w.oneIn(10) {
		start = w.bounds(inputTopic).End
	}
	h.unreadDeleted = h.unreadDeleted || start > h.lastMark().Oldest()
	return w.trim(inputTopic, start)
}

func (w *world) trim(topic string, start int64) bool {
	if start <= w.history.starts[topic] {
		return false
	}
	w.notes.trace("topic %s now starts at %d", topic, start)
	w.history.starts[topic] = start
	return w.log.DeleteBefore(topic, 0, start) == nil
}

// recreateInput refills the input beyond the running task's position.
func recreateInput(w *world) {
	// Else the task is about to read its last commit back, and would notice that first.
	for range w.random.IntN(8) {
		w.step()
	}
	if w.history.lastOutputOffset() < w.bounds(outputTopic).Start {
		return
	}
	records := make([]stream.Record, w.bounds(inputTopic).End+5)
	for i := range records {
		records[i] = stream.Record{Key: fmt.Append(nil, "new-", i), TimestampMs: wallMs()}
	}
	delete(w.history.readers, inputTopic)
	w.log.DeleteTopic(inputTopic)
	w.log.CreateTopic(inputTopic, 1, nil)
	_, err := w.log.Append(inputTopic, 0, records...)
	if w.fail(err); w.oneIn(2) {
		loseDisk(w)
	}
	w.requireStop(time.Millisecond, offsets.InputRecreated, offsets.SourceChanged)
}

// truncateOutput takes the last record away while no process runs.
func truncateOutput(w *world) {
	last := w.history.lastOutputOffset()
	if last < w.bounds(outputTopic).Start {
		return
	}
	w.crash(w.processes[0])
	delete(w.history.readers, outputTopic)
	w.fail(w.log.Truncate(outputTopic, 0, last))
	w.requireStop(time.Millisecond, offsets.OutputTruncated)
}

func (w *world) requireStop(wait time.Duration, causes ...offsets.Cause) {
	w.notes.trace("the pipeline must now stop with one of %v", causes)
	w.history.due = causes
	if w.settle(wait) {
		w.fail(errors.New("the pipeline went on after a topic was recreated, truncated or compacted"))
	}
}
