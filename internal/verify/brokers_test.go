package verify

import (
	"context"
	"errors"
	"testing"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// withoutTopicIDs is a broker that reports every topic's id as zero.
type withoutTopicIDs struct{ kafka.Cluster }

func (c withoutTopicIDs) Topic(ctx context.Context, name string) (kafka.Topic, error) {
	topic, err := c.Cluster.Topic(ctx, name)
	topic.ID = "AAAAAAAAAAAAAAAAAAAAAA"
	return topic, err
}

func TestABrokerMayBeginToGiveTopicIDs(t *testing.T) {
	s := newScene(t)
	s.options.OnBadRecord, s.options.DeadLetterTopic = dedup.DeadLetter, "dead"
	s.send("A - B")
	state := s.state()
	state.Cluster = withoutTopicIDs{state.Cluster}
	if stop := s.work(state); stop != nil {
		t.Fatal(stop)
	}
	s.expectGaps("")
	s.run("A C")
	s.expectGaps("")
	s.loseOffsets()
	s.expectGaps("", whyNoMark)
}

func TestAnOutputThatWasCompacted(t *testing.T) {
	s := newScene(t)
	s.rule = dedup.Fields("value")
	for i, key := range []string{"A", "B", "B", "C", "D", "E"} {
		s.append("in", stream.Record{Key: []byte(key), Value: []byte{"abcdbf"[i]}, TimestampMs: epochMs})
		if i == 2 {
			s.run("")
			s.rewrite("out", without(1))
			s.expect("lost 1")
		}
	}
	mark := s.mark()
	mark.Output, mark.Marker, mark.Sent = s.bounds("out").End, false, nil
	mark.NoteOutputCompacted(mark.Output)
	// D is dropped rightly, and E is lost.
	s.append("out", s.forge(3, 0, ""))
	mark.Input = 6
	s.commit(mark)
	s.expectGaps("lost 5", whyWasCompacted, whyMaybeCompacted, whyWinnerGone)
}

func TestAnInputThatWasCompacted(t *testing.T) {
	s := newScene(t)
	s.run("A B")
	s.adjust = func(o *Options) { o.Cluster = holed{o.Cluster, 0} }
	mark := s.mark()
	mark.InputCompacted = 2
	s.commit(mark)
	s.expectGaps("", whyCompacted)
}

func TestACommitThatWaitsToBeWrittenAgainIsNotLost(t *testing.T) {
	s := newScene(t)
	s.run("A")
	s.send("B")
	start := s.bounds("out").End
	producer := must(s.Client("p", "in").Fence(t.Context(), 0))(t)
	expect.NoError(t, errors.Join(producer.Send(t.Context(), "out", records{s.forge(1, 0, "")}), producer.Flush(t.Context())))
	producer.Close()
	mark := s.mark()
	mark.Position, mark.Sent = offsets.Position{Input: 2, Output: start + 1}, nil
	s.commit(mark)
	s.expect("lost 1")
	mark.Sent = &offsets.Range{Start: start, End: start + 1}
	s.commit(mark)
	s.expectGaps("", whyUnreadable, whyAhead)
}
