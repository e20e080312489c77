package assemble

import (
	"encoding/base64"
	"errors"
	"math/bits"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
)

// The layout of the Offset in an id's store entry. With waitingBit set, the higher bits
// are the address of the message's description. Otherwise they are the fields of finished.
const (
	waitingBit   = 1
	partialBit   = 2
	totalShift   = 2
	decidedShift = 17
)

// finished is what is remembered of a message that has gone out.
type finished struct {
	id    store.Digest
	total int64
	// decided is the last input offset that had been read, and atMs the time
	// from which the window counts.
	decided, atMs int64
	// partial says that parts were missing. Each part that has been seen then
	// has an entry of its own.
	partial bool
}

func finishedOf(entry store.Entry) finished {
	return finished{
		id: entry.Digest, total: entry.Offset % (1 << decidedShift) >> totalShift,
		decided: entry.Offset >> decidedShift, atMs: entry.Clock, partial: entry.Offset&partialBit != 0,
	}
}

func (f *finished) entry() store.Entry {
	fields := f.decided<<decidedShift | f.total<<totalShift
	if f.partial {
		fields |= partialBit
	}
	return store.Entry{Digest: f.id, Offset: fields, Clock: f.atMs}
}

func (f *finished) partEntry(index int64) store.Entry {
	// An id starts with its length, which is never 0.
	name := store.AppendNumbers(make([]byte, 1, 48), int64(f.id.Hi), int64(f.id.Lo), f.decided, index)
	return store.Entry{Digest: store.Sum(name), Clock: f.atMs}
}

// covers reports whether a part at an input offset still belongs to the message.
// It ignores the wall clock, since a replay must give the same answer.
func (f *finished) covers(offset, timestampMs int64, now *mark.Time) bool {
	for i, window := range now.Windows {
		if window.LengthMs == 0 && window.From <= offset && (i == len(now.Windows)-1 || now.Windows[i+1].From > f.decided) {
			return false
		}
	}
	window := now.Window(offset)
	return f.total > 0 && f.atMs > window.Floor && max(now.Clock, timestampMs)-f.atMs < window.LengthMs
}

// appendNote appends the note for a result's provenance header. It has, in base64, the id,
// the total, the time and, for a partial message, a bit for each part that arrived.
func (f *finished) appendNote(dst []byte, came []int64) []byte {
	numbers := store.AppendNumbers(make([]byte, 0, 48), int64(f.id.Hi), int64(f.id.Lo), f.total, f.atMs)
	if f.partial {
		set := make([]int64, came[len(came)-1]/64+1)
		for _, index := range came {
			set[index/64] |= 1 << (index % 64)
		}
		numbers = store.AppendNumbers(numbers, set...)
	}
	return base64.RawURLEncoding.AppendEncode(dst, numbers)
}

var errBadNote = errors.New("its provenance does not describe a message")

func parseNote(note []byte, decided int64) (f finished, came []int64, err error) {
	numbers, err := base64.RawURLEncoding.AppendDecode(make([]byte, 0, 48), note)
	item := store.ReadItem(numbers)
	f = finished{id: readDigest(&item), total: item.Number(), atMs: item.Number(), decided: decided}
	for base := int64(0); item.More() && base < MaxParts; base += 64 {
		for set := uint64(item.Number()); set != 0; set &= set - 1 {
			came = append(came, base+int64(bits.TrailingZeros64(set)))
		}
	}
	if f.partial = len(came) > 0; err != nil || item.Err() != nil || item.More() || f.total < 1 || f.total > MaxParts {
		return f, nil, errBadNote
	}
	return f, came, nil
}
