package confluent

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// slowLister has ten offsets for each number of a partition, and no leader for partition 7.
type slowLister struct {
	offsetLister
	requests atomic.Int32
}

func (s *slowLister) OffsetsForTimes(query []ckafka.TopicPartition, _ int) ([]ckafka.TopicPartition, error) {
	s.requests.Add(1)
	time.Sleep(time.Millisecond)
	for i := range query {
		if query[i].Offset = ckafka.Offset(10 * query[i].Partition); query[i].Partition == 7 {
			query[i].Error = errors.New("no leader")
		}
	}
	return query, nil
}

func TestManyTasksShareFewQueriesAndEachGetsItsOwnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var queries offsetQueries
		var calls sync.WaitGroup
		lister := &slowLister{}
		for partition := range int32(200) {
			calls.Go(func() {
				found, err := queries.list(t.Context(), &calls, queryKind{lister, ckafka.OffsetEnd, anyLeader}, fmt.Sprint("out-", partition%9), []int32{partition})
				if (err != nil) != (partition == 7) || err == nil && found[0] != 10*int64(partition) {
					t.Errorf("partition %d got %v, %v", partition, found, err)
				}
			})
		}
		calls.Wait()
		if requests := lister.requests.Load(); requests > requestsAtOnce+3 {
			t.Errorf("they took %d requests", requests)
		}
	})
}
