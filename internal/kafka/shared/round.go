package shared

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// This file is the guarantee for one transaction of a shared producer. It keeps the
// order of task/batch.go for every task at once:
//
//  1. Records. Those that a task has put behind others wait until these are accepted.
//  2. The tasks that commit learn where their records end, and hand in their offsets.
//  3. The check: the topics are the same, and the process is still in its group.
//  4. The offsets, if there are any.
//  5. The commit. One with offsets counts only once they can be read back.
//
// A partition's next owner fences this producer, because the last mark names it. The
// check covers a mark that was lost. Offsets can be removed only from an empty group,
// so no mark has been lost while this member is in it. If it is evicted later, the records
// are already in the log, and the next owner waits until they are decided.

// round is what one transaction has taken from the seats.
type round struct {
	chunks []*chunk
	// committing are the seats whose tasks wait in Flush or Commit.
	committing []*Seat
}

// sendError is a failure to write a round's records, which any of its partitions may have caused.
type sendError struct{ error }

func (e sendError) Unwrap() error { return e.error }

func (p *producer) round(ctx context.Context) error {
	// A process that was paused for long should not write at all. Its records would be
	// aborted, but until then they would hold up the readers.
	if err := p.checkMember(ctx); err != nil { //rule:member-before-records
		return err
	}
	r := p.take() //rule:take-round
	if err := p.send(ctx, r.chunks); err != nil {
		return sendError{err}
	}
	commits, err := p.collect(ctx, r.committing)
	if err != nil {
		return err
	}
	began := time.Now()
	if len(r.chunks) > 0 || len(commits) > 0 {
		if err := p.commit(ctx, commits); err != nil {
			return err
		}
	}
	p.release(r.committing, time.Since(began))
	return nil
}

// take empties the queues that may be committed now.
func (p *producer) take() (r round) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.schedule.noteBegin(time.Now())
	for _, seat := range p.seats {
		switch seat.phase {
		case called:
			seat.setPhase(late)
		case waiting:
			seat.phase, r.committing = taken, append(r.committing, seat)
		default:
		}
		if seat.phase == taken || !seat.held { //rule:sides-with-offset
			r.chunks = append(r.chunks, seat.queue.chunks...)
			seat.inRound = len(seat.queue.chunks) > 0 || seat.phase == taken
			seat.dropQueue()
		} else if len(seat.queue.chunks) > 0 {
			p.schedule.noteRecords(time.Now(), false)
		}
		signal(seat.changed) // There is room again.
	}
	written := map[address]bool{}
	for _, c := range r.chunks {
		written[c.address] = true
	}
	p.schedule.noteWidth(len(written))
	return r
}

// send is part 1. Each partition gets its first records early, so that one request adds
// them all to the transaction.
func (p *producer) send(ctx context.Context, chunks []*chunk) error {
	slices.SortStableFunc(chunks, func(a, b *chunk) int { return cmp.Or(a.behind-b.behind, a.index-b.index) })
	for i, c := range chunks {
		if err := p.inner.SendTo(ctx, c.topic, c.partition, c.records); err != nil {
			return err
		}
		last := i+1 == len(chunks) || chunks[i+1].behind != c.behind //rule:shared-sides-first
		if c.free(); last {
			if err := p.inner.Flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// collect is part 2. Between Flush and Commit a task runs nothing that can take long.
func (p *producer) collect(ctx context.Context, committing []*Seat) (map[int32]mark.Commit, error) {
	if len(committing) == 0 {
		return nil, nil
	}
	ends, err := p.readEnds(ctx, committing)
	if err != nil {
		return nil, err
	}
	p.mutex.Lock()
	for _, seat := range committing {
		if seat.phase == taken && seat.offset == nil {
			seat.ends, seat.phase = ends, flushed
			p.awaited++
			signal(seat.changed)
		}
	}
	p.mutex.Unlock()
	p.awaitSeats(never)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	commits := map[int32]mark.Commit{}
	for _, seat := range committing {
		if seat.phase == taken {
			commits[seat.partition] = *seat.offset
		}
	}
	return commits, p.err()
}

// ends has the offsets from the last stable one to the high watermark.
type ends map[address]offsets.Range

// readEnds asks for those of the partitions that the seats' batches have written to with Send.
func (p *producer) readEnds(ctx context.Context, seats []*Seat) (ends, error) {
	var addresses []address
	p.mutex.Lock()
	for _, seat := range seats {
		for _, topic := range seat.batchTopics {
			addresses = append(addresses, address{topic, seat.partition})
		}
	}
	p.mutex.Unlock()
	return undecided(ctx, p.options.Cluster, addresses)
}

// undecided makes one request for each topic.
func undecided(ctx context.Context, cluster kafka.Cluster, addresses []address) (ends, error) {
	partitions, found := map[string][]int32{}, ends{}
	for _, at := range addresses {
		partitions[at.topic] = append(partitions[at.topic], at.partition)
	}
	for _, topic := range slices.Sorted(maps.Keys(partitions)) {
		ranges, err := cluster.Undecided(ctx, topic, partitions[topic]...)
		if err != nil {
			return nil, err
		}
		for i, partition := range partitions[topic] {
			found[address{topic, partition}] = ranges[i]
		}
	}
	return found, nil
}

// commit is parts 3 to 5. Every record has been accepted.
func (p *producer) commit(ctx context.Context, commits map[int32]mark.Commit) error {
	if err := p.checkTopics(ctx); err != nil { //rule:shared-topics-before-commit
		return err
	}
	if err := p.checkMember(ctx); err != nil { //rule:member-after-records
		return err
	}
	if len(commits) == 0 {
		return p.inner.Commit(ctx)
	}
	if err := p.inner.SendOffsets(ctx, commits); err != nil {
		return err
	}
	// A partition may have only an offset here, which holds its next owner up from now on.
	if err := p.checkMember(ctx); err != nil { //rule:member-after-offsets
		return err
	}
	if err := p.inner.Commit(ctx); err != nil {
		return err
	}
	return p.readBack(ctx, commits) //rule:await-shared-offsets
}

// readBack is recovery's AwaitCommit for all partitions of a round.
func (p *producer) readBack(ctx context.Context, commits map[int32]mark.Commit) error {
	found, err := p.options.Cluster.AllCommitted(ctx, slices.Sorted(maps.Keys(commits)))
	if err == nil && !maps.Equal(found, commits) {
		err = errors.New("offsets were committed, but the group has other commits")
	}
	return err
}

func (p *producer) checkMember(ctx context.Context) error {
	return p.options.Group.ConfirmMember(ctx, p.member)
}

// checkTopics does for records that are committed early what a task does before its own
// commit. Each task then finds the stop for itself, when it recovers.
func (p *producer) checkTopics(ctx context.Context) error {
	now, err := p.describeTopics(ctx)
	if err == nil && now != p.topics {
		err = fmt.Errorf("topic %s or %s has been recreated, or has gained partitions", p.options.Input, p.options.Output)
	}
	return err
}

func (p *producer) describeTopics(ctx context.Context) (topics [2]kafka.Topic, err error) {
	if topics[0], err = p.options.Cluster.Topic(ctx, p.options.Input); err == nil {
		topics[1], err = p.options.Cluster.Topic(ctx, p.options.Output)
	}
	return topics, err
}

// release tells the tasks that their commits count.
func (p *producer) release(committing []*Seat, took time.Duration) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.schedule.noteEnd(time.Now(), took, len(committing) > 0)
	for _, seat := range p.seats {
		if seat.inRound {
			seat.inRound = false
			signal(seat.changed)
		}
	}
	for _, seat := range committing {
		if seat.phase == taken {
			seat.phase, seat.offset, seat.ends, seat.batchTopics, seat.open, seat.held = writing, nil, nil, nil, false, false
		}
	}
}
