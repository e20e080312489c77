package shared_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/kafka/shared"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

type alwaysMember struct{}

func (alwaysMember) MemberID(context.Context) (string, error)    { return "member", nil }
func (alwaysMember) ConfirmMember(context.Context, string) error { return nil }

// table is a producer with a seat for partition 0, and one for a neighbour.
type table struct {
	t               *testing.T
	log             *memlog.Log
	seat, neighbour *shared.Seat
}

func atTable(t *testing.T, script func(table)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		log := memlog.New(nil)
		for _, topic := range []string{"in", "out", "side"} {
			log.CreateTopic(topic, 2, nil)
		}
		pool := shared.NewPool(shared.Options{
			Cluster: log.Client("p", "in"), Group: alwaysMember{}, Input: "in", Output: "out",
			CommitInterval: 100 * time.Millisecond, Producers: 1, QueueBytes: 1 << 20,
		})
		defer pool.Wait()
		var seats [2]*shared.Seat
		for partition := range int32(len(seats)) {
			seat, err := pool.Seat(t.Context(), partition)
			expect.NoError(t, err)
			defer seat.Close()
			seats[partition] = seat
		}
		script(table{t, log, seats[0], seats[1]})
	})
}

func (b table) send(topic string) {
	b.t.Helper()
	expect.NoError(b.t, b.seat.Send(b.t.Context(), topic, make([]stream.Record, 1)))
}

func (b table) expectCommitted(topic string, want int) {
	b.t.Helper()
	time.Sleep(time.Second)
	if records, err := b.log.Records(topic, 0); len(records) != want || err != nil {
		b.t.Errorf("topic %s has %d records, want %d; %v", topic, len(records), want, err)
	}
}

func TestOnlyOutputIsCommittedAheadOfItsOffset(t *testing.T) {
	atTable(t, func(b table) {
		b.send("out")
		b.seat.Offer(false)
		b.expectCommitted("out", 1)
		b.send("side")
		b.send("out")
		b.seat.Offer(false)
		b.expectCommitted("side", 0)
		b.expectCommitted("out", 1)
		ctx := b.t.Context()
		expect.NoError(b.t, errors.Join(b.seat.Flush(ctx), b.seat.SendOffset(ctx, mark.Commit{Offset: 3}), b.seat.Commit(ctx)))
		b.expectCommitted("side", 1)
		b.expectCommitted("out", 2)
	})
}

func TestABatchThatIsGivenUpAbortsTheRoundOnlyIfItWasHeld(t *testing.T) {
	for topic, committed := range map[string]int{"out": 1, "side": 0} {
		atTable(t, func(b table) {
			b.send(topic)
			expect.NoError(b.t, b.seat.Flush(b.t.Context()))
			b.seat.Close()
			b.expectCommitted(topic, committed)
			if err := b.neighbour.Err(); (err == nil) != (committed == 1) {
				b.t.Errorf("after a record for topic %s, the neighbour's error is %v", topic, err)
			}
		})
	}
}

func TestNoOutputIsWrittenIfTheFirstRecordsAreRefused(t *testing.T) {
	atTable(t, func(b table) {
		expect.NoError(b.t, b.log.Configure("side", kafka.Config{"max.message.bytes": "1"}))
		b.send("out")
		expect.NoError(b.t, b.seat.SendFirst(b.t.Context(), "side", make([]stream.Record, 1)))
		err := b.seat.Flush(b.t.Context())
		if written, _ := b.log.Bounds("out", 0); err == nil || written.End > 0 {
			b.t.Errorf("the error is %v, and the output has the offsets %v", err, written)
		}
	})
}

// If the marker of such a record were skipped, no mark would name the id that can end it.
func TestAHandOverCarriesNoRecord(t *testing.T) {
	atTable(t, func(b table) {
		b.send("out")
		expect.NoError(b.t, b.seat.Leave(b.t.Context(), mark.Commit{Offset: 7}))
		b.expectCommitted("out", 0)
		if got := b.log.Offset("p", "in", 0); got.Offset != 7 {
			b.t.Errorf("the commit is %v", got)
		}
	})
}

func TestALaterTransactionOfAnotherProducerDoesNotHoldUpAHandOver(t *testing.T) {
	atTable(t, func(b table) {
		ctx, cancel := context.WithTimeout(b.t.Context(), time.Minute)
		defer cancel()
		b.send("out")
		expect.NoError(b.t, b.seat.Flush(ctx))
		_, err := b.seat.End(ctx, "out")
		expect.NoError(b.t, errors.Join(err, b.seat.SendOffset(ctx, mark.Commit{Offset: 1}), b.seat.Commit(ctx)))
		other, err := b.log.Client("other", "in").Fence(ctx, 0)
		expect.NoError(b.t, errors.Join(err, other.Send(ctx, "out", make([]stream.Record, 1)), other.Flush(ctx)))
		expect.NoError(b.t, b.seat.Leave(ctx, mark.Commit{Offset: 1}))
	})
}

// closing is a member that closes a seat while the pool opens a producer.
type closing struct {
	alwaysMember
	seat *shared.Seat
}

func (c *closing) MemberID(ctx context.Context) (string, error) {
	if c.seat != nil {
		c.seat.Close()
		c.seat = nil
	}
	return c.alwaysMember.MemberID(ctx)
}

func TestNoProducerOutlastsTheSeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, group := memlog.New(nil), &closing{}
		log.CreateTopic("in", 2, nil)
		pool := shared.NewPool(shared.Options{Cluster: log.Client("p", "in"), Group: group, Input: "in", Output: "in", Producers: 2})
		first, err := pool.Seat(t.Context(), 0)
		expect.NoError(t, err)
		group.seat = first
		second, err := pool.Seat(t.Context(), 1)
		expect.NoError(t, err)
		second.Close()
		pool.Wait() // synctest fails the test if this blocks for good.
	})
}
