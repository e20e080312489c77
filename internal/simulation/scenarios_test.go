package simulation

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/reorder"
	"example.com/kafka-dedup/stream"
)

// This file holds the rules that seeded histories cannot judge, or seldom reach.

// scenario is one history, written by hand. Its fields are those of the next task.
type scenario struct {
	t       *testing.T
	log     *memlog.Log
	spec    stage.Spec
	cluster hooked
	disk    *memdb.Dir
	backups recovery.Backups
	wallMs  func() int64
}

// hooked calls before, unless it is nil, ahead of some calls to Kafka.
type hooked struct {
	kafka.Cluster
	before func(call string)
	noIDs  bool
}

func (h *hooked) call(name string) {
	if h.before != nil {
		h.before(name)
	}
}

func (h *hooked) Topic(ctx context.Context, name string) (kafka.Topic, error) {
	topic, err := h.Cluster.Topic(ctx, name)
	if h.noIDs {
		topic.ID = mark.Identity{}.WithoutInputID().InputID
	}
	return topic, err
}

func (h *hooked) Committed(ctx context.Context, partition int32) (mark.Commit, error) {
	h.call("Committed")
	return h.Cluster.Committed(ctx, partition)
}

func (h *hooked) Follow(partition int32, from int64) (kafka.Reader, error) {
	reader, err := h.Cluster.Follow(partition, from)
	return hookedReader{reader, h}, err
}

type hookedReader struct {
	kafka.Reader
	cluster *hooked
}

func (r hookedReader) Read(limit int, wait time.Duration) (kafka.Batch, error) {
	r.cluster.call("Read")
	return r.Reader.Read(limit, wait)
}

func play(t *testing.T, script func(s *scenario)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scenario{t: t, log: memlog.New(wallMs), disk: &memdb.Dir{}, wallMs: wallMs}
		s.spec, s.cluster.Cluster = stage.Spec{Name: pipelineName, Input: inputTopic, Output: outputTopic}, s.log.Client(pipelineName, inputTopic)
		s.use(dedup.Options{DeadLetterTopic: deadLetterTopic})
		for _, topic := range []string{inputTopic, outputTopic, deadLetterTopic, duplicatesTopic} {
			s.log.CreateTopic(topic, 1, nil)
		}
		script(s)
	})
}

func (s *scenario) use(options dedup.Options) {
	s.spec.Definition = stage.Unseal(dedup.New(dedup.Fields("key"), options))
}

func (s *scenario) must(errs ...error) {
	s.t.Helper()
	expect.NoError(s.t, errors.Join(errs...))
}

// feed appends a record for each word, with that key.
func (s *scenario) feed(keys string) {
	for key := range strings.FieldsSeq(keys) {
		s.append(key, 0)
	}
}

func (s *scenario) append(key string, valueBytes int) {
	_, err := s.log.Append(inputTopic, 0, stream.Record{Key: []byte(key), Value: make([]byte, valueBytes), TimestampMs: wallMs()})
	s.must(err)
}

func (s *scenario) partition() *recovery.Partition {
	return &recovery.Partition{
		Cluster: &s.cluster, Spec: new(s.spec), Disk: s.disk, Backups: s.backups,
		Share: store.NewMemory(0, 1<<20).Share(), WallMs: s.wallMs, Log: slog.New(slog.DiscardHandler),
	}
}

const commitInterval = time.Second

func (s *scenario) newTask() *task.Task {
	return task.New(s.partition(), task.Options{CommitInterval: commitInterval, Until: task.NoEnd, Rebuilds: semaphore.NewWeighted(1)})
}

// runDuring runs a task until during returns, and returns its last status.
func (s *scenario) runDuring(during func()) task.Status {
	ctx, cancel := context.WithCancel(s.t.Context())
	running, done := s.newTask(), make(chan *offsets.Stop, 1)
	go func() { done <- running.Run(ctx) }()
	func() {
		defer func() { cancel(); <-done }()
		during()
	}()
	return running.Status()
}

func (s *scenario) run() task.Status { return s.runDuring(func() { time.Sleep(time.Minute) }) }

func (s *scenario) committed() int64 { return s.log.Offset(pipelineName, inputTopic, 0).Offset }

func (s *scenario) trim(topic string, start int64) { s.must(s.log.DeleteBefore(topic, 0, start)) }

func (s *scenario) expectKeys(topic, want string) {
	s.t.Helper()
	records, err := s.log.Records(topic, 0)
	var keys []string
	for _, record := range records {
		keys = append(keys, string(record.Key))
	}
	if got := strings.Join(keys, " "); got != want || err != nil {
		s.t.Errorf("topic %s has %q, want %q; %v", topic, got, want, err)
	}
}

func (s *scenario) expectStop(status task.Status, want offsets.Cause) {
	s.t.Helper()
	if status.Stop == nil || status.Stop.Cause != want {
		s.t.Errorf("the stop is %v, want %s", status.Stop, want)
	}
}

func TestARecordAfterASilenceIsCommittedAtOnce(t *testing.T) {
	play(t, func(s *scenario) {
		s.runDuring(func() {
			time.Sleep(10 * commitInterval)
			s.feed("a")
			time.Sleep(commitInterval / 10)
			s.expectKeys(outputTopic, "a")
		})
	})
}

func TestABacklogIsCommittedEachInterval(t *testing.T) {
	play(t, func(s *scenario) {
		s.feed(strings.Repeat("a ", 20_000))
		s.cluster.before = func(string) { time.Sleep(commitInterval / 4) }
		s.runDuring(func() {
			if time.Sleep(3 * commitInterval); s.committed() <= 0 {
				s.t.Error("nothing is committed")
			}
		})
	})
}

func TestARevokedTaskFinishesItsBatch(t *testing.T) {
	play(t, func(s *scenario) {
		ctx, cancel := context.WithCancel(s.t.Context())
		s.feed("a")
		s.cluster.before = func(call string) {
			if call == "Read" {
				cancel()
				synctest.Wait()
			}
		}
		s.newTask().Run(ctx)
		s.expectKeys(outputTopic, "a")
	})
}

// Only a record that is too close to call is sent to be refused, and only the first such.
func TestRefusalsCostFewTransactions(t *testing.T) {
	for valueBytes, recoveries := range map[int]int64{2 * recordLimit: 1, recordLimit - 100: 2} {
		play(t, func(s *scenario) {
			s.must(s.log.Configure(outputTopic, kafka.Config{"max.message.bytes": "1000"}))
			for _, key := range []string{"a", "b", "c"} {
				s.append(key, valueBytes)
			}
			if got := s.run().Recoveries; int64(got) != recoveries {
				s.t.Errorf("values of %d bytes took %d recoveries, want %d", valueBytes, got, recoveries)
			}
			s.expectKeys(deadLetterTopic, "a b c")
		})
	}
}

func TestAWrongClockRefusesNothing(t *testing.T) {
	play(t, func(s *scenario) {
		s.must(s.log.Configure(outputTopic, kafka.Config{"message.timestamp.after.max.ms": "1000"}))
		s.wallMs = func() int64 { return wallMs() - hourMs }
		s.feed("a")
		s.run()
		s.expectKeys(outputTopic, "a")
	})
}

func TestAPlanBesideALiveTask(t *testing.T) {
	play(t, func(s *scenario) {
		beside := s.partition()
		beside.Disk, beside.Cluster = &memdb.Dir{}, &hooked{Cluster: s.cluster.Cluster, before: func(string) {
			s.feed("a")
			s.run()
		}}
		_, err := beside.Plan(s.t.Context())
		s.must(err, beside.Close())
	})
}

// oneBackup restores a copy of a disk to a scenario's.
type oneBackup struct {
	recovery.Backup
	from, to *memdb.Dir
}

func (b oneBackup) List(context.Context) ([]recovery.Backup, error) {
	return []recovery.Backup{b.Backup}, nil
}

func (b oneBackup) Restore(context.Context, recovery.Backup, func(int64)) error {
	*b.to = *b.from.Clone()
	return nil
}

// backUpAndLoseDisk leaves the store only in a backup.
func (s *scenario) backUpAndLoseDisk() {
	db, err := s.disk.Open()
	s.must(err)
	saved, err := store.Open(db, store.NewMemory(0, 0).Share())
	s.must(err)
	defer saved.Close()
	backup := oneBackup{recovery.Backup{Name: "backup", Mark: saved.Mark(), Bytes: 1}, s.disk, &memdb.Dir{}}
	s.disk, s.backups = backup.to, backup
}

func TestABackupReplacesWhatTheTopicsHaveLost(t *testing.T) {
	play(t, func(s *scenario) {
		s.feed("a b")
		s.run()
		s.backUpAndLoseDisk()
		s.trim(inputTopic, 1)
		s.trim(outputTopic, 1)
		s.feed("a c")
		s.run()
		s.expectKeys(outputTopic, "b c")
	})
}

func TestARecreatedInputWithoutAnID(t *testing.T) {
	play(t, func(s *scenario) {
		s.cluster.noIDs = true
		s.feed("a b")
		s.expectStop(s.runDuring(func() {
			time.Sleep(10 * time.Second)
			s.log.DeleteTopic(inputTopic)
			s.log.CreateTopic(inputTopic, 1, nil)
			s.feed("x y z")
			time.Sleep(10 * time.Second)
		}), offsets.InputRecreated)
		s.expectKeys(outputTopic, "a b")
	})
}

func TestAnInputThatWasCompactedReplacesNoOutput(t *testing.T) {
	play(t, func(s *scenario) {
		s.feed("a b")
		s.must(s.log.Configure(inputTopic, kafka.Config{"cleanup.policy": "compact"}))
		s.run()
		s.must(s.log.Configure(inputTopic, kafka.Config{"cleanup.policy": "delete"}))
		s.trim(outputTopic, 1)
		s.disk = &memdb.Dir{}
		s.expectStop(s.run(), offsets.OutputDeleted)
	})
}

func TestACompactedInputStopsAStageThatHolds(t *testing.T) {
	play(t, func(s *scenario) {
		s.spec.Definition = stage.Unseal(reorder.New(reorder.Options{}))
		s.must(s.log.Configure(inputTopic, kafka.Config{"cleanup.policy": "compact"}))
		s.expectStop(s.run(), offsets.InputCompacted)
	})
}

func TestAnotherNameStops(t *testing.T) {
	play(t, func(s *scenario) {
		s.feed("a b")
		s.run()
		s.spec.Name, s.cluster.Cluster, s.disk = "other", s.log.Client("other", inputTopic), &memdb.Dir{}
		s.expectStop(s.run(), offsets.OtherPipeline)
	})
}
