package shared

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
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
	// writing are those that the chunks come from.
	writing []*Seat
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
		if err := p.commit(ctx, r.writing, commits); err != nil {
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
		case dismissed:
			seat.dropQueue()
		default:
		}
		if seat.phase == taken || !seat.held { //rule:sides-with-offset
			if r.chunks = append(r.chunks, seat.queue.chunks...); len(seat.queue.chunks) > 0 {
				r.writing = append(r.writing, seat)
			}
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
func (p *producer) collect(ctx context.Context, committing []*Seat) (map[*Seat]mark.Commit, error) {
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
	commits := map[*Seat]mark.Commit{}
	for _, seat := range committing {
		if seat.phase == taken {
			commits[seat] = *seat.offset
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
	return p.undecided(ctx, seats[0].feed.cluster, addresses)
}

// undecided asks about each topic once.
func (p *producer) undecided(ctx context.Context, cluster kafka.Cluster, addresses []address) (ends, error) {
	partitions, found := map[string][]int32{}, ends{}
	for _, at := range addresses {
		partitions[at.topic] = append(partitions[at.topic], at.partition)
	}
	topics := slices.Sorted(maps.Keys(partitions))
	ranges := make([][]offsets.Range, len(topics))
	if err := p.each(len(topics), func(i int) (err error) {
		ranges[i], err = cluster.Undecided(ctx, topics[i], partitions[topics[i]]...)
		return err
	}); err != nil {
		return nil, err
	}
	for i, topic := range topics {
		for j, partition := range partitions[topic] {
			found[address{topic, partition}] = ranges[i][j]
		}
	}
	return found, nil
}

// each calls ask with the numbers below count, and returns the first error.
func (p *producer) each(count int, ask func(i int) error) error {
	errs := make([]error, count)
	var asking sync.WaitGroup
	for i := range count {
		if p.options.Concurrent && count > 1 {
			asking.Go(func() { errs[i] = ask(i) })
		} else if err := ask(i); err != nil {
			return err
		}
	}
	asking.Wait()
	return cmp.Or(errs...)
}

// commit is parts 3 to 5. Every record has been accepted.
func (p *producer) commit(ctx context.Context, writing []*Seat, commits map[*Seat]mark.Commit) error {
	if err := p.checkTopics(ctx, writing, commits); err != nil { //rule:shared-topics-before-commit
		return err
	}
	if len(writing) == 0 && len(commits) == 0 {
		return nil
	}
	if err := p.checkMember(ctx); err != nil { //rule:member-after-records
		return err
	}
	if len(commits) == 0 {
		return p.inner.Commit(ctx)
	}
	offsets := map[kafka.Address]mark.Commit{}
	for seat, commit := range commits {
		offsets[kafka.Address{Topic: seat.feed.input, Partition: seat.partition}] = commit
	}
	if err := p.inner.SendOffsets(ctx, offsets); err != nil {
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
func (p *producer) readBack(ctx context.Context, commits map[*Seat]mark.Commit) error {
	sent := map[*feed]map[int32]mark.Commit{}
	for seat, commit := range commits {
		if sent[seat.feed] == nil {
			sent[seat.feed] = map[int32]mark.Commit{}
		}
		sent[seat.feed][seat.partition] = commit
	}
	feeds := feedsOf(slices.Collect(maps.Keys(commits)))
	return p.each(len(feeds), func(i int) error {
		found, err := feeds[i].cluster.AllCommitted(ctx, slices.Sorted(maps.Keys(sent[feeds[i]])))
		if err == nil && !maps.Equal(found, sent[feeds[i]]) {
			err = errors.New("offsets were committed, but the group has other commits")
		}
		return err
	})
}

func (p *producer) checkMember(ctx context.Context) error {
	return p.options.Group.ConfirmMember(ctx, p.member)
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
