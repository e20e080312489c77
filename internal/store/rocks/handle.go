package rocks

import (
	"errors"
	"sync"
	"time"

	"github.com/linxGnu/grocksdb"
)

// idleAfter is longer than the wait between a busy store's saves, so that one stays open.
const idleAfter = 40 * time.Second

var errClosed = errors.New("the store is closed")

// handle has a database open in RocksDB only while it is needed, since that takes
// files and memory. Between uses it may be suspended, and the next use reopens it.
type handle struct {
	dir Dir
	// onSuspend is called just before a suspension, on the same terms as by ifOpen.
	onSuspend func(*grocksdb.DB)

	// mutex is held while RocksDB opens or closes. Take it before a turn, or with TryLock.
	mutex sync.Mutex
	// rocks is nil while the handle is suspended, and after close.
	rocks  *grocksdb.DB
	closed bool
	users  int
	usedAt time.Time
	// timer is nil if the handle is never suspended.
	timer *time.Timer
	stamp stamp
}

// create opens the database, or an empty one. The caller has a turn, and nobody else has the handle.
func (h *handle) create() error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	openHandles.admit(h)
	rocks, err := grocksdb.OpenDb(shared().forOpening().creating, string(h.dir))
	if err != nil {
		openHandles.remove(h)
		return classify(err)
	}
	h.rocks, h.stamp, h.usedAt = rocks, newStamp(h.dir), time.Now()
	h.timer = time.AfterFunc(idleAfter, h.suspendIfIdle)
	return nil
}

// use returns the open database, which stays open until release. The caller must not have a turn.
func (h *handle) use() (*grocksdb.DB, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.closed {
		return nil, errClosed
	}
	if h.rocks == nil {
		if err := h.reopen(); err != nil {
			return nil, err
		}
	}
	h.users++
	return h.rocks, nil
}

func (h *handle) release() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.users--
	h.usedAt = time.Now()
}

// ifOpen calls do if the database is open and its files are still in its directory.
// It does not count as a use.
func (h *handle) ifOpen(do func(*grocksdb.DB)) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.rocks != nil && h.stamp.checkDir(h.dir) == nil {
		do(h.rocks)
	}
}

// reopen opens only the very database that was suspended.
func (h *handle) reopen() error {
	defer takeTurn()()
	if err := h.stamp.checkFiles(h.dir); err != nil {
		return err
	}
	openHandles.admit(h)
	rocks, err := grocksdb.OpenDb(shared().forOpening().existing, string(h.dir))
	if err != nil {
		openHandles.remove(h)
		h.stamp.noteFiles(h.dir) // RocksDB may have got as far as a new manifest.
		return classify(err)
	}
	if err := h.stamp.checkWrites(rocks); err != nil {
		rocks.Close()
		openHandles.remove(h)
		return err
	}
	h.rocks = rocks
	h.timer.Reset(idleAfter)
	return nil
}

func (h *handle) suspendIfIdle() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	switch left := idleAfter - time.Since(h.usedAt); {
	case h.rocks == nil:
	case h.users > 0:
		h.timer.Reset(idleAfter)
	case left > 0:
		h.timer.Reset(left)
	default:
		defer takeTurn()()
		h.suspend()
		openHandles.remove(h)
	}
}

// suspend needs the mutex, a turn, and a handle that is open and has no users.
// It loses nothing, since every write is durable when it returns.
func (h *handle) suspend() {
	if h.stamp.checkDir(h.dir) == nil {
		h.onSuspend(h.rocks)
	}
	h.stamp.noteWrites(h.rocks)
	h.rocks.Close()
	h.rocks = nil
	h.stamp.noteFiles(h.dir)
}

// close is final. It reports whether this was the first call.
func (h *handle) close() (first bool) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.timer != nil {
		h.timer.Stop()
	}
	if h.rocks != nil {
		defer takeTurn()()
		h.rocks.Close()
		openHandles.remove(h)
	}
	first = !h.closed
	h.rocks, h.closed = nil, true
	return first
}
