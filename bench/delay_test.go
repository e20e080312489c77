package main

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"
)

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func TestDelayLineAddsOneRoundTripToAPipeline(t *testing.T) {
	const roundTrip, writes = 100 * time.Millisecond, 100
	echo, front := listen(t), listen(t)
	go func() {
		if server, err := echo.Accept(); err == nil {
			defer server.Close()
			_, _ = io.Copy(server, server) // The client checks what comes back.
		}
	}()
	go serveDelayed(front, echo.Addr().String(), roundTrip)
	client, err := net.Dial("tcp", front.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for _, sent := range [][]byte{[]byte("first"), []byte("second"), bytes.Repeat(prose, writes)} {
		started, got := time.Now(), make([]byte, len(sent))
		if _, err := client.Write(sent); err != nil {
			t.Fatal(err)
		}
		_, err := io.ReadFull(client, got)
		// A proxy that paused for each read would take over a hundred round trips.
		if took := time.Since(started); err != nil || !bytes.Equal(got, sent) || took < roundTrip || took > writes/4*roundTrip {
			t.Errorf("%d bytes took %v; equal %v, error %v", len(sent), took, bytes.Equal(got, sent), err)
		}
	}
}
