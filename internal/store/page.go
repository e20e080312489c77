package store

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"sort"
)

// page is the entries of one bucket of digests, in order and of one width:
// the digest's low half, then its high half, the offset and the clock, each
// less the smallest possible value and in as few bytes as the run allows.
//
// In a run with values, those follow the last entry, each after its length. The page then
// ends with the number of its entries, in four bytes.
type page struct {
	base                                    row
	hiBytes, offsetBytes, clockBytes, width int
	data, buffer                            []byte
	count                                   int

	hasValues bool
	// values is that part of a page. While it is read, the value of entry nextValue begins at valueAt.
	values             []byte
	nextValue, valueAt int
}

// pagePadding follows a page's data in memory, so that any number can be
// read with one eight-byte load.
var pagePadding [8]byte

// start makes p the empty page with this number in the run.
func (p *page) start(r *run, number uint64) {
	lowest, remainder := bits.Div64(number, 0, r.Pages)
	if remainder > 0 {
		lowest++
	}
	p.base = row{Digest{Hi: lowest}, r.Offsets.Min, r.Clocks.Min}
	p.hiBytes = 8 - (bits.Len64(r.Pages)-1)/8
	p.offsetBytes, p.clockBytes = r.Offsets.bytes(), r.Clocks.bytes()
	p.width = 8 + p.hiBytes + p.offsetBytes + p.clockBytes
	p.data, p.count = p.data[:0], 0
	p.hasValues, p.values, p.nextValue, p.valueAt = r.Values, p.values[:0], 0, 0
}

func (p *page) add(entry *Entry) {
	p.put(entry.Lo, 8)
	p.put(entry.Hi-p.base.Hi, p.hiBytes)
	p.put(uint64(entry.Offset-p.base.Offset), p.offsetBytes)
	p.put(uint64(entry.Clock-p.base.Clock), p.clockBytes)
	if p.count++; p.hasValues {
		p.values = append(binary.AppendUvarint(p.values, uint64(len(entry.Value))), entry.Value...)
	}
}

// finish returns the page as it is stored.
func (p *page) finish() []byte {
	if p.hasValues {
		p.data = binary.LittleEndian.AppendUint32(append(p.data, p.values...), uint32(p.count))
	}
	return p.data
}

func (p *page) put(number uint64, size int) {
	p.data = binary.LittleEndian.AppendUint64(p.data, number)[:len(p.data)+size]
}

func (p *page) load(db DB, r *run, number uint64) error {
	data, err := r.read(db, p.buffer[:0], number, pageKind)
	if err != nil {
		return err
	}
	p.buffer = append(data, pagePadding[:]...)
	return p.view(r, number, p.buffer)
}

// view makes p a page that has been read, and has its padding. It changes none of it.
func (p *page) view(r *run, number uint64, padded []byte) error {
	p.start(r, number)
	data := padded[:len(padded)-len(pagePadding)]
	p.data, p.count = padded, len(data)/p.width
	if p.hasValues && !p.findValues(data) || !p.hasValues && len(data)%p.width != 0 {
		p.count = 0
		return fmt.Errorf("%w: page %d of run %d has the wrong size", ErrDamaged, number, r.ID)
	}
	return nil
}

// findValues reports whether a page has room for the entries that it counts.
func (p *page) findValues(data []byte) bool {
	end := len(data) - 4
	if end < 0 {
		return false
	}
	if p.count = int(binary.LittleEndian.Uint32(data[end:])); p.count*(p.width+1) > end {
		return false
	}
	p.values = data[p.count*p.width : end]
	return true
}

// value is quickest if the entries are read in order. The database's checksums rule out a wrong length.
func (p *page) value(i int) string {
	if i < p.nextValue {
		p.nextValue, p.valueAt = 0, 0
	}
	for values, at := p.values, p.valueAt; at < len(values); p.nextValue++ {
		length, size := uint64(values[at]), 1
		if length >= 0x80 {
			length, size = binary.Uvarint(values[at:])
		}
		start := at + max(size, 1)
		at = start + int(min(length, uint64(len(values)-start)))
		if p.valueAt = at; p.nextValue == i {
			p.nextValue++
			return string(values[start:at])
		}
	}
	return ""
}

func (p *page) number(at, size int) uint64 {
	return binary.LittleEndian.Uint64(p.data[at:]) & (1<<(8*uint(size)) - 1)
}

func (p *page) digest(i int) Digest {
	return Digest{Hi: p.base.Hi + p.number(i*p.width+8, p.hiBytes), Lo: p.number(i*p.width, 8)}
}

func (p *page) entry(i int) (entry Entry) {
	p.read(i, &entry)
	return entry
}

func (p *page) read(i int, entry *Entry) {
	at := i*p.width + 8 + p.hiBytes
	entry.Digest, entry.Offset = p.digest(i), p.base.Offset+int64(p.number(at, p.offsetBytes))
	if entry.Clock, entry.Value = p.base.Clock+int64(p.number(at+p.offsetBytes, p.clockBytes)), ""; p.hasValues {
		entry.Value = p.value(i)
	}
}

func (p *page) find(digest Digest) (Entry, bool) {
	i := sort.Search(p.count, func(i int) bool { return !p.digest(i).less(digest) })
	if i == p.count || p.digest(i) != digest {
		return Entry{}, false
	}
	return p.entry(i), true
}
