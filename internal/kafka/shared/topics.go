package shared

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
)

// ErrTopicChanged is part of the error of a seat whose input or output is not what it was.
var ErrTopicChanged = errors.New("a topic has been deleted or recreated, or has gained partitions")

// topics is a feed's input and output at one moment. One that is missing or hidden is zero.
type topics struct{ input, output kafka.Topic }

// describe returns the input even if the output fails.
func (f *feed) describe(ctx context.Context) (t topics, err error) {
	if t.input, err = f.cluster.Topic(ctx, f.input); err == nil {
		t.output, err = f.cluster.Topic(ctx, f.output)
	}
	return t, err
}

// feedsOf returns those of the seats, each once, in the order of their inputs.
func feedsOf(seats []*Seat) []*feed {
	feeds := map[*feed]bool{}
	for _, seat := range seats {
		feeds[seat.feed] = true
	}
	return slices.SortedFunc(maps.Keys(feeds), func(a, b *feed) int { return cmp.Compare(a.input, b.input) })
}

// checkTopics does for records that are committed early what a task does before its own
// commit. Each task then finds the stop for itself, when it recovers.
//
// Records cannot be taken out of a transaction, so for their sake it fails. A seat that
// has only an offset in it is dismissed and taken out of commits, and the others go on.
func (p *producer) checkTopics(ctx context.Context, writing []*Seat, commits map[*Seat]mark.Commit) error {
	feeds := feedsOf(slices.AppendSeq(slices.Clone(writing), maps.Keys(commits)))
	described := make([]topics, len(feeds))
	if err := p.each(len(feeds), func(i int) (err error) {
		if described[i], err = feeds[i].describe(ctx); errors.Is(err, kafka.ErrNoTopic) || kafka.IsDenied(err) {
			return nil
		}
		return err
	}); err != nil {
		return err
	}
	now := map[*feed]topics{}
	for i, f := range feeds {
		now[f] = described[i]
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, seat := range writing {
		if seat.topics != now[seat.feed] { //rule:changed-topic-aborts
			return seat.feed.changed()
		}
	}
	for seat := range commits {
		// The last mark of a seat that leaves was true of this input, whatever has become of the output.
		if seat.topics == now[seat.feed] || seat.leaving && seat.topics.input.ID == now[seat.feed].input.ID { //rule:dismiss-changed
			continue
		}
		if delete(commits, seat); seat.phase == taken {
			seat.phase, seat.dismissal = dismissed, seat.feed.changed()
			seat.wake()
		}
	}
	return nil
}

func (f *feed) changed() error { return fmt.Errorf("%w: %s or %s", ErrTopicChanged, f.input, f.output) }
