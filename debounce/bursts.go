package debounce

import (
	"container/list"
	"math"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

const (
	// burstBytes is what a burst in memory costs beyond its item.
	burstBytes = 320
	// cachedPages lets ids that came together, and come together again, share their reads.
	cachedPages = 16
	// notHeld is the Offset of a store entry that hides the id's earlier ones. Any other
	// is the address of the id's item, plus one.
	notHeld = 0
)

// burst is the records of an id since its last release, of which only the last is held.
type burst struct {
	last arrival
	// first is the offset at which its longest wait began.
	first int64
	// item is last, first, a tag and the record. One from the log is valid until the next find.
	item []byte
	// at is the item's address, unless the burst is in memory.
	at store.Address
	// inLasts is nil unless the burst is in memory, and inFirsts unless its first arrival is.
	inLasts, inFirsts *list.Element
}

// readRecord returns the record in an item, and the tag that came with it.
func readRecord(data []byte, headers []stream.Header) (record stream.Record, tag []byte, _ error) {
	item := store.ReadItem(data)
	readArrival(&item)
	item.Number()
	tag = item.Bytes()
	return item.Record(headers), tag, item.Err()
}

// bursts is all that a partition holds. New records gather in memory, where most are
// superseded. A spill or a save writes the rest to the log, and points each id's store
// entry at its record. So memory grows neither with the records nor with the ids.
//
// An entry has the partition clock of its record, so the store deletes it once all
// that is held came later.
type bursts struct {
	store *store.Store
	saved
	options     Options
	inMemory    map[store.Digest]*burst
	memoryBytes int64

	items   *store.LogReader
	scratch []byte
}

// saved is what the store keeps of the stage.
type saved struct {
	// Lasts has the held records, in the order in which their ids become quiet.
	Lasts queue `json:"lasts"`
	// Firsts has the first arrival of each burst that began at offset FirstsFrom or later.
	// That is mark.Never while there is no longest wait.
	Firsts     queue `json:"firsts"`
	FirstsFrom int64 `json:"firstsFrom"`
	Records    int64 `json:"records"`
}

func loadBursts(s *store.Store, options Options) (*bursts, error) {
	h := &bursts{store: s, options: options, inMemory: map[store.Digest]*burst{}, items: s.LogReader(cachedPages)}
	if err := store.Attach(s, h, &h.saved); err != nil {
		return nil, err
	}
	if err := h.Lasts.open(s); err != nil {
		return nil, err
	}
	if err := h.Firsts.open(s); err != nil {
		return nil, err
	}
	if options.MaxWait == 0 {
		for h.FirstsFrom = mark.Never; h.Firsts.onDisk(); {
			h.Firsts.dropSegment()
		}
	}
	return h, h.settleAll()
}

func (h *bursts) lookUp(id store.Digest) (store.Entry, error) {
	var found [1]store.Entry
	err := h.store.Lookup([]store.Digest{id}, found[:])
	return found[0], err
}

// find returns nil if no record of the id is held.
func (h *bursts) find(id store.Digest) (*burst, error) {
	if b := h.inMemory[id]; b != nil || !h.Lasts.onDisk() {
		return b, nil
	}
	entry, err := h.lookUp(id)
	if at := store.Address(entry.Offset - 1); err == nil && h.Lasts.has(at) {
		return h.read(at)
	}
	return nil, err
}

func (h *bursts) read(at store.Address) (*burst, error) {
	data, _, err := h.items.Read(at)
	if err != nil {
		return nil, err
	}
	h.items.Shed()
	item := store.ReadItem(data)
	b := &burst{last: readArrival(&item), first: item.Number(), item: data, at: at}
	return b, item.Err()
}

// hold makes a record the last of its id. b is the id's burst, or nil.
func (h *bursts) hold(b *burst, last arrival, record *stream.Record, tag []byte) {
	h.store.Touch()
	switch {
	case b == nil:
		b, h.Records = &burst{first: store.NotFound}, h.Records+1
	case b.inLasts == nil:
		h.hide(b, last.clock)
	}
	if b.last = last; b.inLasts == nil {
		b.item, b.inLasts, h.inMemory[last.id] = nil, h.Lasts.fresh.PushBack(&b.last), b
		h.memoryBytes += burstBytes
	}
	h.Lasts.fresh.MoveToBack(b.inLasts)
	if h.options.MaxWait > 0 && b.first < h.FirstsFrom { //rule:wait-from-first
		b.first, b.inFirsts = last.offset, h.Firsts.fresh.PushBack(new(last))
		h.FirstsFrom = min(h.FirstsFrom, last.offset)
	}
	h.scratch = store.AppendRecord(store.AppendBytes(store.AppendNumbers(last.appendTo(h.scratch[:0]), b.first), tag), record)
	h.memoryBytes += int64(len(h.scratch) - len(b.item))
	b.item = store.Keepable(&h.scratch)
}

// hide says that a burst's item in the log is no longer held.
func (h *bursts) hide(b *burst, clock int64) {
	h.store.Add(store.Entry{Digest: b.last.id, Offset: notHeld, Clock: max(clock, b.last.clock)}) //rule:hide-written-record
	h.Lasts.doubt(b.last.id)
}

// end frees a burst.
func (h *bursts) end(b *burst) error {
	h.store.Touch()
	h.Records--
	h.Firsts.doubt(b.last.id)
	switch {
	case b.inLasts != nil:
		h.Lasts.fresh.Remove(b.inLasts)
		if b.inFirsts != nil {
			h.Firsts.fresh.Remove(b.inFirsts)
		}
		delete(h.inMemory, b.last.id)
		h.memoryBytes -= int64(len(b.item)) + burstBytes
	case b.at == h.Lasts.Segments[0].Next:
		return h.Lasts.dropHead()
	default:
		h.hide(b, b.last.clock)
	}
	return nil
}

// settle drops what is out of date from the head of each queue, at most limit items.
// It reports whether none is left.
func (h *bursts) settle(limit int) (bool, error) {
	if settled, err := h.Lasts.settle(limit, h.lastIsCurrent); !settled {
		return false, err
	}
	return h.Firsts.settle(limit, h.firstIsCurrent)
}

// settleAll must come before a mark of another process is applied, since the store then
// forgets the entries that show what is out of date.
func (h *bursts) settleAll() error {
	_, err := h.settle(math.MaxInt)
	return err
}

// lastIsCurrent keeps a record of which the store knows nothing, as it may be new.
func (h *bursts) lastIsCurrent() (bool, error) {
	entry, err := h.lookUp(h.Lasts.head.id)
	return entry.Offset == store.NotFound || store.Address(entry.Offset-1) == h.Lasts.Segments[0].Next, err
}

func (h *bursts) firstIsCurrent() (bool, error) {
	b, err := h.find(h.Firsts.head.id)
	return b != nil && b.first == h.Firsts.head.offset, err
}

// dueMs returns when the next burst ends, and whether that is by its longest wait.
// Unless the queues are settled, it may be too early.
func (h *bursts) dueMs() (_ int64, waited bool) {
	last, first := h.Lasts.first(), h.Firsts.first()
	if last == nil {
		return mark.Never, false
	}
	quietMs := last.readMs + h.options.Quiet.Milliseconds()
	if first != nil && first.readMs+h.options.MaxWait.Milliseconds() < quietMs { //rule:max-wait
		return first.readMs + h.options.MaxWait.Milliseconds(), true
	}
	return quietMs, false
}

// next returns the burst that dueMs is about. The queues must be settled.
func (h *bursts) next(waited bool) (*burst, error) {
	switch {
	case waited:
		return h.find(h.Firsts.first().id)
	case h.Lasts.onDisk():
		return h.read(h.Lasts.Segments[0].Next)
	}
	return h.inMemory[h.Lasts.first().id], nil
}

// oldest returns the earliest arrival that a rebuild needs, or nil.
func (h *bursts) oldest() *arrival {
	last, first := h.Lasts.first(), h.Firsts.first()
	if last != nil && first != nil && first.offset < last.offset { //rule:rebuild-from-first
		return first
	}
	return last
}

// MemoryBytes implements store.Keeper.
func (h *bursts) MemoryBytes() int64 { return h.memoryBytes }

// Keep implements store.Keeper. Each queue has its own segments, so that a long wait does
// not keep superseded records on the disk.
func (h *bursts) Keep() error {
	err := h.Lasts.write(func(w *store.LogWriter, last *arrival) {
		at := w.Add(h.inMemory[last.id].item)
		h.store.Add(store.Entry{Digest: last.id, Offset: int64(at) + 1, Clock: last.clock})
	})
	if err != nil {
		return err
	}
	h.inMemory, h.memoryBytes = map[store.Digest]*burst{}, 0
	return h.Firsts.write(func(w *store.LogWriter, first *arrival) {
		h.scratch = first.appendTo(h.scratch[:0])
		w.Add(h.scratch)
	})
}
