package debounce

import (
	"container/list"

	"example.com/kafka-dedup/internal/store"
)

// arrival is when and where a record of an id was read. Each item of the log begins with one.
type arrival struct {
	id     store.Digest
	offset int64
	// readMs is a wall time by which it had been read, and clock the partition clock then.
	readMs, clock int64
}

func (a *arrival) appendTo(item []byte) []byte {
	return store.AppendNumbers(item, int64(a.id.Hi), int64(a.id.Lo), a.offset, a.readMs, a.clock)
}

func readDigest(item *store.Item) store.Digest {
	return store.Digest{Hi: uint64(item.Number()), Lo: uint64(item.Number())}
}

func readArrival(item *store.Item) arrival {
	return arrival{id: readDigest(item), offset: item.Number(), readMs: item.Number(), clock: item.Number()}
}

// queue is arrivals in input order: first those in segments of the log, then those in
// memory. One in the log cannot be taken out, so it stays until it is the head and is
// found to be out of date.
type queue struct {
	Segments []segment `json:"segments"`

	store  *store.Store
	reader *store.LogReader
	// head is at the first segment's Next, if there is a segment. current says that it
	// is known not to be out of date.
	head      arrival
	afterHead store.Address
	current   bool
	// fresh has an *arrival for each one in memory.
	fresh list.List
}

// segment is a segment of the log, of which the items before Next are done with.
type segment struct {
	store.Segment
	Next store.Address `json:"next"`
}

func (q *queue) open(s *store.Store) error {
	q.store, q.reader = s, s.LogReader(1)
	return q.readHead()
}

func (q *queue) onDisk() bool { return len(q.Segments) > 0 }

// has reports whether the queue has yet to pass an address of its log.
func (q *queue) has(at store.Address) bool { return q.onDisk() && at >= q.Segments[0].Next }

// first returns nil if the queue is empty. Unless it is settled, the result may be out of date.
func (q *queue) first() *arrival {
	switch {
	case q.onDisk():
		return &q.head
	case q.fresh.Len() > 0:
		return q.fresh.Front().Value.(*arrival)
	}
	return nil
}

// settle drops heads that are out of date, at most limit of them, and reports whether none is left.
func (q *queue) settle(limit int, isCurrent func() (bool, error)) (settled bool, err error) {
	for ; q.onDisk() && !q.current; limit-- {
		if limit == 0 {
			return false, nil
		}
		if q.current, err = isCurrent(); err == nil && !q.current {
			err = q.dropHead()
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// doubt says that an id's arrivals in the log may have gone out of date.
func (q *queue) doubt(id store.Digest) { q.current = q.current && q.head.id != id }

func (q *queue) dropHead() error {
	q.Segments[0].Next, q.current = q.afterHead, false
	if q.afterHead == q.Segments[0].End {
		q.dropSegment()
	}
	return q.readHead()
}

func (q *queue) dropSegment() {
	q.store.Spend(q.Segments[0].Segment)
	q.Segments = q.Segments[1:]
}

func (q *queue) readHead() error {
	if !q.onDisk() {
		return nil
	}
	data, next, err := q.reader.Read(q.Segments[0].Next)
	if err != nil {
		return err
	}
	q.reader.Shed()
	item := store.ReadItem(data)
	q.head, q.afterHead = readArrival(&item), next
	return item.Err()
}

// write moves the arrivals in memory to a new segment. add writes the item of one.
func (q *queue) write(add func(*store.LogWriter, *arrival)) error {
	if q.fresh.Len() == 0 {
		return nil
	}
	written, err := q.store.WriteSegment(func(w *store.LogWriter) {
		for q.fresh.Len() > 0 {
			add(w, q.fresh.Remove(q.fresh.Front()).(*arrival))
		}
	})
	if err != nil {
		return err
	}
	q.Segments = append(q.Segments, segment{written, written.Start})
	return q.readHead()
}
