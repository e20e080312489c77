package confluent

import (
	"sync"
	"sync/atomic"
	"time"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/kafka"
)

// librdkafka gives all partitions of a consumer the same buffers. A pipeline with many
// inputs therefore has narrow consumers, whose buffers are small, and a wide one. A partition
// moves to that while it has a backlog, if there is room.

const (
	// backlogOffsets is how far behind a partition is when it asks for room.
	backlogOffsets = 256
	// wideFor is how long it keeps its room without a backlog.
	wideFor = 10 * time.Second
	// narrowTopics bounds those of one consumer. librdkafka searches a list for each topic of
	// each fetch, so its work grows with the square of their number.
	narrowTopics = 250
)

// narrowLanes has the consumer of each input. The first is the fetcher.
type narrowLanes struct {
	mutex   sync.Mutex
	byInput map[string]*ckafka.Consumer
	more    []*ckafka.Consumer
}

// narrow returns the consumer through which the input is read while it has no backlog.
func (c *Client) narrow() (*ckafka.Consumer, error) {
	n := &c.narrows
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.byInput == nil {
		n.byInput = map[string]*ckafka.Consumer{}
	}
	if consumer := n.byInput[c.options.Input]; consumer != nil {
		return consumer, nil
	}
	consumer, lane := c.fetcher, len(n.byInput)/narrowTopics
	if lane > len(n.more) {
		added, err := c.newFetcher(c.buffers.FetchBytes)
		if err != nil {
			return nil, err
		}
		n.more = append(n.more, added)
	}
	if lane > 0 {
		consumer = n.more[lane-1]
	}
	n.byInput[c.options.Input] = consumer
	return consumer, nil
}

// newFetcher returns a consumer that has bytes for each partition, and serves its events.
func (c *Client) newFetcher(bytes int64) (*ckafka.Consumer, error) {
	consumer, err := ckafka.NewConsumer(c.fetcherConfig(bytes))
	if err == nil {
		c.pending.Go(func() { c.poll(c.open, consumer) })
	}
	return consumer, err
}

// wideLane is the consumer with the large buffers. It is made when it is first needed.
type wideLane struct {
	mutex    sync.Mutex
	consumer *ckafka.Consumer
	readers  int
}

// enterWide returns nil if there is no room. Otherwise call leaveWide afterwards.
func (c *Client) enterWide() *ckafka.Consumer {
	w := &c.wide
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.readers == c.buffers.WidePartitions {
		return nil
	}
	if w.consumer == nil {
		consumer, err := c.newFetcher(c.buffers.WideFetchBytes)
		if err != nil {
			return nil // The partition goes on where it is.
		}
		w.consumer = consumer
	}
	w.readers++
	return w.consumer
}

func (c *Client) leaveWide() {
	c.wide.mutex.Lock()
	defer c.wide.mutex.Unlock()
	c.wide.readers--
}

// laneReader follows a partition through either consumer.
type laneReader struct {
	narrow *ckafka.Consumer
	// current is nil after a failure to move. interrupted carries an Interrupt over a move.
	current     atomic.Pointer[reader]
	interrupted atomic.Bool
	// behind says that the last read left a backlog, and lastBehind when one last did.
	behind     bool
	lastBehind time.Time
}

func (l *laneReader) Read(limit int, wait time.Duration) (kafka.Batch, error) {
	if err := l.move(); err != nil {
		return kafka.Batch{}, err
	}
	if l.interrupted.Swap(false) {
		wait = 0
	}
	batch, err := l.current.Load().Read(limit, wait)
	if l.behind = len(batch.Records) > 0 && batch.End-batch.Next >= backlogOffsets; l.behind {
		l.lastBehind = time.Now()
	}
	return batch, err
}

// move drops what has been fetched ahead, and goes on after the last record that was returned.
func (l *laneReader) move() error {
	old := l.current.Load()
	c := old.client
	consumer, bytes, release := l.narrow, c.buffers.FetchBytes, func() {}
	switch isWide := old.consumer != l.narrow; {
	case isWide && time.Since(l.lastBehind) >= wideFor:
	case !isWide && l.behind:
		if consumer, bytes, release = c.enterWide(), c.buffers.WideFetchBytes, c.leaveWide; consumer == nil {
			return nil
		}
	default:
		return nil
	}
	old.Close()
	next, err := c.follow(consumer, bytes, old.at.Partition, old.next, release)
	if l.current.Store(next); err == nil && consumer != l.narrow {
		c.pending.Go(next.findLeaders)
	}
	return err
}

func (l *laneReader) Interrupt() {
	l.interrupted.Store(true)
	if r := l.current.Load(); r != nil {
		r.Interrupt()
	}
}

func (l *laneReader) Close() {
	if r := l.current.Swap(nil); r != nil {
		r.Close()
	}
}
