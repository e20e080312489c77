package reorder

import (
	"slices"

	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

// entryBytes is what a record in memory costs beyond its own size.
const entryBytes = 96

// queue holds records in the order of their keys. New ones gather in memory;
// a spill or a save writes them as a sorted run, and the runs are merged as they are read.
// So each record is written at most once, and only a large one is read twice.
type queue struct {
	store *store.Store
	saved
	fresh buffer
	// heads are the runs by their next key.
	heads  heap[*run]
	item   []byte
	copies store.Copies
}

// saved is what the store keeps of the stage.
type saved struct {
	// Runs are in the order of their offsets.
	Runs    []*run `json:"runs"`
	Records int64  `json:"records"`
	// EventMs is the latest time that has been held, capped at the wall clock.
	EventMs int64 `json:"event"`
}

// run is the unreleased part of a sorted segment. Each item is a time and a record.
type run struct {
	store.Segment
	Next store.Address `json:"next"`
	Head key           `json:"head"`
	// Oldest is the least offset that it ever held.
	Oldest int64 `json:"oldest"`
	// reader is nil until the run is needed.
	reader *store.LogReader
	// headBytes is the size of the next item, or 0 before it has been read.
	headBytes int
}

func (q *queue) load() error {
	if err := store.Attach(q.store, q, &q.saved); err != nil {
		return err
	}
	for _, r := range q.Runs {
		q.heads.push(keyed[*run]{r.Head, r})
	}
	return nil
}

func (q *queue) add(timeMs int64, record *stream.Record) {
	q.store.Touch()
	q.item = store.AppendRecord(store.AppendNumbers(q.item[:0], timeMs), record)
	q.fresh.add(keyed[[]byte]{key{timeMs, record.Offset}, store.Keepable(&q.item)})
	q.Records++
}

// onDisk reports whether the first record lies in a run.
func (q *queue) onDisk() bool {
	return len(q.heads) > 0 && (q.fresh.empty() || q.heads[0].before(q.fresh.first().key))
}

// first returns the least key. There must be one.
func (q *queue) first() key {
	if q.onDisk() {
		return q.heads[0].key
	}
	return q.fresh.first().key
}

// reserveFirst reports whether there is room to send the first record.
func (q *queue) reserveFirst() (bool, error) {
	if !q.onDisk() {
		return q.store.Reserve(int64(len(q.fresh.first().value))), nil
	}
	r := q.heads[0].value
	if r.headBytes == 0 {
		if _, err := q.readHead(r); err != nil {
			return false, err
		}
	}
	return q.store.Reserve(int64(r.headBytes)), nil
}

// firstRecord returns a record that is valid until the next step.
func (q *queue) firstRecord(headers []stream.Header) (stream.Record, error) {
	var data []byte
	if q.onDisk() {
		read, _, err := q.read(q.heads[0].value)
		if err != nil {
			return stream.Record{}, err
		}
		data = q.copies.Add(read)
	} else {
		data = q.fresh.first().value
	}
	item := store.ReadItem(data)
	item.Number()
	record := item.Record(headers)
	return record, item.Err()
}

func (q *queue) read(r *run) ([]byte, store.Address, error) {
	if r.reader == nil {
		r.reader = q.store.LogReader(1)
	}
	return r.reader.Read(r.Next)
}

func (q *queue) dropFirst() (err error) {
	q.store.Touch()
	q.Records--
	if !q.onDisk() {
		q.fresh.dropFirst()
		return nil
	}
	r := q.heads[0].value
	if _, r.Next, err = q.read(r); err != nil {
		return err
	}
	if r.Next == r.End {
		q.heads.pop()
		q.Runs = slices.DeleteFunc(q.Runs, func(other *run) bool { return other == r })
		q.store.Spend(r.Segment)
		return nil
	}
	if r.Head, err = q.readHead(r); err != nil {
		return err
	}
	q.heads[0].key = r.Head
	q.heads.sink()
	return nil
}

// readHead returns the key of a run's next item. A large item is not kept, since
// there may be thousands of runs.
func (q *queue) readHead(r *run) (key, error) {
	data, _, err := q.read(r)
	if err != nil {
		return key{}, err
	}
	r.headBytes = len(data)
	r.reader.Shed()
	item := store.ReadItem(data)
	head := key{item.Number(), item.Number()}
	return head, item.Err()
}

// oldest returns an offset below which nothing is held. There must be a record.
func (q *queue) oldest() int64 {
	if len(q.Runs) > 0 {
		return q.Runs[0].Oldest
	}
	return q.fresh.rising[0].Offset
}

// MemoryBytes implements store.Keeper.
func (q *queue) MemoryBytes() int64 { return q.fresh.bytes }

// Keep implements store.Keeper.
func (q *queue) Keep() (err error) {
	if q.fresh.empty() {
		return nil
	}
	r := &run{Head: q.fresh.first().key, Oldest: q.fresh.rising[0].Offset, headBytes: len(q.fresh.first().value)}
	r.Segment, err = q.store.WriteSegment(func(w *store.LogWriter) {
		for ; !q.fresh.empty(); q.fresh.dropFirst() {
			w.Add(q.fresh.first().value)
		}
	})
	if err != nil {
		return err
	}
	r.Next, q.Runs = r.Start, append(q.Runs, r)
	q.heads.push(keyed[*run]{r.Head, r})
	return nil
}

// buffer is the records in memory. Those that came in order go to rising, and need no
// sorting. Each of the others is released before some earlier record of rising, so
// rising[0] always has the lowest offset.
type buffer struct {
	rising []keyed[[]byte]
	others heap[[]byte]
	bytes  int64
}

func (b *buffer) empty() bool { return len(b.rising) == 0 }

func (b *buffer) add(entry keyed[[]byte]) {
	b.bytes += int64(len(entry.value)) + entryBytes
	if b.empty() || b.rising[len(b.rising)-1].before(entry.key) {
		b.rising = append(b.rising, entry)
	} else {
		b.others.push(entry)
	}
}

func (b *buffer) first() *keyed[[]byte] {
	if len(b.others) > 0 && b.others[0].before(b.rising[0].key) {
		return &b.others[0]
	}
	return &b.rising[0]
}

func (b *buffer) dropFirst() {
	first := b.first()
	b.bytes -= int64(len(first.value)) + entryBytes
	if first == &b.rising[0] {
		first.value, b.rising = nil, b.rising[1:]
	} else {
		b.others.pop()
	}
}
