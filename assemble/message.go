package assemble

import (
	"cmp"
	"container/list"
	"slices"

	"example.com/kafka-dedup/internal/store"
)

// What a message and a part cost in memory, beyond the records.
const (
	messageBytes = 256
	partBytes    = 64
)

// usualParts is the room for parts that a message starts with.
const usualParts = 8

// message is a message that waits for parts.
type message struct {
	id    store.Digest
	total int64
	// first is the input offset of the part that arrived first, and clock the partition clock then.
	first, clock int64
	// newestMs is the latest timestamp of a part, and bytes the sum of the values.
	newestMs, bytes int64
	// parts are in the order of their indexes.
	parts []part

	// place is nil unless the message is in memory, where it takes memoryBytes.
	place       *list.Element
	memoryBytes int64
}

// part has its record in item, or else in the store's log.
type part struct {
	index int64
	item  []byte
	at    store.Address
}

// position returns where a part is or would go.
func (m *message) position(index int64) (int, bool) {
	return slices.BinarySearchFunc(m.parts, index, func(p part, index int64) int { return cmp.Compare(p.index, index) })
}

func (m *message) complete() bool { return int64(len(m.parts)) == m.total }

// appendItem describes a message whose parts have all been written.
func (m *message) appendItem(dst []byte) []byte {
	dst = store.AppendNumbers(dst, int64(m.id.Hi), int64(m.id.Lo), m.total, m.first, m.clock, m.newestMs, m.bytes)
	for _, p := range m.parts {
		dst = store.AppendNumbers(dst, p.index, int64(p.at))
	}
	return dst
}

func readMessage(data []byte) (*message, error) {
	item := store.ReadItem(data)
	m := &message{
		id: readDigest(&item), total: item.Number(), first: item.Number(), clock: item.Number(), newestMs: item.Number(), bytes: item.Number(),
	}
	m.parts = make([]part, 0, min(max(m.total, 0), usualParts))
	for item.More() {
		m.parts = append(m.parts, part{index: item.Number(), at: store.Address(item.Number())})
	}
	return m, item.Err()
}

func readDigest(item *store.Item) store.Digest {
	return store.Digest{Hi: uint64(item.Number()), Lo: uint64(item.Number())}
}
