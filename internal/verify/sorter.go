package verify

import (
	"context"
	"errors"
	"os"
	"slices"
	"sort"
	"unsafe"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/offsets"
)

// fanIn is how many runs are merged at once.
const fanIn = 128

// sorter sorts any number of items in bounded memory, by way of a temporary
// file. An Item is written as it lies in memory, so it must hold no pointer.
type sorter[Item any] struct {
	less  func(a, b *Item) bool
	limit int
	items []Item

	file *os.File
	// runs are the sorted ranges of the file, and written its length, in items.
	runs    []offsets.Range
	written int64
	// err is the first failure. Nothing is added after it.
	err error
}

func newSorter[Item any](memoryBytes int64, less func(a, b *Item) bool) *sorter[Item] {
	return &sorter[Item]{less: less, limit: int(max(memoryBytes/sizeOf[Item](), fanIn+1))}
}

func sizeOf[Item any]() int64 {
	var item Item
	return int64(unsafe.Sizeof(item))
}

func bytesOf[Item any](items []Item) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(items))), int64(len(items))*sizeOf[Item]())
}

func (s *sorter[Item]) Len() int           { return len(s.items) }
func (s *sorter[Item]) Less(i, j int) bool { return s.less(&s.items[i], &s.items[j]) }
func (s *sorter[Item]) Swap(i, j int)      { s.items[i], s.items[j] = s.items[j], s.items[i] }

func (s *sorter[Item]) add(item Item) {
	switch held := len(s.items); {
	case held == s.limit:
		s.spill()
	case held == cap(s.items):
		// Steep growth keeps the old slice small beside the new one.
		size := s.limit
		for size/8 > max(held, fanIn) {
			size /= 8
		}
		s.items = append(make([]Item, 0, size), s.items...)
	}
	s.items = append(s.items, item)
}

func (s *sorter[Item]) spill() {
	sort.Sort(s)
	start := s.written
	s.write(s.items)
	s.runs, s.items = append(s.runs, offsets.Range{Start: start, End: s.written}), s.items[:0]
}

func (s *sorter[Item]) write(items []Item) {
	if s.file == nil && s.err == nil {
		// A file without a name is gone however the process ends.
		if s.file, s.err = os.CreateTemp("", "dedup-verify-"); s.err == nil {
			s.err = os.Remove(s.file.Name())
		}
	}
	if s.err == nil {
		_, s.err = s.file.Write(bytesOf(items))
		s.written += int64(len(items))
	}
}

func (s *sorter[Item]) failure() error {
	if s.err != nil {
		return setting.Memory.Errorf("a temporary file failed; set TMPDIR to a folder with room, or raise the memory budget: %w", s.err)
	}
	return nil
}

func (s *sorter[Item]) close() {
	if s.file != nil {
		_ = s.file.Close() // Nothing in it is wanted any more.
	}
	s.file, s.items = nil, nil
}

// sorted returns the items in order. Add none afterwards, and call failure after reading them.
func (s *sorter[Item]) sorted(ctx context.Context) *merger[Item] {
	if len(s.runs) == 0 {
		sort.Sort(s)
		m := &merger[Item]{sorter: s}
		m.insert(&run[Item]{ready: s.items})
		return m
	}
	s.spill()
	for len(s.runs) > fanIn && s.err == nil {
		s.mergeOldest()
		s.err = errors.Join(s.err, ctx.Err())
	}
	return s.merge(s.runs)
}

// each visits the items in order. Add none afterwards.
func (s *sorter[Item]) each(ctx context.Context, visit func(*Item)) error {
	const itemsPerCheck = 1024 // Of the context.
	for items, count := s.sorted(ctx), 1; items.peek() != nil; items.pop() {
		visit(items.peek())
		if count++; count%itemsPerCheck == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return s.failure()
}

// buffer returns one of count equal parts of the sorter's memory.
func (s *sorter[Item]) buffer(index, count int) []Item {
	size := s.limit / count
	return s.items[index*size : (index+1)*size : (index+1)*size]
}

// merge merges runs. It divides the memory into len(runs)+1 buffers, and leaves the last free.
func (s *sorter[Item]) merge(runs []offsets.Range) *merger[Item] {
	m := &merger[Item]{sorter: s}
	for i, unread := range runs {
		m.insert(&run[Item]{buffer: s.buffer(i, len(runs)+1), unread: unread})
	}
	return m
}

func (s *sorter[Item]) mergeOldest() {
	start, out := s.written, s.buffer(fanIn, fanIn+1)[:0]
	for m := s.merge(s.runs[:fanIn]); m.peek() != nil; m.pop() {
		if out = append(out, *m.peek()); len(out) == cap(out) {
			s.write(out)
			out = out[:0]
		}
	}
	s.write(out)
	s.runs = append(s.runs[fanIn:], offsets.Range{Start: start, End: s.written})
}

// run is a sorted list of items: those that are ready in its buffer, then the rest in the file.
type run[Item any] struct {
	buffer, ready []Item
	unread        offsets.Range
}

// merger yields a sorter's items in order.
type merger[Item any] struct {
	sorter *sorter[Item]
	// runs each have an item ready. The run with the least item is the last.
	runs []*run[Item]
}

// insert refills a run and puts it in its place, unless it is used up.
func (m *merger[Item]) insert(r *run[Item]) {
	s := m.sorter
	if len(r.ready) == 0 && !r.unread.Empty() && s.err == nil {
		items := r.buffer[:min(int64(len(r.buffer)), r.unread.Len())]
		if _, s.err = s.file.ReadAt(bytesOf(items), r.unread.Start*sizeOf[Item]()); s.err == nil {
			r.ready, r.unread.Start = items, r.unread.Start+int64(len(items))
		}
	}
	if len(r.ready) > 0 {
		at := sort.Search(len(m.runs), func(i int) bool { return s.less(&m.runs[i].ready[0], &r.ready[0]) })
		m.runs = slices.Insert(m.runs, at, r)
	}
}

// peek returns the least item, valid until pop, or nil at the end.
func (m *merger[Item]) peek() *Item {
	if len(m.runs) == 0 {
		return nil
	}
	return &m.runs[len(m.runs)-1].ready[0]
}

func (m *merger[Item]) pop() {
	least := m.runs[len(m.runs)-1]
	m.runs, least.ready = m.runs[:len(m.runs)-1], least.ready[1:]
	m.insert(least)
}
