package consumer

import (
	"errors"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const (
	pollWaitMs = 50
	// burstEvents is how many events are taken before handlers are started.
	burstEvents = 1000
	// stallLimit is how long all partitions wait for a full one to make room.
	// Then it is paused, which costs what was fetched ahead.
	stallLimit = 20 * time.Millisecond
	// warnEvery is how often one kind of temporary error is logged.
	warnEvery = 10 * time.Second
)

// poll takes a burst of events. It never waits long for a handler, so the
// consumer keeps its place in the group.
func (s *subscription) poll() {
	s.resume()
	for count, waitMs := 0, pollWaitMs; count < burstEvents && s.running.Err() == nil; count, waitMs = count+1, 0 {
		event := s.client.Poll(waitMs)
		if event == nil {
			break
		}
		s.receive(event)
	}
	s.locked(s.dispatcher.dispatch)
}

func (s *subscription) receive(event kafka.Event) {
	switch event := event.(type) {
	case *kafka.Message:
		if err := event.TopicPartition.Error; err != nil {
			s.report(err)
		} else if p := s.reader(event.TopicPartition); p != nil {
			s.hold(p, newRecord(event, s.Group))
		}
	case kafka.PartitionEOF:
		if p := s.reader(kafka.TopicPartition(event)); p != nil {
			s.locked(func() {
				if p.reachEnd(int64(event.Offset)) {
					s.commitWanted.send()
				}
			})
		}
	case kafka.Error:
		s.report(event)
	}
}

// reader returns the partition that has read up to an offset, or nil if the
// run is ending.
func (s *subscription) reader(at kafka.TopicPartition) *partition {
	p := s.partitions[partitionOf(at)]
	if p != nil && int64(at.Offset) < p.start {
		s.fail(fmt.Errorf("partition %s does not reach offset %d, where it was to start: "+
			"if the topic was recreated or truncated, reset the offset", p.name(), p.start))
		return nil
	}
	return p
}

func (s *subscription) report(err error) {
	if isFatal(err) {
		s.fail(fmt.Errorf("reading from Kafka: %w", err))
		return
	}
	failure, _ := errors.AsType[kafka.Error](err)
	if time.Since(s.warned[failure.Code()]) >= warnEvery {
		s.warned[failure.Code()] = time.Now()
		s.Log.Warn("cannot read from Kafka; still trying", "error", err)
	}
}

func (s *subscription) hold(p *partition, record Record) {
	s.mutex.Lock()
	s.dispatcher.add(p, p.hold(record))
	if s.StartAtEnd && p.target == unknown { // Otherwise a restart would begin at a later end.
		p.target = p.position()
		s.commitWanted.send()
	}
	full := len(p.held) >= s.HeldRecords || p.heldBytes >= s.shareBytes()
	if full {
		s.dispatcher.dispatch()
	}
	s.mutex.Unlock()
	if full && !s.await(stallLimit, func() bool { return s.hasRoom(p) }) {
		s.setPaused(p, true)
	}
}

func (s *subscription) shareBytes() int { return s.HeldBytes / len(s.partitions) }

func (s *subscription) hasRoom(p *partition) bool {
	return len(p.held) <= s.HeldRecords/2 && p.heldBytes <= s.shareBytes()/2
}

func (s *subscription) resume() {
	for _, p := range s.partitions {
		if p.paused && s.await(0, func() bool { return s.hasRoom(p) }) {
			s.setPaused(p, false)
		}
	}
}

func (s *subscription) setPaused(p *partition, paused bool) {
	if p.paused == paused {
		return
	}
	change := s.client.Resume
	if p.paused = paused; paused {
		change = s.client.Pause
	}
	if err := change([]kafka.TopicPartition{p.at(unknown)}); err != nil {
		s.fail(fmt.Errorf("pausing or resuming partition %s: %w", p.name(), err))
	}
}
