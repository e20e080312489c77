package memlog_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/stream"
)

type fixture struct {
	*testing.T
	log    *memlog.Log
	client *memlog.Client
}

func newFixture(t *testing.T) fixture {
	log := memlog.New(nil)
	log.CreateTopic("in", 1, nil)
	log.CreateTopic("out", 2, kafka.Config{"max.message.bytes": "200", "message.timestamp.after.max.ms": "1000"})
	return fixture{t, log, log.Client("job", "in")}
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) fence() *memlog.Producer {
	producer, err := f.client.Fence(f.Context(), 0)
	f.must(err)
	return producer.(*memlog.Producer)
}

func (f fixture) write(producer *memlog.Producer, value string) error {
	return errors.Join(producer.Send(f.Context(), "out", []stream.Record{{Value: []byte(value)}}), producer.Flush(f.Context()))
}

// expect compares the output, as value@offset, and the group's offset.
func (f fixture) expect(want string, offset int64) {
	f.Helper()
	records, err := f.log.Records("out", 0)
	f.must(err)
	var got []string
	for _, record := range records {
		got = append(got, fmt.Sprintf("%s@%d", record.Value, record.Offset))
	}
	if at := f.log.Offset("job", "in", 0).Offset; strings.Join(got, " ") != want || at != offset {
		f.Fatalf("got %q at offset %d, want %q at %d", got, at, want, offset)
	}
}

func TestFencingAbortsAndMarkersTakeOffsets(t *testing.T) {
	f := newFixture(t)
	old := f.fence()
	f.must(f.write(old, "aborted"))
	_, err := f.log.Append("out", 0, stream.Record{Value: []byte("plain")})
	f.must(err)
	f.expect("", -1)
	producer := f.fence()
	if err := old.Commit(t.Context()); !errors.Is(err, kafka.ErrFenced) {
		t.Fatalf("a fenced commit gave %v", err)
	}
	f.must(f.write(producer, "kept"))
	f.must(producer.SendOffset(t.Context(), mark.Commit{Offset: 7}))
	f.expect("plain@1", -1)
	f.must(producer.Commit(t.Context()))
	f.expect("plain@1 kept@3", 7)
}

func TestLateCommitPublishesAPrefix(t *testing.T) {
	f := newFixture(t)
	producer := f.fence()
	late := producer.HoldCommit()
	f.must(f.write(producer, "early"))
	if !late.Arrive() || f.write(producer, "unverified") == nil {
		t.Fatal("the transaction outlived the late commit")
	}
	f.must(f.write(f.fence(), "next"))
	if late.Arrive() {
		t.Fatal("a request ended a transaction of a later epoch")
	}
	f.expect("early@0", -1)
}

func TestRefusals(t *testing.T) {
	for want, record := range map[error]stream.Record{
		kafka.ErrTooLarge:  {Value: make([]byte, 200)},
		kafka.ErrTimestamp: {TimestampMs: time.Now().Add(time.Hour).UnixMilli()},
	} {
		f := newFixture(t)
		producer := f.fence()
		f.must(producer.Send(t.Context(), "out", []stream.Record{{}, record}))
		if err := producer.Commit(t.Context()); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		f.expect("", -1)
	}
}

func TestRetentionTruncationAndRecreation(t *testing.T) {
	f := newFixture(t)
	_, err := f.log.Append("out", 0, make([]stream.Record, 4)...)
	f.must(errors.Join(err, f.log.DeleteBefore("out", 0, 1), f.log.Truncate("out", 0, 3)))
	f.expect("@1 @2", -1)
	reader, _ := f.client.Scan("out", 0, 0)
	if _, err := reader.Read(1, 0); err == nil {
		t.Error("a deleted offset was read")
	}
	before, _ := f.client.Topic(t.Context(), "in")
	f.log.SetOffset("job", "in", 0, mark.Commit{Offset: 3})
	f.log.DeleteTopic("in")
	f.log.CreateTopic("in", 1, nil)
	if after, _ := f.client.Topic(t.Context(), "in"); after.ID == before.ID {
		t.Error("a recreated topic kept its id")
	}
	f.expect("@1 @2", -1)
}

func TestWaitersWakeAtACommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		producer, began := f.fence(), time.Now()
		f.must(producer.SendTo(t.Context(), "out", 1, []stream.Record{{}}))
		f.must(producer.SendOffset(t.Context(), mark.Commit{Offset: 5}))
		time.AfterFunc(time.Second, func() { _ = producer.Commit(t.Context()) })
		go func() {
			if committed, err := f.client.Committed(t.Context(), 0); committed.Offset != 5 {
				t.Errorf("got %v, %v", committed, err)
			}
		}()
		reader, _ := f.client.Scan("out", 1, 0)
		if batch, err := reader.Read(10, time.Hour); len(batch.Records) != 1 || batch.Next != 2 || time.Since(began) != time.Second {
			t.Errorf("got %v, %v after %v", batch, err, time.Since(began))
		}
		synctest.Wait()
	})
}
