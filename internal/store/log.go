package store

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// Records that a stage holds lie in a log of items. It is written a segment at
// a time, read from any item on, and freed a segment at a time.

const (
	// A page takes items until it has this many bytes; the last may be long.
	logPageBits  = 12
	logPageBytes = 1 << logPageBits
)

// Address says where an item lies. Addresses only grow.
type Address int64

func pageAddress(page int64) Address { return Address(page << logPageBits) }

func (a Address) page() int64 { return int64(a >> logPageBits) }

// Segment is the items from Start up to End.
type Segment struct {
	Start Address `json:"start"`
	End   Address `json:"end"`
}

// logPrefix sorts before its page's key and after every earlier page's.
func logPrefix(page int64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 10), 's'), uint64(page))
}

func logKey(page int64) []byte { return append(logPrefix(page), pageKind) }

// LogWriter writes one segment. It keeps its first error for WriteSegment.
type LogWriter struct {
	loader Loader
	number int64
	page   []byte
	err    error
}

// Next is the address of the next item.
func (w *LogWriter) Next() Address { return pageAddress(w.number) + Address(len(w.page)) }

// Add appends an item and returns its address.
func (w *LogWriter) Add(item []byte) Address {
	at := w.Next()
	w.page = append(binary.AppendUvarint(w.page, uint64(len(item))), item...)
	if len(w.page) >= logPageBytes {
		w.turn()
	}
	return at
}

func (w *LogWriter) turn() {
	if w.err == nil {
		w.err = w.loader.Add(logKey(w.number), w.page)
	}
	w.number, w.page = w.number+1, w.page[:0]
}

// WriteSegment writes the items that fill adds, at least one. Only a Keeper's
// Keep may call it.
func (s *Store) WriteSegment(fill func(*LogWriter)) (Segment, error) {
	w := &LogWriter{loader: s.db.Load(), number: s.nextPage()}
	defer w.loader.Close()
	if fill(w); len(w.page) > 0 {
		w.turn()
	}
	if w.err != nil {
		return Segment{}, w.err
	}
	segment := Segment{pageAddress(s.nextPage()), pageAddress(w.number)}
	s.unsaved = append(s.unsaved, segment)
	return segment, w.loader.Finish()
}

func (s *Store) nextPage() int64 {
	if len(s.unsaved) > 0 {
		return s.unsaved[len(s.unsaved)-1].End.page()
	}
	return s.kept.NextPage
}

// LogReader reads items, and keeps the pages that it has used last.
type LogReader struct {
	db DB
	// pages starts with the most recent.
	pages []logPage
}

type logPage struct {
	number int64
	data   []byte
}

// LogReader returns a reader that caches that many pages: one for each place in the log
// that is read in sequence. It is valid while the store is open.
func (s *Store) LogReader(pages int) *LogReader {
	return &LogReader{db: s.db, pages: slices.Repeat([]logPage{{number: -1}}, pages)}
}

// Read returns an item, valid until the next call, and the address of the next
// one, which is the segment's End after its last.
func (r *LogReader) Read(at Address) (item []byte, next Address, err error) {
	page, err := r.page(at.page())
	if err != nil {
		return nil, 0, err
	}
	rest := page[min(int(at%logPageBytes), len(page)):]
	size, sizeBytes := binary.Uvarint(rest)
	if sizeBytes <= 0 || size > uint64(len(rest)-sizeBytes) {
		return nil, 0, fmt.Errorf("%w: page %d of the held records is missing or malformed", ErrDamaged, at.page())
	}
	end := sizeBytes + int(size)
	if next = at + Address(end); end == len(rest) {
		next = pageAddress(at.page() + 1)
	}
	return rest[sizeBytes:end:end], next, nil
}

func (r *LogReader) page(number int64) (_ []byte, err error) {
	at := 0
	for at < len(r.pages)-1 && r.pages[at].number != number {
		at++
	}
	page := r.pages[at]
	if page.number != number {
		if page.data, _, err = r.db.Get(page.data[:0], logKey(number)); err != nil {
			r.pages[at].number = -1
			return nil, err
		}
		page.number = number
	}
	copy(r.pages[1:], r.pages[:at])
	if r.pages[0] = page; len(r.pages) > 1 {
		r.pages[1].shed(4 * logPageBytes)
	}
	return page.data, nil
}

// Shed frees the last page if a large item made it long. Items stay valid.
func (r *LogReader) Shed() { r.pages[0].shed(16 * logPageBytes) }

func (p *logPage) shed(overBytes int) {
	if cap(p.data) > overBytes {
		*p = logPage{number: -1}
	}
}

// dropUnkept frees every page that no segment of the manifest holds.
func (s *Store) dropUnkept() error {
	var from int64
	for _, segment := range append(slices.Clone(s.kept.Segments), Segment{Start: math.MaxInt64}) {
		if to := segment.Start.page(); from < to {
			if err := s.db.Drop(logPrefix(from), logPrefix(to)); err != nil {
				return err
			}
		}
		from = segment.End.page()
	}
	return nil
}
