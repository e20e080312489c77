package task

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/testkit/expect"
)

func TestABriefCompactionOfAnIdleInputIsCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, done := newLog(t, 3), make(chan error)
		go func() {
			done <- runUntil(t, newState(log.Client("p", "in"), byKey, &memdb.Dir{}), NoEnd, 6*settingsEvery)
		}()
		for _, policy := range []string{"compact", "delete"} {
			time.Sleep(2 * settingsEvery)
			expect.NoError(t, log.Configure("in", kafka.Config{"cleanup.policy": policy}))
		}
		<-done
		mark, err := mark.Parse(log.Offset("p", "in", 0).Metadata)
		if expect.NoError(t, err); mark.InputCompacted != 3 {
			t.Errorf("the input is distrusted below offset %d, want 3", mark.InputCompacted)
		}
	})
}
