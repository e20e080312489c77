package simulation

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/stream"
)

// This file is what handwritten histories need for a state topic.

const readState = "Read the state topic"

// playWithState names the state topic.
func playWithState(t *testing.T, window time.Duration, script func(s *scenario)) {
	play(t, func(s *scenario) {
		s.use(dedup.Options{Window: window})
		s.spec.StateTopic = stateTopicName
		script(s)
	})
}

// ScanAll gives the state topic's records one at a time.
func (h *hooked) ScanAll(topic string, partition int32, from int64) (kafka.Reader, error) {
	reader, err := h.Cluster.ScanAll(topic, partition, from)
	if err != nil || topic != stateTopicName {
		return reader, err
	}
	return stateReader{reader, h}, nil
}

type stateReader hookedReader

func (r stateReader) Read(_ int, wait time.Duration) (kafka.Batch, error) {
	r.cluster.call(readState)
	return r.Reader.Read(1, wait)
}

// onCall acts before the nth call of a name from now on.
func (s *scenario) onCall(name string, nth int, act func()) {
	s.cluster.before = func(call string) {
		if call != name {
			return
		}
		if nth--; nth == 0 {
			act()
		}
	}
}

// crashAfter runs a task, and kills it when during returns.
func (s *scenario) crashAfter(during func()) {
	s.runDuring(func() {
		during()
		synctest.Wait()
		s.kill()
	})
	s.cluster.dead.Store(false)
}

// crashAt runs a task, and kills it before its nth commit.
func (s *scenario) crashAt(nth int) {
	s.onCall("Commit", nth, s.kill)
	s.run()
	s.cluster.dead.Store(false)
	s.cluster.before = nil
}

// kill keeps the running task from committing, and from changing the next one's disk.
func (s *scenario) kill() {
	s.cluster.dead.Store(true)
	s.disk = s.disk.Clone()
}

// feedAndWait leaves time for a commit and its seal.
func (s *scenario) feedAndWait(keys string) {
	s.feed(keys)
	time.Sleep(4 * time.Second)
}

func (s *scenario) feedAt(key string, timeMs int64) {
	_, err := s.log.Append(inputTopic, 0, stream.Record{Key: []byte(key), TimestampMs: timeMs})
	s.must(err)
}

// overwrite has another producer write a key, and the cleaner remove its earlier records.
func (s *scenario) overwrite(topic string, key []byte) {
	_, err := s.log.Append(topic, 0, stream.Record{Key: key, Value: []byte(stranger), TimestampMs: wallMs()})
	s.must(err)
	_, err = s.log.Compact(topic, 0)
	s.must(err)
}

func (s *scenario) setOutput(name, value string) {
	s.must(s.log.Configure(outputTopic, kafka.Config{name: value}))
}

func (s *scenario) stateRecords() []stream.Record {
	records, err := s.log.Records(stateTopicName, 0)
	s.must(err)
	return records
}

// loseHistory deletes the input and the output up to the last commit.
func (s *scenario) loseHistory() {
	m := s.committed().Mark()
	s.trim(inputTopic, m.Input)
	s.trim(outputTopic, m.Output)
}

// tear leaves the output of some keys after the last mark, with no entry and no store for it.
func (s *scenario) tear(keys string) {
	commit, disk := s.committed(), s.disk.Clone()
	state, err := s.log.Bounds(stateTopicName, 0)
	s.feed(keys)
	s.run()
	s.must(err, s.log.Truncate(stateTopicName, 0, state.End))
	s.setCommitted(commit)
	s.disk = disk
}

// edit runs a command on another machine, with a piece for each key and a pause before each.
func (s *scenario) edit(kind mark.EditKind, keys string, pause time.Duration) task.Status {
	state, pieces := s.partition(), strings.Fields(keys)
	state.Disk, state.Cluster = &memdb.Dir{}, s.cluster.Cluster
	editor := task.New(state, s.taskOptions())
	_, err := editor.Edit(s.t.Context(), task.Edit{Kind: kind, WallMs: wallMs(), Piece: func(_ *store.Store, cursor uint64) (store.Piece, error) {
		time.Sleep(pause)
		digest, err := s.spec.Digest(pieces[cursor : cursor+1])
		id := store.Entry{Digest: digest, Offset: store.Preloaded, Clock: wallMs()}
		return store.Piece{IDs: []store.Entry{id}, Next: cursor + 1, Done: float64(cursor+1) / float64(len(pieces))}, err
	}})
	s.must(err, state.Close())
	return editor.Status()
}

// expectToPass runs a task over some more keys.
func (s *scenario) expectToPass(keys, want string) {
	s.t.Helper()
	end := s.outputEnd()
	s.feed(keys)
	stop := s.run().Stop
	records, err := s.log.Records(outputTopic, 0)
	var passed []string
	for _, record := range records {
		if record.Offset >= end && string(record.Value) != stranger {
			passed = append(passed, string(record.Key))
		}
	}
	if got := strings.Join(passed, " "); got != want || stop != nil || err != nil {
		s.t.Errorf("of %q, %q passed, want %q; the stop is %v, the error %v", keys, got, want, stop, err)
	}
}

// expectStateToKnow leaves a task nothing but the commit and the state topic.
func (s *scenario) expectStateToKnow(keys string) {
	s.t.Helper()
	s.loseHistory()
	s.loseDisk()
	s.expectToPass(keys+" new", "new")
}
