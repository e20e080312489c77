package batch

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
)

// bells lets goroutines wait for librdkafka's queues without holding a thread.
// When a queue stops being empty, librdkafka writes its bell's number to a pipe.
// The process has one pipe, and one goroutine that reads it.
var bells struct {
	sync.Mutex
	// pipe is the end that librdkafka writes to. It is never closed.
	pipe     *os.File
	last     uint64
	byNumber map[uint64]chan<- struct{}
}

// A bell may ring when there is nothing to read, but never fails to ring.
type bell struct {
	number uint64
	pipe   uintptr
	rung   chan struct{}
}

func newBell() (bell, error) {
	bells.Lock()
	defer bells.Unlock()
	if bells.pipe == nil {
		from, to, err := os.Pipe()
		if err != nil {
			return bell{}, fmt.Errorf("making a pipe for librdkafka's events: %w", err)
		}
		// librdkafka ignores a failed write, so a full pipe must make it wait.
		if err := syscall.SetNonblock(int(to.Fd()), false); err != nil {
			from.Close()
			to.Close()
			return bell{}, fmt.Errorf("preparing the pipe for librdkafka's events: %w", err)
		}
		bells.pipe, bells.byNumber = to, map[uint64]chan<- struct{}{}
		go ringBells(bufio.NewReader(from))
	}
	bells.last++
	b := bell{bells.last, bells.pipe.Fd(), make(chan struct{}, 1)}
	bells.byNumber[b.number] = b.rung
	return b, nil
}

func (b bell) close() {
	bells.Lock()
	defer bells.Unlock()
	delete(bells.byNumber, b.number)
}

// ringBells never calls librdkafka, which holds a queue's lock while it writes.
func ringBells(pipe io.Reader) {
	for number := make([]byte, 8); ; {
		if _, err := io.ReadFull(pipe, number); err != nil {
			panic(fmt.Errorf("reading librdkafka's events from a pipe that is never closed: %w", err))
		}
		bells.Lock()
		raise(bells.byNumber[native.Uint64(number)])
		bells.Unlock()
	}
}

// raise sets a flag, which is a channel with room for one value. It ignores nil.
func raise(flag chan<- struct{}) {
	select {
	case flag <- struct{}{}:
	default:
	}
}

// lower clears a flag, and reports whether it was set.
func lower(flag <-chan struct{}) bool {
	select {
	case <-flag:
		return true
	default:
		return false
	}
}
