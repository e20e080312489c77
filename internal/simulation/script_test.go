package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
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

// scenario is one history, written by hand. Its fields are those of the next task.
type scenario struct {
	t       *testing.T
	log     *memlog.Log
	spec    stage.Spec
	cluster hooked
	disk    *memdb.Dir
	backups recovery.Backups
	wallMs  func() int64
	options task.Options
}

// hooked calls before, unless it is nil, ahead of some calls to Kafka.
type hooked struct {
	kafka.Cluster
	before func(call string)
	noIDs  bool
	// dead makes each commit fail.
	dead atomic.Bool
	// producer is the latest.
	producer *memlog.Producer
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

func (h *hooked) Bounds(ctx context.Context, topic string, partition int32) (offsets.Range, error) {
	h.call("Bounds of " + topic)
	return h.Cluster.Bounds(ctx, topic, partition)
}

func (h *hooked) Fence(ctx context.Context, partition int32) (kafka.Producer, error) {
	inner, err := h.Cluster.Fence(ctx, partition)
	h.producer, _ = inner.(*memlog.Producer)
	return hookedProducer{inner, h}, err
}

type hookedProducer struct {
	kafka.Producer
	cluster *hooked
}

func (p hookedProducer) End(ctx context.Context, topic string) (int64, error) {
	p.cluster.call("End")
	return p.Producer.End(ctx, topic)
}

func (p hookedProducer) Commit(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if p.cluster.call("Commit"); p.cluster.dead.Load() {
		return errInjected
	}
	return p.Producer.Commit(ctx)
}

func (h *hooked) Follow(partition int32, from int64) (kafka.Reader, error) {
	h.call("Follow")
	reader, err := h.Cluster.Follow(partition, from)
	if err != nil {
		return nil, err
	}
	return hookedReader{reader, h}, nil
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
		for _, topic := range []string{inputTopic, outputTopic, deadLetterTopic} {
			s.log.CreateTopic(topic, 1, nil)
		}
		script(s)
	})
}

func (s *scenario) use(options dedup.Options) {
	s.spec.Definition = stage.Unseal(dedup.New(dedup.Fields("key"), options))
}

func (s *scenario) useSort(delay time.Duration) {
	s.spec.Definition = stage.Unseal(reorder.New(reorder.Options{Delay: delay, DeadLetterTopic: deadLetterTopic}))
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
		Cluster: &s.cluster, Spec: new(s.spec), Disk: s.disk, Backups: s.backups, StateTopics: memlog.StateTopics{Log: s.log},
		Share: store.NewMemory(0, 1<<20).Share(), WallMs: s.wallMs, Log: slog.New(slog.DiscardHandler),
	}
}

const commitInterval = time.Second

func (s *scenario) taskOptions() task.Options {
	options := s.options
	options.CommitInterval, options.Until, options.Rebuilds = commitInterval, task.NoEnd, semaphore.NewWeighted(1)
	return options
}

func (s *scenario) newTask() *task.Task { return task.New(s.partition(), s.taskOptions()) }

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

func (s *scenario) committed() mark.Commit { return s.log.Offset(pipelineName, inputTopic, 0) }

func (s *scenario) setCommitted(commit mark.Commit) {
	s.log.SetOffset(pipelineName, inputTopic, 0, commit)
}

func (s *scenario) loseDisk() { s.disk = &memdb.Dir{} }

func (s *scenario) limitOutput() {
	s.must(s.log.Configure(outputTopic, kafka.Config{"max.message.bytes": fmt.Sprint(recordLimit)}))
}

func (s *scenario) skipMarkers(of string) {
	s.log.SkipMarkers(func(_, topic string) bool { return topic == of })
}

func (s *scenario) outputEnd() int64 {
	bounds, err := s.log.Bounds(outputTopic, 0)
	s.must(err)
	return bounds.End
}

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
