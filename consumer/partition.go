package consumer

import "context"

// unknown is an offset that only the broker can tell.
const unknown int64 = -1

// entry is a record that has been read.
type entry struct {
	Record
	confirmed bool
}

// partition is one ownership of a partition. When the same partition comes
// back it is a new value, so late work of the old one cannot move its offset.
// The subscription's mutex guards it.
type partition struct {
	TopicPartition
	// owned is the handlers' context. It ends when the partition is released.
	owned   context.Context
	release context.CancelFunc
	// active ends no later than owned. After that no handler is called for it.
	active     context.Context
	deactivate context.CancelFunc
	// steady ends when a hand-over begins, or the run is to end.
	steady     context.Context
	startDrain context.CancelFunc

	// held runs, in the order read, from the oldest unconfirmed record.
	held      []*entry
	heldBytes int
	paused    bool
	// start is where reading began, and next follows all that has been read.
	start, next int64
	// rewound says that held may be out of offset order.
	rewound bool

	// target is the offset to commit, and committed the last that Kafka took.
	target, committed int64
	// waiters learn how the next commit ends.
	waiters []chan<- error
}

func newPartition(ctx context.Context, id TopicPartition, start int64) *partition {
	p := &partition{TopicPartition: id, start: start, next: start, target: start, committed: start}
	p.owned, p.release = context.WithCancel(context.WithoutCancel(ctx))
	p.active, p.deactivate = context.WithCancel(p.owned)
	p.steady, p.startDrain = context.WithCancel(ctx)
	return p
}

// position is the only source of committed offsets: all that was read below
// it is confirmed.
func (p *partition) position() int64 {
	if len(p.held) == 0 {
		return p.next
	}
	position := min(p.held[0].Offset, p.next)
	for i := 0; p.rewound && i < len(p.held); i++ {
		position = min(position, p.held[i].Offset)
	}
	return position
}

// noteRewind follows librdkafka back after the log was truncated or the topic
// recreated. The offsets from there on now belong to other records.
func (p *partition) noteRewind(offset int64) {
	p.rewound = len(p.held) > 0 && (p.rewound || offset < p.next)
	p.target = min(p.target, offset)
}

func (p *partition) hold(record Record) *entry {
	p.noteRewind(record.Offset)
	e := &entry{Record: record}
	p.held, p.heldBytes, p.next = append(p.held, e), p.heldBytes+record.sizeBytes(), record.Offset+1
	return e
}

// confirm must be called at most once for an entry.
func (p *partition) confirm(e *entry) {
	p.heldBytes -= e.sizeBytes()
	e.confirmed, e.Key, e.Value, e.Headers = true, nil, nil, nil
	for len(p.held) > 0 && p.held[0].confirmed {
		p.held[0] = nil
		p.held = p.held[1:]
	}
}

// reachEnd skips the markers and aborted records before a partition's end, so
// that its lag reaches zero. It says whether there is something new to commit.
func (p *partition) reachEnd(end int64) bool {
	p.noteRewind(end)
	caughtUp := len(p.held) == 0 && p.target == p.next
	if p.next = end; caughtUp {
		p.target = end
	}
	return caughtUp && p.target != p.committed
}

// answer tells the oldest waiters how their commit has ended.
func (p *partition) answer(count int, err error) {
	for _, waiter := range p.waiters[:count] {
		waiter <- err
	}
	p.waiters = p.waiters[count:]
}

func (p *partition) draining() bool { return p.steady.Err() != nil }

func (p *partition) released() bool { return p.owned.Err() != nil }
