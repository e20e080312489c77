package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// dispatcher gives held records to the caller. The subscription's mutex is
// held for each call.
type dispatcher interface {
	// add notes a record that has just been read.
	add(p *partition, e *entry)
	// dispatch starts whatever can start.
	dispatch()
	// drained says that a draining partition has no work left to wait for.
	drained(p *partition) bool
	// forget drops the waiting work of a released partition.
	forget(p *partition)
}

// subscription is one run. One goroutine polls and hands partitions over, one
// commits, and the dispatcher starts others for the handlers.
type subscription struct {
	Config
	client     *kafka.Consumer
	dispatcher dispatcher
	// commitEvery is zero where the caller asks for each commit.
	commitEvery time.Duration

	// running ends with the caller's context, or on the first failure.
	running  context.Context
	stop     context.CancelFunc
	handlers sync.WaitGroup
	// progress wakes the polling goroutine, and commitWanted the committing one.
	progress, commitWanted signal
	// warned belongs to the polling goroutine.
	warned map[kafka.ErrorCode]time.Time

	mutex sync.Mutex
	// partitions is changed by the polling goroutine alone.
	partitions map[TopicPartition]*partition
	failure    error
}

// signal wakes one goroutine. Sending never blocks, and a signal is never lost.
type signal chan struct{}

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func newSubscription(config Config) (*subscription, error) {
	config, err := config.resolved()
	if err != nil {
		return nil, err
	}
	return &subscription{
		Config: config, partitions: map[TopicPartition]*partition{}, warned: map[kafka.ErrorCode]time.Time{},
		progress: make(signal, 1), commitWanted: make(signal, 1),
	}, nil
}

func (s *subscription) run(ctx context.Context) (err error) {
	if s.client, err = newClient(s.Config); err != nil {
		return err
	}
	s.running, s.stop = context.WithCancel(ctx)
	defer s.stop()
	stopCommitting := s.startCommitting()

	if len(s.Topics) == 0 {
		s.assign(s.Partitions, s.client.Assign)
	} else if err := s.client.SubscribeTopics(s.Topics, s.rebalance); err != nil {
		s.fail(fmt.Errorf("subscribing to %v: %w", s.Topics, err))
	}
	for s.running.Err() == nil {
		s.poll()
	}
	err = s.handOver(s.owned())
	s.close(stopCommitting)
	s.handlers.Wait()

	s.mutex.Lock()
	defer s.mutex.Unlock()
	if errors.Is(err, s.failure) {
		return err
	}
	return errors.Join(s.failure, err)
}

// close frees the client, which must outlive a commit in flight. Where the
// brokers are silent, both are left to time out in the background.
func (s *subscription) close(stopCommitting func()) {
	const closeTimeout = 5 * time.Second
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		stopCommitting()
		_ = s.client.Close() // It fails only after a fatal error, and frees the client even so.
	}()
	select {
	case <-closed:
	case <-time.After(closeTimeout):
		s.Log.Warn("Kafka does not answer; leaving the group in the background")
	}
}

// fail ends the run. The first cause is the one that is returned.
func (s *subscription) fail(err error) {
	s.locked(func() {
		if s.failure == nil {
			s.failure = err
		}
	})
	s.stop()
}

func (s *subscription) locked(action func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	action()
}

func (s *subscription) offsetsInKafka() bool { return s.OnAssign == nil }

// await lets the polling goroutine wait for a condition, which is tested under
// the mutex. It returns false if the time ran out.
func (s *subscription) await(limit time.Duration, condition func() bool) (met bool) {
	const recheck = 100 * time.Millisecond // Nothing signals that an assignment is lost.
	for deadline := time.Now().Add(limit); ; {
		if s.locked(func() { met = condition() }); met || !time.Now().Before(deadline) {
			return met
		}
		select {
		case <-s.progress:
		case <-time.After(min(recheck, time.Until(deadline))):
		}
	}
}
