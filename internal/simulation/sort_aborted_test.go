package simulation

import (
	"testing"
	"time"

	"example.com/kafka-dedup/stream"
)

// The letters come in the order of their timestamps, so neither the first nor the last bounds their offsets.
func TestAllAbortedDeadLettersOfHeldRecordsAreWrittenAgain(t *testing.T) {
	play(t, func(s *scenario) {
		s.useSort(time.Second)
		s.limitOutput()
		s.crashAfter(func() {
			time.Sleep(time.Minute)
			s.skipMarkers(deadLetterTopic)
			var records []stream.Record
			for _, key := range "badc" {
				records = append(records, stream.Record{Key: []byte{byte(key)}, Value: make([]byte, 2*recordLimit), TimestampMs: wallMs() + int64(key-'e')})
			}
			_, err := s.log.Append(inputTopic, 0, records...)
			s.must(err)
			time.Sleep(4 * time.Second)
		})
		if s.skipMarkers(""); s.committed().Offset != 4 || !s.log.AbortHanging(pipelineName+"-0", deadLetterTopic) {
			s.t.Fatalf("no committed transaction hangs: %v", s.committed())
		}
		s.run()
		s.expectKeys(deadLetterTopic, "a b c d")
	})
}
