package simulation

import (
	"context"
	"testing"
	"time"

	"example.com/kafka-dedup/assemble"
	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/stream"
)

// Without the first message's result, the part that begins the second looks like a repeat.
func TestAStandbyDoesNotPassRecordsThatAnAbortHasTaken(t *testing.T) {
	play(t, func(s *scenario) {
		s.useAssemble()
		s.crashAfter(func() {
			time.Sleep(time.Minute)
			s.skipMarkers(outputTopic)
			s.feedParts("older", "1")
			s.feedParts("a", "1", "2", "1")
			time.Sleep(2 * commitInterval)
		})
		if s.skipMarkers(""); s.committed().Mark().Input != 4 || !s.log.AbortHanging(pipelineName+"-0", outputTopic) {
			s.t.Fatalf("no committed transaction hangs: %v", s.committed())
		}
		s.loseDisk()
		_ = s.keepUp() // It may refuse.
		s.feedParts("a", "2")
		s.run()
		s.expectKeys(outputTopic, "a a")
	})
}

func (s *scenario) useAssemble() {
	s.spec.Definition = stage.Unseal(assemble.New(assemble.Options{
		ID: []string{"key"}, Part: "header:part", Total: "header:total", Timeout: time.Hour, Window: assemble.NoWindow,
	}))
}

// feedParts appends those of messages that have two.
func (s *scenario) feedParts(id string, numbers ...string) {
	for _, number := range numbers {
		headers := []stream.Header{stage.TextHeader("part", number), stage.TextHeader("total", "2")}
		_, err := s.log.Append(inputTopic, 0, stream.Record{Key: []byte(id), Value: []byte(number), Headers: headers, TimestampMs: wallMs()})
		s.must(err)
	}
}

// Under the window of the commit that it has read, the first id would have expired.
func TestAStandbyDoesNotTakeALaterOwnersRecordsUnderAnEarlierWindow(t *testing.T) {
	play(t, func(s *scenario) {
		s.use(dedup.Options{Window: time.Second})
		s.run()
		s.use(dedup.Options{Window: time.Hour})
		owners, standbys := s.disk, &memdb.Dir{}
		s.onCall("Bounds of "+outputTopic, 1, func() {
			s.disk = owners
			s.expectToPass("a", "a")
			s.expectToPass("b", "b")
			s.disk = standbys
		})
		s.disk = standbys
		_ = s.keepUp() // It may refuse.
		s.expectToPass("a b c", "c")
	})
}

// An entry's ids are added before it is known to count, and a task may take the store as it is.
func TestAPassThatIsCutShortLeavesNoIDsInTheOpenStore(t *testing.T) {
	playWithState(t, time.Hour, func(s *scenario) {
		s.expectToPass("a", "a")
		s.expectToPass("b", "b")
		for nth := range len(s.stateRecords()) {
			s.loseDisk()
			standby := s.partition()
			ctx, cancel := context.WithCancel(s.t.Context())
			s.onCall(readState, nth+1, cancel)
			_, err := standby.KeepUp(ctx)
			if cancel(); len(standby.Store().Added()) > 0 {
				s.t.Errorf("ids are left after read %d, which ended with %v", nth+1, err)
			}
			s.must(standby.Close())
		}
	})
}
