package rocks

import (
	"os"
	"slices"
	"sync"
	"syscall"

	"example.com/kafka-dedup/internal/store/rocks/sst"
)

const (
	// hotFiles can be few, since a store reads a run at a time and opening is cheap.
	hotFiles      = 64
	minIndexBytes = 2 << 20
)

// hot bounds the memory and the open files of the direct reads of all databases.
var hot = hotTables{limit: minIndexBytes}

// hotTables evicts what it has had longest. A reader may still be using that:
// an index stays valid, and a closed file gives an error.
type hotTables struct {
	mutex           sync.Mutex
	indexed, opened []*table
	bytes, limit    int64
}

// GrowIndexes lets the indexes for direct reads take at least this much of the
// heap, for all databases together. An index takes 12 bytes for each page.
func GrowIndexes(bytes int64) {
	hot.mutex.Lock()
	defer hot.mutex.Unlock()
	hot.limit = max(hot.limit, bytes)
}

func (h *hotTables) open(t *table) (*os.File, error) {
	if file := t.file.Load(); file != nil {
		return file, nil
	}
	// os.Open would spend four more system calls on trying to poll the file.
	descriptor, err := syscall.Open(t.path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	adviseRandom(descriptor)
	if spare := h.admit(t, os.NewFile(uintptr(descriptor), t.path)); spare != nil {
		_ = spare.Close() // Nothing was written.
	}
	if file := t.file.Load(); file != nil {
		return file, nil
	}
	return nil, os.ErrClosed
}

// admit returns the file that has no place now, or nil.
func (h *hotTables) admit(t *table, file *os.File) (spare *os.File) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if t.forgotten.Load() || !t.file.CompareAndSwap(nil, file) {
		return file
	}
	if h.opened = append(h.opened, t); len(h.opened) > hotFiles {
		return h.takeFile(h.opened[0])
	}
	return nil
}

func (h *hotTables) keep(t *table, index *sst.Index) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if t.forgotten.Load() || !t.index.CompareAndSwap(nil, index) {
		return
	}
	h.indexed, h.bytes = append(h.indexed, t), h.bytes+index.Bytes()
	for h.bytes > h.limit {
		h.dropIndex(h.indexed[0])
	}
}

// evict leaves a table to RocksDB until it has again been read often.
func (h *hotTables) evict(t *table) {
	h.mutex.Lock()
	h.dropIndex(t)
	file := h.takeFile(t)
	h.mutex.Unlock()
	if file != nil {
		_ = file.Close() // This is slow if it frees a deleted file.
	}
}

func (h *hotTables) dropIndex(t *table) {
	if index := t.index.Swap(nil); index != nil {
		h.indexed, h.bytes = without(h.indexed, t), h.bytes-index.Bytes()
	}
	t.slowReads.Store(0)
}

func (h *hotTables) takeFile(t *table) *os.File {
	file := t.file.Swap(nil)
	if file != nil {
		h.opened = without(h.opened, t)
	}
	return file
}

func without(tables []*table, t *table) []*table {
	i := slices.Index(tables, t)
	return slices.Delete(tables, i, i+1)
}
