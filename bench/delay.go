package main

import (
	"net"
	"sync"
	"time"
)

const (
	// farRoundTrip is what the way to a far broker adds, half in each direction.
	farRoundTrip = 20 * time.Millisecond
	// A direction holds so many reads of so many bytes: far more than loopback
	// carries in the delay, so that the line limits no bandwidth.
	chunksInFlight, chunkBytes = 4096, 128 << 10
)

// chunk is one read on its way.
type chunk struct {
	bytes []byte
	due   time.Time
}

var chunks = sync.Pool{New: func() any { return &chunk{bytes: make([]byte, chunkBytes)} }}

// serveDelayed joins each connection to target through a delay line, until the
// listener is closed.
func serveDelayed(listener net.Listener, target string, roundTrip time.Duration) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			time.Sleep(roundTrip) // TCP's handshake would take one.
			server, err := net.Dial("tcp", target)
			if err != nil {
				return
			}
			go delay(server, client, roundTrip/2)
			delay(client, server, roundTrip/2)
		}()
	}
}

// delay writes each byte a fixed time after it came, and goes on reading
// meanwhile. When from has ended and all is delivered, it closes to.
func delay(to, from net.Conn, by time.Duration) {
	defer to.Close()
	line := make(chan *chunk, chunksInFlight)
	go func() {
		defer close(line)
		for {
			c := chunks.Get().(*chunk)
			n, err := from.Read(c.bytes[:chunkBytes])
			c.bytes, c.due = c.bytes[:n], time.Now().Add(by)
			if line <- c; err != nil {
				return
			}
		}
	}()
	for c := range line {
		sleepUntil(c.due)
		_, _ = to.Write(c.bytes) // If to is broken, the other direction finds that and closes from.
		chunks.Put(c)
	}
}
