package consumer

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// batcher delivers batches, one call at a time and each partition in turn.
type batcher struct {
	Batches
	*subscription
	handler BatchHandler

	// pending has the unconfirmed batch of each partition that holds records.
	pending map[*partition]*pendingBatch
	due     []*pendingBatch
	// calling is the batch for which the caller's code is running, or nil.
	calling *pendingBatch
}

// pendingBatch is the state of a batch across all its deliveries.
type pendingBatch struct {
	batcher   *batcher
	partition *partition
	// entries and next are set by the first delivery.
	entries []*entry
	next    int64

	deliveries int
	// awaited says that a delivery has neither timed out nor been confirmed.
	awaited bool
	// stuck says that the caller is to be told before the next delivery.
	stuck     bool
	confirmed bool
	timer     *time.Timer
}

func (b *batcher) add(p *partition, _ *entry) {
	if b.pending[p] == nil {
		b.pending[p] = &pendingBatch{batcher: b, partition: p}
		b.due = append(b.due, b.pending[p])
	}
}

func (b *batcher) dispatch() {
	for b.calling == nil && len(b.due) > 0 {
		next := b.due[0]
		b.due = b.due[1:]
		switch {
		case next.confirmed || next.partition.draining():
		case next.stuck:
			next.reportStuck()
		default:
			next.deliver()
		}
	}
}

func (b *batcher) drained(p *partition) bool {
	inCall := b.calling != nil && b.calling.partition == p
	return !inCall && (b.pending[p] == nil || !b.pending[p].awaited)
}

func (b *batcher) forget(p *partition) {
	if open := b.pending[p]; open != nil {
		open.stopTimer()
	}
	delete(b.pending, p)
	b.due = slices.DeleteFunc(b.due, func(due *pendingBatch) bool { return due.partition == p })
}

// call runs the caller's code without the mutex. Then it runs afterwards with the mutex.
func (b *batcher) call(p *pendingBatch, code func() error, afterwards func()) {
	b.calling = p
	b.handlers.Go(func() {
		err := catchPanic(code)
		failed := err != nil && !errors.Is(err, ErrRevoked) && !p.partition.released()
		if failed {
			b.fail(fmt.Errorf("the batch of %s before offset %d: %w", p.partition.name(), p.next, err))
		}
		b.locked(func() {
			if b.calling = nil; failed {
				p.awaited = false
			}
			afterwards()
			b.dispatch()
		})
		b.progress.send()
	})
}

func (p *pendingBatch) deliver() {
	b := p.batcher
	if p.deliveries == 0 {
		p.entries = slices.Clone(p.partition.held[:min(b.Size, len(p.partition.held))])
		p.next = p.entries[len(p.entries)-1].Offset + 1
	}
	p.deliveries++
	p.awaited = true
	batch := p.batch()
	p.dueAfter(b.ConfirmTimeout, func() {
		p.awaited, p.stuck = false, batch.Redeliveries >= b.Redeliveries
		b.progress.send()
	})
	b.call(p, func() error {
		if batch.Redeliveries > 0 {
			b.Log.Warn("a batch was not confirmed in time", "partition", batch.name(), "offset", batch.Records[0].Offset, "redeliveries", batch.Redeliveries)
		}
		return b.handler(p.partition.owned, batch)
	}, func() {})
}

func (p *pendingBatch) reportStuck() {
	b, batch := p.batcher, p.batch()
	wait := backOff(b.Backoff, b.MaxBackoff, batch.Redeliveries-b.Redeliveries+1)
	b.call(p, func() error {
		b.Log.Error("a batch is stuck", "partition", batch.name(), "offset", batch.Records[0].Offset, "redeliveries", batch.Redeliveries)
		if b.OnStuck == nil {
			return nil
		}
		return b.OnStuck(batch)
	}, func() { p.dueAfter(wait, func() { p.stuck = false }) })
}

func (p *pendingBatch) batch() *Batch {
	records := make([]Record, len(p.entries))
	for i, e := range p.entries {
		records[i] = e.Record
	}
	return &Batch{p.partition.TopicPartition, records, p.next, p.deliveries - 1, p}
}

func (p *pendingBatch) open() bool { return !p.confirmed && !p.partition.released() }

// dueAfter queues the batch again after a wait, unless it is closed by then.
func (p *pendingBatch) dueAfter(wait time.Duration, prepare func()) {
	if !p.open() {
		return
	}
	b := p.batcher
	p.timer = time.AfterFunc(wait, func() {
		b.locked(func() {
			if p.open() {
				prepare()
				b.due = append(b.due, p)
				b.dispatch()
			}
		})
	})
}

func (p *pendingBatch) stopTimer() {
	if p.timer != nil {
		p.timer.Stop()
	}
}

func (p *pendingBatch) confirm() {
	if !p.open() {
		return
	}
	b := p.batcher
	p.confirmed = true
	p.stopTimer()
	for _, e := range p.entries {
		p.partition.confirm(e)
	}
	if delete(b.pending, p.partition); len(p.partition.held) > 0 {
		b.add(p.partition, nil)
	}
	b.dispatch()
	b.progress.send()
}

func (p *pendingBatch) commit(result chan<- error) {
	p.confirm()
	switch {
	case !p.confirmed:
		result <- ErrRevoked
	case !p.batcher.offsetsInKafka():
		result <- nil
	case !p.partition.released():
		p.batcher.requestCommit(p.partition, result)
	case p.partition.committed >= p.next:
		result <- nil
	default:
		result <- ErrRevoked
	}
}
