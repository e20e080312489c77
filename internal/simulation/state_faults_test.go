package simulation

import (
	"slices"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/statelog"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

var stateFaults = slices.Concat(harms, []fault{
	{"output cleaned", 20, onState((*stateTopic).cleanOutput)},
	{"output settings change", 3, onState((*stateTopic).toggleOutput)},
	{"stranger overwrites a key", 3, onState((*stateTopic).overwriteKey)},
	{"stranger writes to the state topic", 1, onState(func(s *stateTopic) bool {
		_, err := s.log.Append(s.name(), 0, stream.Record{Key: []byte(stranger), Value: []byte(stranger), TimestampMs: wallMs()})
		s.shared = s.shared || err == nil
		return err == nil
	})},
	{"another pipeline writes to the state topic", 1, onState((*stateTopic).writeAsTwin)},
	{"edit", 5, onState((*stateTopic).startEdit)},
})

// harms take records from the state topic.
var harms = []fault{
	{"state topic deleted", 2, harm(func(s *stateTopic) error {
		if s.log.DeleteTopic(s.name()); s.oneIn(2) {
			s.log.CreateTopic(s.name(), 1, nil)
		}
		return nil
	})},
	{"state topic cut at its start", 3, harm(func(s *stateTopic) error {
		return s.log.DeleteBefore(s.name(), 0, s.anyOffset())
	})},
	{"state topic truncated", 2, harm(func(s *stateTopic) error {
		s.holed = true
		return s.log.Truncate(s.name(), 0, s.anyOffset())
	})},
	{"state topic compacted", 5, harm(func(s *stateTopic) error {
		s.holed = true // An abort may have taken an entry that counts.
		_, err := s.log.Compact(s.name(), 0)
		return err
	})},
}

func onState(inject func(*stateTopic) bool) func(*world) bool {
	return func(w *world) bool { return inject(w.state) }
}

// harm leaves a topic alone that is the partition's only trace.
func harm(do func(*stateTopic) error) func(*world) bool {
	return onState(func(s *stateTopic) bool {
		if _, err := s.log.Bounds(s.name(), 0); err != nil || s.history.markGone {
			return false
		}
		s.harmed = true
		return do(s) == nil
	})
}

// writeAsTwin is another pipeline that began at the same instant, so its entries have the
// numbers of this one's.
func (s *stateTopic) writeAsTwin() bool {
	m := s.history.lastMark()
	if m == nil || !m.State.Chained() {
		return false
	}
	var ids []store.Entry
	for i := range 12 {
		ids = append(ids, store.Entry{Digest: s.digestOf(idName(i)), Clock: m.Clock})
	}
	err := statelog.NewWriter("twin", 0, m, statelog.Batch).Write(ids, wallMs(), func(records []stream.Record) error {
		_, err := s.log.Append(s.name(), 0, records...)
		return err
	})
	s.shared = s.shared || err == nil
	return err == nil
}

func (s *stateTopic) anyOffset() int64 {
	bounds := s.bounds(s.name())
	return bounds.End - s.random.Int64N(1+min(bounds.Len(), pick[int64](s.world, 4, 1000)))
}

// cleanOutput waits, as retention does in a history, until what an abort has taken is written again.
func (s *stateTopic) cleanOutput() bool {
	if !s.compacts || !s.lossy || s.history.skipped {
		return false
	}
	s.history.observe()
	removed, err := s.log.Compact(outputTopic, 0)
	if s.fail(err); removed > 0 {
		s.notes.count("compaction removed records")
	}
	return true
}

// toggleOutput ends compaction only once the pipeline has seen it.
func (s *stateTopic) toggleOutput() bool {
	h := s.history
	if s.compacts && s.lossy && (h.lastMark() == nil || h.markGone || h.lastMark().State.Guard != mark.AgainstCompaction) {
		return false
	}
	s.lossy = !s.lossy
	s.notes.trace("the output now has %v", s.outputConfig())
	return s.log.Configure(outputTopic, s.outputConfig()) == nil
}

func (s *stateTopic) overwriteKey() bool {
	records := s.history.records[outputTopic]
	if len(records) == 0 {
		return false
	}
	key := pick(s.world, records[len(records)-1], pick(s.world, records...)).Key
	_, err := s.log.Append(outputTopic, 0, stream.Record{Key: key, Value: []byte(stranger), TimestampMs: wallMs()})
	return err == nil
}
