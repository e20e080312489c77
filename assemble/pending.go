package assemble

import (
	"container/list"
	"math"
	"slices"

	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/stream"
)

// cachedPages lets the parts of neighbouring messages share their reads.
const cachedPages = 16

// pending is the messages that wait for parts. Most finish while they are still in memory.
// A spill or a save writes the rest as one segment of the store's log, in this order:
//
//  1. The new parts.
//  2. A description of each older message that has gained parts.
//  3. A description of each new message, in the order of their deadlines.
//
// The store's entry for an id points to its latest description, so memory does not grow
// with what is held.
type pending struct {
	store *store.Store
	saved
	inMemory map[store.Digest]*message
	// begun and resumed list the messages in memory: those that have never been
	// written, in input order, and the others.
	begun, resumed list.List
	memoryBytes    int64
	addresses      addresses

	// head is the description at the first segment's Next, or nil if there is no
	// segment. headWaits says that its message is known not to be done.
	head      *message
	afterHead store.Address
	headWaits bool

	heads, descriptions, records *store.LogReader
	item                         []byte
	copies                       store.Copies
}

// saved is what the store keeps of the stage.
type saved struct {
	Segments []segment `json:"segments"`
	Records  int64     `json:"records"`
	// Latest is the greatest clock of a finished id.
	Latest int64 `json:"latest"`
}

// segment is a segment of the log. Its new messages before Next have all finished.
type segment struct {
	store.Segment
	Next store.Address `json:"next"`
}

func newPending(s *store.Store) *pending {
	return &pending{
		store: s, inMemory: map[store.Digest]*message{},
		heads: s.LogReader(1), descriptions: s.LogReader(cachedPages), records: s.LogReader(cachedPages),
	}
}

// load restores what the store has saved. Like Remember, it skips every finished
// message before the oldest that waits, since the store may forget those after a replay.
func (p *pending) load() error {
	if err := store.Attach(p.store, p, &p.saved); err != nil {
		return err
	}
	if err := p.readHead(); err != nil {
		return err
	}
	_, err := p.skipFinished(math.MaxInt)
	return err
}

func (p *pending) lookUp(id store.Digest) (store.Entry, error) {
	var found [1]store.Entry
	err := p.store.Lookup([]store.Digest{id}, found[:])
	return found[0], err
}

// find returns the id's message if one waits, or else its last result, whose
// total is 0 if there is none.
func (p *pending) find(id store.Digest) (*message, finished, error) {
	if m := p.inMemory[id]; m != nil {
		return m, finished{}, nil
	}
	if at, known := p.addresses.get(id); known {
		if m, err := p.readDescription(at); err != nil || m.id == id {
			return m, finished{}, err
		}
	}
	entry, err := p.lookUp(id)
	if err != nil || entry.Offset == store.NotFound {
		return nil, finished{}, err
	}
	if entry.Offset&waitingBit == 0 {
		return nil, finishedOf(entry), nil
	}
	// An entry may outlast the newer one that said the message was done.
	at := store.Address(entry.Offset >> 1)
	if len(p.Segments) == 0 || at < p.Segments[0].Next {
		return nil, finished{}, nil
	}
	m, err := p.readDescription(at)
	return m, finished{}, err
}

func (p *pending) readDescription(at store.Address) (*message, error) {
	data, _, err := p.descriptions.Read(at)
	if err != nil {
		return nil, err
	}
	return readMessage(data)
}

// add gives a message a part that it lacks, and keeps the message in memory.
func (p *pending) add(m *message, index int64, record *stream.Record) {
	p.store.Touch()
	p.item = store.AppendRecord(p.item[:0], record)
	grown := int64(len(p.item)) + partBytes
	if m.place == nil {
		messages := &p.resumed
		if len(m.parts) == 0 {
			messages = &p.begun
		}
		m.place, p.inMemory[m.id] = messages.PushBack(m), m
		grown += messageBytes + int64(len(m.parts))*partBytes
	}
	at, _ := m.position(index)
	m.parts = slices.Insert(m.parts, at, part{index: index, item: store.Keepable(&p.item)})
	m.newestMs, m.bytes, m.memoryBytes = max(m.newestMs, record.TimestampMs), m.bytes+int64(len(record.Value)), m.memoryBytes+grown
	p.Records, p.memoryBytes = p.Records+1, p.memoryBytes+grown
}

// remove frees a message. The caller must add an entry for its id.
func (p *pending) remove(m *message) {
	p.store.Touch()
	if m.place != nil {
		// A list ignores an element of another.
		p.begun.Remove(m.place)
		p.resumed.Remove(m.place)
		delete(p.inMemory, m.id)
	}
	p.addresses.remove(m.id)
	p.Records, p.memoryBytes = p.Records-int64(len(m.parts)), p.memoryBytes-m.memoryBytes
	p.headWaits = p.headWaits && p.head.first != m.first
}

// record returns a part's record, valid until the next step.
func (p *pending) record(of part, headers []stream.Header) (stream.Record, error) {
	data := of.item
	if data == nil {
		read, _, err := p.records.Read(of.at)
		if err != nil {
			return stream.Record{}, err
		}
		data = p.copies.Add(read)
		p.records.Shed()
	}
	item := store.ReadItem(data)
	record := item.Record(headers)
	return record, item.Err()
}

// oldest returns a description of the message that began first, or nil. Unless
// skipFinished has said so, that message may be done.
func (p *pending) oldest() *message {
	if p.head == nil && p.begun.Len() > 0 {
		return p.begun.Front().Value.(*message)
	}
	return p.head
}

// skipFinished skips the finished messages at the front of the log, at most limit of them.
// It reports whether none is left there.
func (p *pending) skipFinished(limit int) (settled bool, err error) {
	for ; p.head != nil && !p.headWaits; limit-- {
		if limit == 0 {
			return false, nil
		}
		m, _, err := p.find(p.head.id)
		if err != nil {
			return false, err
		}
		if p.headWaits = m != nil && m.first == p.head.first; !p.headWaits {
			p.Segments[0].Next = p.afterHead
			if err := p.readHead(); err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

func (p *pending) readHead() (err error) {
	for len(p.Segments) > 0 && p.Segments[0].Next == p.Segments[0].End {
		p.store.Spend(p.Segments[0].Segment)
		p.Segments = p.Segments[1:]
	}
	if p.head = nil; len(p.Segments) == 0 {
		return nil
	}
	var data []byte
	if data, p.afterHead, err = p.heads.Read(p.Segments[0].Next); err == nil {
		p.head, err = readMessage(data)
	}
	return err
}

// MemoryBytes implements store.Keeper.
func (p *pending) MemoryBytes() int64 { return p.memoryBytes }

// Keep implements store.Keeper.
func (p *pending) Keep() (err error) {
	if len(p.inMemory) == 0 {
		return nil
	}
	var written segment
	resumed, begun := drain(&p.resumed), drain(&p.begun)
	written.Segment, err = p.store.WriteSegment(func(w *store.LogWriter) {
		for _, m := range slices.Concat(resumed, begun) {
			for i, unwritten := range m.parts {
				if unwritten.item != nil {
					m.parts[i].at = w.Add(unwritten.item)
				}
			}
		}
		p.describe(w, resumed)
		written.Next = w.Next()
		p.describe(w, begun)
	})
	if err != nil {
		return err
	}
	if len(begun) == 0 {
		written.Next = written.End
	}
	clear(p.inMemory)
	p.Segments, p.memoryBytes = append(p.Segments, written), 0
	return p.readHead()
}

func (p *pending) describe(w *store.LogWriter, messages []*message) {
	for _, m := range messages {
		p.item = m.appendItem(p.item[:0])
		at := w.Add(p.item)
		p.store.Add(store.Entry{Digest: m.id, Offset: int64(at)<<1 | waitingBit, Clock: m.clock})
		p.addresses.put(m.id, at, p.store.KeeperBytes())
	}
}

func drain(from *list.List) []*message {
	messages := make([]*message, 0, from.Len())
	for from.Len() > 0 {
		messages = append(messages, from.Remove(from.Front()).(*message))
	}
	return messages
}
