package confluent

import (
	"context"
	"slices"
	"sync"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/wait"
)

const (
	// separateQueries is how many queries of one kind may be on their way by themselves.
	separateQueries = 4
	// mergedTimeoutMs is short, since one partition without a leader holds up a whole query.
	mergedTimeoutMs = 1000
)

// merger turns the offset queries of many tasks into few. A query holds a thread while
// it waits, and hundreds of tasks may ask at the same moment.
type merger struct {
	mutex sync.Mutex
	kinds map[queryKind]*queries
}

// queryKind is all of a query but its partitions.
type queryKind struct {
	client offsetLister
	topic  string
	which  ckafka.Offset
}

// queries are those of one kind.
type queries struct {
	separate int
	// next gathers partitions while another merged query is on its way.
	next    *mergedQuery
	merging bool
}

type mergedQuery struct {
	partitions []int32
	done       chan struct{}
	answers    map[int32]Answer
}

// list is listOffsets. The request that gives its answer begins after the call.
func (m *merger) list(ctx context.Context, calls *sync.WaitGroup, kind queryKind, partitions []int32) ([]int64, error) {
	if merged, leave := m.enter(calls, kind, partitions); merged == nil {
		defer leave()
	} else if found, ok := merged.await(ctx, partitions); ok {
		return found, nil
	}
	return wait.Call(ctx, calls, func() ([]int64, error) { return listOffsets(kind.client, kind.topic, partitions, kind.which) })
}

// enter returns the merged query that has the partitions, or else lets the caller ask by itself.
func (m *merger) enter(calls *sync.WaitGroup, kind queryKind, partitions []int32) (merged *mergedQuery, leave func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.kinds == nil {
		m.kinds = map[queryKind]*queries{}
	}
	if m.kinds[kind] == nil {
		m.kinds[kind] = &queries{}
	}
	q := m.kinds[kind]
	if q.separate < separateQueries {
		q.separate++
		return nil, func() {
			m.mutex.Lock()
			defer m.mutex.Unlock()
			q.separate--
		}
	}
	if q.next == nil {
		q.next = &mergedQuery{done: make(chan struct{})}
	}
	if q.next.partitions = append(q.next.partitions, partitions...); !q.merging {
		q.merging = true
		calls.Go(func() { m.askMerged(kind, q) })
	}
	return q.next, nil
}

func (m *merger) askMerged(kind queryKind, q *queries) {
	for {
		m.mutex.Lock()
		merged := q.next
		q.next, q.merging = nil, merged != nil
		m.mutex.Unlock()
		if merged == nil {
			return
		}
		slices.Sort(merged.partitions)
		// Whoever gets no answer asks again by itself, and so learns its own error.
		merged.answers, _ = askOffsets(kind.client, kind.topic, slices.Compact(merged.partitions), kind.which, mergedTimeoutMs)
		close(merged.done)
	}
}

func (q *mergedQuery) await(ctx context.Context, partitions []int32) (found []int64, all bool) {
	select {
	case <-q.done:
	case <-ctx.Done():
		return nil, false
	}
	for _, partition := range partitions {
		answer, answered := q.answers[partition]
		if !answered || answer.Err != nil {
			return nil, false
		}
		found = append(found, answer.Offset)
	}
	return found, true
}
