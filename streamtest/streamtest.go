// Package streamtest tests a stage with no broker. It runs the same task, store and
// recovery code as production, on a log and a disk in memory. Nothing happens until
// the test calls a method.
//
//	d := streamtest.New(t, reorder.New(reorder.Options{Delay: time.Minute}))
//	d.Pipe(d.Record("b", ""))
//	d.LoseDisk()
//	d.AdvanceWall(time.Minute)
//	got := d.Read()
//
// A method that fails ends the test, so call them on the test's goroutine.
package streamtest

import (
	"errors"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// Output is the name of the output topic. Side topics have the names that the
// stage's options give them.
const Output = "output"

const (
	name, input = "streamtest", "input"
	// startMs is noon on 1 January 2030.
	startMs = 1_893_499_200_000
)

// Driver is a pipeline with one partition.
type Driver struct {
	t    testing.TB
	spec stage.Spec
	log  *memlog.Log
	disk *memdb.Dir

	wallMs, eventMs int64
	state           *recovery.Partition
	task            *task.Manual
	stop            *offsets.Stop
	// stateTopic is "" unless it is named.
	stateTopic string
	// read is the offset of each topic up to which the test has read.
	read map[string]int64
}

// New starts a stage, such as that of dedup.New, assemble.New, reorder.New or debounce.New.
// Event time starts at noon UTC on 1 January 2030, and so does the wall clock.
func New(t testing.TB, st stream.Stage) *Driver {
	t.Helper()
	d := &Driver{t: t, disk: &memdb.Dir{}, wallMs: startMs, eventMs: startMs, read: map[string]int64{}}
	d.log = memlog.New(func() int64 { return d.wallMs })
	t.Cleanup(func() {
		if d.task != nil {
			d.halt()
		}
	})
	d.start(stage.Unseal(st))
	return d
}

func (d *Driver) start(st stage.Definition) {
	d.t.Helper()
	d.must(st.Err)
	d.spec, d.stop = stage.Spec{Name: name, Input: input, Output: Output, StateTopic: d.stateTopic, Definition: st}, nil
	roomy := kafka.Config{"max.message.bytes": strconv.Itoa(math.MaxInt32), "message.timestamp.after.max.ms": strconv.FormatInt(math.MaxInt64, 10)}
	for _, topic := range append(d.spec.Sides(), input, Output) {
		d.log.CreateTopic(topic, 1, roomy)
	}
	d.state, d.task = d.newTask(d.disk)
	d.settle(d.task.Advance(d.t.Context()))
}

func (d *Driver) newTask(disk *memdb.Dir) (*recovery.Partition, *task.Manual) {
	// The least memory, so that a modest test makes the stage use its disk.
	memory := store.NewMemory(0, 1<<20)
	state := &recovery.Partition{
		Cluster: d.log.Client(name, input), Spec: &d.spec, Disk: disk, Share: memory.Share(), StateTopics: memlog.StateTopics{Log: d.log},
		WallMs: func() int64 { return d.wallMs }, Log: slog.New(slog.NewTextHandler(d.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	return state, &task.Manual{Task: task.New(state, task.Options{Owner: name, Until: task.NoEnd, Rebuilds: semaphore.NewWeighted(1)})}
}

// halt aborts the open batch and ends the process cleanly.
func (d *Driver) halt() { d.must(errors.Join(d.state.Close(), d.task.Abort())) }

func (d *Driver) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// settle keeps a stop for Stopped, and fails on any other error.
func (d *Driver) settle(err error) {
	d.t.Helper()
	if stop, ok := errors.AsType[*offsets.Stop](err); ok {
		d.stop = stop
		return
	}
	d.must(err)
}

// Record returns a record whose timestamp is the event time. Headers are given
// as name, value, name, value.
func (d *Driver) Record(key, value string, headers ...string) stream.Record {
	d.t.Helper()
	if len(headers)%2 != 0 {
		d.t.Fatalf("header %q has no value", headers[len(headers)-1])
	}
	record := stream.Record{Key: []byte(key), Value: []byte(value), TimestampMs: d.eventMs}
	for pair := range slices.Chunk(headers, 2) {
		record.Headers = append(record.Headers, stage.TextHeader(pair[0], pair[1]))
	}
	return record
}

// Tombstone is Record with a null value, which deletes a key of a changelog.
func (d *Driver) Tombstone(key string, headers ...string) stream.Record {
	d.t.Helper()
	record := d.Record(key, "", headers...)
	record.Value = nil
	return record
}

// Pipe writes records to the input and lets the stage take them. Their
// transaction stays open, so a failure that follows interrupts it.
func (d *Driver) Pipe(records ...stream.Record) {
	d.t.Helper()
	_, err := d.log.Append(input, 0, records...)
	if d.must(err); d.stop == nil {
		d.settle(d.task.Advance(d.t.Context()))
	}
}

// Commit processes all input, releases whatever is due, and commits.
func (d *Driver) Commit() {
	d.t.Helper()
	if d.stop == nil {
		d.settle(d.task.Commit(d.t.Context()))
	}
}

// Read commits, and returns what a read_committed consumer of the output has
// got since the last Read.
func (d *Driver) Read() []stream.Record {
	d.t.Helper()
	return d.ReadTopic(Output)
}

// ReadTopic is Read for any topic that the stage writes to.
func (d *Driver) ReadTopic(topic string) []stream.Record {
	d.t.Helper()
	d.Commit()
	records, err := d.log.Records(topic, 0)
	d.must(err)
	records = slices.DeleteFunc(records, func(record stream.Record) bool { return record.Offset < d.read[topic] })
	if len(records) > 0 {
		d.read[topic] = records[len(records)-1].Offset + 1
	}
	return records
}

// Held commits, and returns the number of records that the stage holds back.
func (d *Driver) Held() int {
	d.t.Helper()
	d.Commit()
	return int(d.task.Status().Held)
}

// Stopped commits, and returns why the partition has stopped, or nil. A stopped
// partition does nothing until it is started again.
func (d *Driver) Stopped() *offsets.Stop {
	d.t.Helper()
	d.Commit()
	return d.stop
}

// LimitSize makes a topic refuse larger records, as max.message.bytes does.
func (d *Driver) LimitSize(topic string, bytes int) {
	d.t.Helper()
	d.must(d.log.Configure(topic, kafka.Config{"max.message.bytes": strconv.Itoa(bytes)}))
}

// Now returns the event time.
func (d *Driver) Now() time.Time { return time.UnixMilli(d.eventMs).UTC() }

// AdvanceEvent moves the event time, forwards or back. The stage learns of it
// from the next record. The wall clock stays: a record that is ahead of it comes
// from the future, so to play a backlog, call AdvanceWall first.
func (d *Driver) AdvanceEvent(by time.Duration) { d.eventMs += by.Milliseconds() }

// AdvanceWall commits, and then lets wall-clock time pass with no input.
func (d *Driver) AdvanceWall(by time.Duration) {
	d.t.Helper()
	if by < 0 {
		d.t.Fatal("the wall clock cannot go back")
	}
	d.Commit()
	d.wallMs += by.Milliseconds()
	d.Pipe()
}

// Advance moves both clocks, as on a live topic.
func (d *Driver) Advance(by time.Duration) {
	d.t.Helper()
	d.AdvanceEvent(by)
	d.AdvanceWall(by)
}

// Abort fails the open transaction. The task recovers and processes its records again.
func (d *Driver) Abort() {
	d.t.Helper()
	d.must(d.task.Abort())
	d.Pipe()
}

// Crash kills the process and starts another. The open transaction is lost,
// with all that the store had not yet written.
func (d *Driver) Crash() {
	d.t.Helper()
	d.startOn(d.disk.Clone())
}

// LoseDisk is Crash, but the new process has no state at all.
func (d *Driver) LoseDisk() {
	d.t.Helper()
	d.startOn(&memdb.Dir{})
}

func (d *Driver) startOn(disk *memdb.Dir) {
	d.t.Helper()
	d.halt()
	d.disk = disk
	d.start(d.spec.Definition)
}

// Restart commits, stops the process cleanly and starts it with a stage, which
// may be the same one or have other options.
func (d *Driver) Restart(st stream.Stage) {
	d.t.Helper()
	d.Commit()
	d.halt()
	d.start(stage.Unseal(st))
}
