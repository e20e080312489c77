package simulation

import (
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

func (s *scenario) judgeBy(rule dedup.Rule, options dedup.Options) {
	s.spec.Definition = stage.Unseal(dedup.New(rule, options))
}

// A store that was written before the commit would make the retry look unchanged.
func TestAChangeWhoseTransactionAbortsPassesOnItsRetry(t *testing.T) {
	play(t, func(s *scenario) {
		s.judgeBy(dedup.Fields("key").Changed("value"), dedup.Options{})
		s.append("a", 1)
		status := s.runDuring(func() {
			time.Sleep(10 * time.Second)
			s.cluster.dead.Store(true)
			s.append("a", 2)
			time.Sleep(5 * time.Second)
			s.expectKeys(outputTopic, "a")
			s.cluster.dead.Store(false)
			s.append("a", 2)
			time.Sleep(time.Minute)
		})
		if s.expectKeys(outputTopic, "a a"); status.Recoveries < 2 || status.Counts.Duplicates != 1 {
			t.Errorf("want a retry and one duplicate: %+v", status)
		}
	})
}

// Recovery passes over a record that it finds among the dead letters, so that record must have changed nothing.
func TestARefusedRepeatRenewsNothing(t *testing.T) {
	play(t, func(s *scenario) {
		s.judgeBy(dedup.Fields("key").Renew(), dedup.Options{Window: time.Minute, Observe: true, DeadLetterTopic: deadLetterTopic})
		s.limitOutput()
		for _, valueBytes := range []int{0, 2 * recordLimit, 0} {
			s.append("a", valueBytes)
			time.Sleep(40 * time.Second)
		}
		s.run()
		s.expectKeys(deadLetterTopic, "a")
		records, err := s.log.Records(outputTopic, 0)
		if s.must(err); len(records) != 2 || noteOf(records[1]) != "" {
			t.Errorf("the output has %v; want two records that have passed", records)
		}
	})
}

func TestRenewalsNeedOnlyTheStateTopic(t *testing.T) {
	play(t, func(s *scenario) {
		s.judgeBy(dedup.Fields("key").Renew(), dedup.Options{Window: 3 * time.Second})
		var written offsets.Range
		s.crashAfter(func() {
			for range 4 {
				time.Sleep(2 * time.Second)
				s.feed("a")
			}
			time.Sleep(commitInterval * 3 / 2)
			written, _ = s.log.Bounds(stateTopicName, 0)
		})
		s.must(s.log.Truncate(stateTopicName, 0, written.End)) // A task that is killed sends nothing more.
		s.expectKeys(outputTopic, "a")
		s.loseHistory()
		s.loseDisk()
		s.setCommitted(mark.Commit{Offset: -1})
		s.expectToPass("a new", "new")
	})
}

// Under the new policy its value would count as the last that has passed, and the next such record would be lost.
func TestALateRecordThatWasDroppedIsNotJudgedAgain(t *testing.T) {
	play(t, func(s *scenario) {
		rule := dedup.Fields("key").Changed("value")
		s.judgeBy(rule, dedup.Options{Window: time.Hour, OnLate: dedup.Drop})
		s.append("a", 1)
		_, err := s.log.Append(inputTopic, 0, stream.Record{Key: []byte("a"), Value: make([]byte, 2), TimestampMs: wallMs() - 2*hourMs})
		s.must(err)
		s.feed("b")
		s.run()
		s.expectKeys(outputTopic, "a b")
		s.trim(outputTopic, 1)
		s.loseDisk()
		s.judgeBy(rule, dedup.Options{Window: time.Hour})
		s.expectStop(s.run(), offsets.OutputDeleted)
	})
}
