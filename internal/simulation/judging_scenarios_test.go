package simulation

import (
	"testing"
	"time"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/stage"
)

func (s *scenario) judgeBy(rule dedup.Rule, options dedup.Options) {
	s.spec.Definition = stage.Unseal(dedup.New(rule, options))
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
