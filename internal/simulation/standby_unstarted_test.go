package simulation

import (
	"testing"
	"time"

	"example.com/kafka-dedup/internal/mark"
)

// keepUp makes one pass of a standby on the scenario's disk.
func (s *scenario) keepUp() error {
	standby := s.partition()
	_, err := standby.KeepUp(s.t.Context())
	s.must(standby.Close())
	return err
}

func TestAStandbyLeavesTheStartToTheFirstTask(t *testing.T) {
	play(t, func(s *scenario) {
		s.spec.Start.Latest = true
		s.must(s.keepUp())
		s.feed("early")
		s.run()
		s.expectToPass("a", "a")
		s.expectKeys(outputTopic, "a")
	})
}

func TestAStandbyHidesNoIDsThatWerePreloaded(t *testing.T) {
	playWithState(t, time.Hour, func(s *scenario) {
		s.edit(mark.Remember, "a", 0)
		s.must(s.keepUp())
		s.edit(mark.Remember, "b", 0)
		s.expectToPass("a b c", "c")
	})
}
