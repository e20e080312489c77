package shared_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/kafka/shared"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

// changes are what may become of the first seat's topics.
var changes = map[string]func(*memlog.Log){
	"input deleted":    func(log *memlog.Log) { log.DeleteTopic("in") },
	"input recreated":  func(log *memlog.Log) { recreate(log, "in") },
	"output deleted":   func(log *memlog.Log) { log.DeleteTopic("out") },
	"output recreated": func(log *memlog.Log) { recreate(log, "out") },
}

func recreate(log *memlog.Log, topic string) {
	log.DeleteTopic(topic)
	log.CreateTopic(topic, 1, nil)
}

// afterEachChange is atTable for a neighbour that has the same partition of another input.
func afterEachChange(t *testing.T, script func(b table, change string)) {
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				log := memlog.New(nil)
				for _, topic := range []string{"in", "out", "next", "next.out"} {
					log.CreateTopic(topic, 1, nil)
				}
				pool := shared.NewPool(shared.Options{
					Cluster: log.ClientByTopic("p", "in"), Group: alwaysMember{}, Input: "in", Output: "out",
					CommitInterval: 100 * time.Millisecond, Producers: 1, QueueBytes: 1 << 20,
				})
				defer pool.Wait()
				seat, err := pool.Seat(t.Context(), 0)
				expect.NoError(t, err)
				defer seat.Close()
				neighbour, err := pool.For(log.ClientByTopic("p", "next"), "next", "next.out").Seat(t.Context(), 0)
				expect.NoError(t, err)
				defer neighbour.Close()
				expect.Equal(t, "the neighbour's producer", neighbour.Name(), seat.Name())
				change(log)
				script(table{t, log, seat, neighbour}, name)
			})
		})
	}
}

func (b table) commit(seat *shared.Seat, offset int64) error {
	return errors.Join(seat.SendOffset(b.t.Context(), mark.Commit{Offset: offset}), seat.Commit(b.t.Context()))
}

func (b table) expectOffset(input string, want int64) {
	b.t.Helper()
	time.Sleep(time.Second)
	expect.Equal(b.t, "the offset of "+input, b.log.Offset("p", input, 0).Offset, want)
}

func (b table) expectChanged(err error) {
	b.t.Helper()
	if !errors.Is(err, shared.ErrTopicChanged) {
		b.t.Fatalf("the error is %v, want that of a changed topic", err)
	}
}

func TestAnOffsetOfAChangedTopicIsLeftOutOfTheRound(t *testing.T) {
	afterEachChange(t, func(b table, _ string) {
		neighbours := make(chan error, 1)
		expect.NoError(b.t, b.neighbour.Send(b.t.Context(), "next.out", make([]stream.Record, 1)))
		go func() { neighbours <- b.commit(b.neighbour, 5) }()
		b.expectChanged(b.commit(b.seat, 3))
		expect.NoError(b.t, <-neighbours)
		b.expectOffset("in", -1)
		b.expectOffset("next", 5)
		b.expectCommitted("next.out", 1)
	})
}

func TestNoRecordOfAChangedTopicIsCommitted(t *testing.T) {
	afterEachChange(t, func(b table, _ string) {
		b.send("out")
		b.seat.Offer(false)
		time.Sleep(time.Second)
		if records, _ := b.log.Records("out", 0); len(records) > 0 || !b.seat.Ended() { // It may be gone.
			b.t.Errorf("%d records are committed, and the seat's error is %v", len(records), b.seat.Err())
		}
		if err := b.neighbour.Err(); errors.Is(err, shared.ErrSuspect) {
			b.t.Errorf("the neighbour gets the blame: %v", err)
		}
	})
}

func TestNothingMoreIsTakenFromADismissedSeat(t *testing.T) {
	afterEachChange(t, func(b table, _ string) {
		ctx := b.t.Context()
		b.expectChanged(b.commit(b.seat, 3))
		b.expectChanged(b.seat.Send(ctx, "out", make([]stream.Record, 1)))
		b.expectChanged(b.commit(b.seat, 4))
		expect.NoError(b.t, b.commit(b.neighbour, 5))
		b.expectOffset("in", -1)
		b.expectOffset("next", 5)
	})
}

// Its next owner then need not fence the neighbour.
func TestADismissedSeatHandsOverOnlyTheSameInput(t *testing.T) {
	afterEachChange(t, func(b table, change string) {
		b.expectChanged(b.commit(b.seat, 3))
		err := b.seat.Leave(b.t.Context(), mark.Commit{Offset: 2})
		if change == "output deleted" || change == "output recreated" {
			expect.NoError(b.t, err)
			b.expectOffset("in", 2)
		} else {
			b.expectChanged(err)
			b.expectOffset("in", -1)
		}
		expect.NoError(b.t, b.commit(b.neighbour, 5))
	})
}
