package store

const minSlots = 64

// table holds the newest ids. Entries are only appended, so cutting the list
// undoes an aborted transaction.
type table struct {
	entries []row
	// values has those of the entries, up to the last that has one. They take valueBytes.
	values     []string
	valueBytes int
	// A slot holds an entry's number plus one in its low bits and some bits of
	// its digest above them, so that most probes touch no entry. Zero is free.
	slots []uint32
}

// row is an Entry without its Value. It is smaller, and the garbage collector need not read it.
type row struct {
	Digest
	Offset, Clock int64
}

// valueOverheadBytes is a string's header, with room to grow.
const valueOverheadBytes = 24

// size is what the table weighs, counted in entries that have no value.
func (t *table) size() int {
	return len(t.entries) + (len(t.values)*valueOverheadBytes+t.valueBytes)/tableEntryBytes
}

// read fills an entry in place. An Entry is too large for registers, and copies of it slow the hot paths.
func (t *table) read(number int, entry *Entry) {
	r := &t.entries[number]
	if entry.Digest, entry.Offset, entry.Clock, entry.Value = r.Digest, r.Offset, r.Clock, ""; number < len(t.values) {
		entry.Value = t.values[number]
	}
}

func (t *table) entry(number int) (entry Entry) {
	t.read(number, &entry)
	return entry
}

// numberMask selects a slot's number. It grows with the slots, which are a
// power of two and at most half full, so every number fits.
func (t *table) numberMask() uint32 { return uint32(len(t.slots) - 1) }

// probe returns the slot that holds the digest, or the free one where it goes.
func (t *table) probe(digest Digest) *uint32 {
	numberMask := t.numberMask()
	tag := uint32(digest.Lo) &^ numberMask
	size := uint64(len(t.slots))
	for i := digest.bucket(size); ; i = (i + 1) & (size - 1) {
		slot := t.slots[i]
		if slot == 0 || slot&^numberMask == tag && t.entries[slot&numberMask-1].Digest == digest {
			return &t.slots[i]
		}
	}
}

// get leaves the entry as it is if the table lacks the digest.
func (t *table) get(digest Digest, entry *Entry) bool {
	slot := *t.probe(digest)
	if slot != 0 {
		t.read(int(slot&t.numberMask()-1), entry)
	}
	return slot != 0
}

func (t *table) add(entry Entry) {
	if entry.Value != "" {
		t.values = append(append(t.values, make([]string, len(t.entries)-len(t.values))...), entry.Value)
		t.valueBytes += len(entry.Value)
	}
	t.entries = append(t.entries, row{entry.Digest, entry.Offset, entry.Clock})
	if 2*len(t.entries) > len(t.slots) {
		t.slots = make([]uint32, 2*len(t.slots))
		t.truncate(len(t.entries))
		return
	}
	t.link(len(t.entries) - 1)
}

func (t *table) link(number int) {
	digest := t.entries[number].Digest
	*t.probe(digest) = uint32(digest.Lo)&^t.numberMask() | uint32(number+1)
}

// truncate keeps the first n entries.
func (t *table) truncate(n int) {
	for len(t.values) > n {
		last := len(t.values) - 1
		t.valueBytes -= len(t.values[last])
		t.values[last], t.values = "", t.values[:last]
	}
	t.entries = t.entries[:n]
	clear(t.slots)
	for number := range t.entries {
		t.link(number)
	}
}

// shrink frees the room of a table that is mostly empty.
func (t *table) shrink() {
	size := minSlots
	for size < 4*len(t.entries) {
		size *= 2
	}
	if size < len(t.slots) {
		t.entries, t.values, t.slots = append([]row(nil), t.entries...), append([]string(nil), t.values...), make([]uint32, size)
		t.truncate(len(t.entries))
	}
}

// sorted returns the numbers of each id's newest entry, if its clock is above
// the horizon, in digest order. It reuses the slots, which are nearly in that
// order already, so the table must be truncated before it is used again.
func (t *table) sorted(horizon int64) []uint32 {
	order := t.slots[:0]
	for _, slot := range t.slots {
		if slot != 0 {
			order = append(order, slot&t.numberMask()-1)
		}
	}
	kept := order[:0]
	for _, number := range order {
		entry := &t.entries[number]
		if entry.Clock <= horizon {
			continue
		}
		i := len(kept)
		kept = kept[:i+1]
		for ; i > 0 && entry.less(t.entries[kept[i-1]].Digest); i-- {
			kept[i] = kept[i-1]
		}
		kept[i] = number
	}
	return kept
}
