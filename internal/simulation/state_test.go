package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/offsets"
)

// A feature turns stateTopicName on. Only an operator names otherStateTopic.
const stateTopicName, otherStateTopic = pipelineName + "-state", "ids"

var stateReaches = []string{
	"rebuilt from state", "state topic trimmed", "base moved by the clock", "rewrite finished", "rewrite in pieces", "tail logged",
	"moved to another topic", "the state topic is no longer used, since the output has every id",
	"mark lost with the output", "went on from the state topic alone", "compaction removed records",
	stopped(offsets.StateUnusable),
}

// rareStateReaches need many histories.
var rareStateReaches = []string{
	"damage noted", "the state topic has lost its last entries or was deleted, so the ids are written to it again",
}

// stateTopic is the part of a world in which the pipeline may have one.
type stateTopic struct {
	*world
	// namedOf3 is how many of three processes name it.
	namedOf3 int
	// names are those that they choose from.
	names []string
	// compacts and expires say that the output may be compacted, or keep records for less
	// than any window. lossy says that it is set up so at present.
	compacts, expires, lossy bool
	everCompacted            bool
	tombstoneMs              int64

	// harmed says that someone has taken records from the topic, and shared that
	// another producer has written to it.
	harmed, shared bool
	// holed says that the records may be missing from its middle, where only a rebuild notices.
	holed bool
	// torn says that output may have been committed without its mark, since the last entry.
	torn bool
	// proving says that nothing excuses a stop any more.
	proving bool
	edits
}

// withState gives a workload's histories a state topic, and the faults that go with it.
func withState(newWorkload func(*world) workload) func(*world) workload {
	return func(w *world) workload {
		s := &stateTopic{world: w, namedOf3: pick(w, 0, 1, 2, 3, 3), tombstoneMs: pick[int64](w, 100, 20_000, hourMs)}
		if s.names = []string{stateTopicName}; w.oneIn(5) {
			s.names = append(s.names, otherStateTopic)
		}
		kind := w.random.IntN(4)
		s.compacts, s.expires, s.lossy = kind < 2, kind == 2, !w.oneIn(4)
		maps.Copy(w.rates, drawRates(w, stateFaults))
		if w.oneIn(2) { // Any harm excuses some stops, so half of the histories have none.
			for _, f := range harms {
				delete(w.rates, f.name)
			}
		}
		if s.expires {
			w.rates[outputRetention] = 20
		}
		w.state = s
		made := newWorkload(w)
		w.notes.trace("named by %d of 3, compacts: %v, expires: %v, at first: %v, faults: %v", s.namedOf3, s.compacts, s.expires, s.lossy, w.rates)
		return made
	}
}

func (s *stateTopic) outputConfig() kafka.Config {
	config := kafka.Config{"cleanup.policy": "delete", "retention.ms": "-1", "delete.retention.ms": fmt.Sprint(s.tombstoneMs)}
	if s.lossy && s.compacts {
		config["cleanup.policy"], s.everCompacted = "compact", true
	} else if s.lossy && s.expires {
		config["retention.ms"] = "100"
	}
	return config
}

func (s *stateTopic) equip(p *process, state *recovery.Partition, options *task.Options) {
	s.equipPartition(p, state)
	options.RewriteBytes, options.RewriteIDs = pick[int64](s.world, 0, 4000, 20_000), pick(s.world, 0, 1)
}

func (s *stateTopic) equipPartition(p *process, state *recovery.Partition) {
	if s.random.IntN(3) < s.namedOf3 {
		state.Spec.StateTopic = pick(s.world, s.names...)
	}
	state.StateTopics = stateAdmin{p}
	s.notes.trace("  with the state topic %q", state.Spec.StateTopic)
}

// name is that of the topic in use, or else the default.
func (s *stateTopic) name() string {
	if m := s.history.lastMark(); m != nil && m.State.On() {
		return m.State.Topic
	}
	return stateTopicName
}

// mayLackIDs reports whether ids may have been in no topic that a recovery looks at. A move
// gives the old topic up before the new one is full.
func (s *stateTopic) mayLackIDs() bool { return s.harmed || len(s.names) > 1 }

// stateAdmin is a process's recovery.StateTopics.
type stateAdmin struct{ *process }

func (a stateAdmin) Ensure(ctx context.Context, topic string) error {
	return a.do(ctx, "Ensure", func() error {
		a.world.log.CreateTopic(topic, 1, nil)
		return nil
	})
}

func (a stateAdmin) Trim(ctx context.Context, topic string, partition int32, below int64) error {
	return a.do(ctx, "Trim", func() error {
		if bounds, err := a.world.log.Bounds(topic, partition); err != nil || below > bounds.End {
			return errInjected // Kafka refuses that too.
		}
		a.world.notes.reach("state topic trimmed")
		return a.world.log.DeleteBefore(topic, partition, below)
	})
}

// noteCommit takes the history's last mark.
func (s *stateTopic) noteCommit(commit mark.Commit, m *mark.Mark) {
	s.noteEdit(commit, m)
	marks := s.history.marks
	if len(marks) < 2 {
		return
	}
	before, now := &marks[len(marks)-2].State, &m.State
	s.torn = s.torn && now.Last == before.Last
	for what, happened := range map[string]bool{
		"base moved by the clock": now.Chain == before.Chain && before.Rewrite == nil && slices.Contains(before.Steps, now.Base),
		"rewrite finished":        before.Whole && now.Whole && now.Base.End > before.Base.End && !slices.Contains(before.Steps, now.Base),
		"rewrite in pieces":       now.Rewrite != nil && now.Rewrite.Cursor > 0,
		"tail logged":             before.Behind != nil && now.Behind == nil && now.Last != before.Last,
		"moved to another topic":  before.On() && now.On() && before.Topic != now.Topic,
		"damage noted":            now.Damaged > before.Damaged,
	} {
		if happened {
			s.notes.count(what)
		}
	}
}

// suffices reports whether recovery should need nothing but the last mark and the state
// topic. No crash changes that, nor does a lost disk.
func (s *stateTopic) suffices() bool {
	h := s.history
	m := h.lastMark()
	if m == nil || !m.State.Whole || m.State.Behind != nil || s.harmed || s.torn {
		return false
	}
	if m.State.Guard != "" {
		return true
	}
	return (!s.lossy || !s.compacts) && h.lastOutputOffset() < m.Output && h.starts[outputTopic] <= m.Output
}

// watch comes before each step.
func (s *stateTopic) watch() {
	if s.torn = s.torn || s.history.markGone || s.history.skipped; !s.suffices() {
		for _, p := range s.processes {
			p.exposed = true
		}
	}
}

// excuses gets what would be said of a stop without a state topic.
func (s *stateTopic) excuses(p *process, otherwise bool) bool {
	switch cause := p.stop.Cause; {
	case slices.Contains(s.history.due, cause):
		return true
	case cause == offsets.StateUnusable, cause == offsets.OutputCompacted:
		return s.shared && (!s.proving || len(s.names) > 1)
	case s.proving:
		return false
	case cause == offsets.StateLost:
		return s.mayLackIDs() && len(s.pieces) > 0 || p.exposed && otherwise
	case cause == offsets.OutputDeleted:
		unknownEnd := s.everCompacted && strings.HasPrefix(p.stop.Detail, "compaction may have removed")
		// The input does not show what an edit has changed.
		return p.exposed && (otherwise || unknownEnd || s.history.outputLost() && len(s.pieces) > 0)
	case cause == offsets.LearnedLost:
		return p.exposed && otherwise
	}
	return otherwise
}

// knownWithoutMark reports whether the partition can be told from a new one if its mark is lost.
func (s *stateTopic) knownWithoutMark(byOutput bool) bool {
	h := s.history
	if h.origin() == nil {
		return false
	}
	if !s.harmed && s.sealedOnce() && !slices.ContainsFunc(s.names, s.lacksMark) {
		if !byOutput {
			s.notes.count("mark lost with the output")
		}
		return true
	}
	return byOutput && !s.everCompacted
}

// lacksMark reports whether a process that names a topic may find nothing in it.
func (s *stateTopic) lacksMark(name string) bool {
	kept, _ := s.log.Bounds(name, 0) // One that is missing has nothing.
	return !slices.ContainsFunc(s.history.marks, func(m *mark.Mark) bool {
		return !m.Unstarted && m.State.Topic == name && m.State.Last.Number > 1 && m.State.End > kept.Start
	})
}

// sealedOnce reports whether the topic has a mark of the present chain and its guard.
func (s *stateTopic) sealedOnce() bool {
	marks := s.history.marks
	last := marks[len(marks)-1].State
	return last.Guard != "" && slices.ContainsFunc(marks, func(m *mark.Mark) bool {
		return !m.Unstarted && m.State.Chain == last.Chain && m.State.Guard == last.Guard && m.State.Last.Number < last.Last.Number
	})
}

// loseAllElse ends a history that has settled. The task must by then have mended and
// trimmed its topic, which must be enough to go on from.
func (s *stateTopic) loseAllElse() bool {
	h := s.history
	for range 2 {
		if !s.settle(time.Minute) {
			return false
		}
	}
	for began := time.Now(); time.Since(began) < 3*time.Second || !s.isTidy(); s.step() {
		if time.Since(began) > time.Minute {
			s.fail(fmt.Errorf("the state topic is not whole and trimmed: %v", h.lastMark()))
		}
		if len(s.processes) == 0 || s.failure != nil {
			return false
		}
	}
	m := h.lastMark()
	if !m.State.On() {
		if s.namedOf3 == 3 || s.lossy && s.compacts {
			s.fail(fmt.Errorf("the state topic is off: %v", m))
		}
		return true
	}
	s.crash(s.processes[0])
	for _, machine := range s.machines {
		machine.disk = newDisk()
	}
	s.backups, s.proving = nil, !s.holed
	s.trim(inputTopic, m.Input)
	s.trim(outputTopic, m.Output)
	if s.proving && !s.mayShare() && len(s.names) == 1 && s.oneIn(2) {
		s.log.SetOffset(pipelineName, inputTopic, 0, mark.Commit{Offset: -1})
		h.markLost, h.markGone = true, true
	}
	if s.feed(20); !s.settle(0) {
		return false
	}
	s.notes.reach("went on from the state topic alone")
	if s.oneIn(6) {
		pick(s.world, recreateInput, truncateOutput)(s.world)
	}
	return true
}

func (s *stateTopic) isTidy() bool {
	state := s.history.lastMark().State
	kept, _ := s.log.Bounds(s.name(), 0) // One that is missing has nothing.
	return !state.On() || state.Whole && kept.Start == state.Base.End && kept.End >= state.End
}
