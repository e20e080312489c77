// Package control lets commands talk to the process that runs on a state
// directory, in JSON over a Unix socket that only its owner can reach.
package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
)

const (
	socketName = "socket"
	// maxAddressBytes is below the limit on a socket's path: 108 bytes on Linux
	// and 104 on macOS.
	maxAddressBytes = 100
	maxRequestBytes = 16 << 20
	routePrefix     = "/v1/"
	// settingHeader carries the settings that an error is about.
	settingHeader = "Setting"
	feedHeader    = "Feed"
)

// ErrNoAnswer says that nothing listens in the directory.
var ErrNoAnswer = errors.New("no worker answers")

// Address is where a process listens, and which of a pipeline's many inputs is meant, or "".
type Address struct{ Dir, Feed string }

// Route is a question that a process answers.
type Route[Request, Reply any] string

// Server answers the routes that were added to it.
type Server struct {
	routes http.ServeMux
}

// Handle makes server answer the route. The context ends if the caller leaves.
func (r Route[Request, Reply]) Handle(server *Server, answer func(ctx context.Context, feed string, request Request) (Reply, error)) {
	server.routes.HandleFunc("POST "+routePrefix+string(r), func(w http.ResponseWriter, in *http.Request) {
		var request Request
		body, err := io.ReadAll(http.MaxBytesReader(w, in.Body, maxRequestBytes))
		if err != nil || json.Unmarshal(body, &request) != nil {
			http.Error(w, "the worker cannot read the request; use the same release for both", http.StatusBadRequest)
			return
		}
		reply, err := answer(in.Context(), in.Header.Get(feedHeader), request)
		if err != nil {
			for _, name := range setting.Of(err) {
				w.Header().Add(settingHeader, string(name))
			}
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		_ = json.NewEncoder(w).Encode(reply) // A caller that has left needs no answer.
	})
}

// Listen serves in a directory of its own until stop is called, which ends the
// contexts of the requests. The caller holds the state directory's lock, so
// whatever is in dir is a dead process's.
func (s *Server) Listen(dir string) (stop func(), err error) {
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	// The directory keeps others out from before the socket exists.
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	var listener *net.UnixListener
	err = withAddress(dir, func(address string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
		return err
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // By then an address under /proc may name another file.
	if err := os.Chmod(filepath.Join(dir, socketName), 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	server := &http.Server{Handler: &s.routes, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It fails only once it is closed.
	return func() {
		_ = server.Close()    // There is nothing to save.
		_ = os.RemoveAll(dir) // The next Listen tries again.
	}, nil
}

// withAddress calls use with a path to the socket that is short enough.
func withAddress(dir string, use func(address string) error) error {
	address, err := filepath.Abs(filepath.Join(dir, socketName))
	if err != nil {
		return err
	}
	if len(address) <= maxAddressBytes {
		return use(address)
	}
	open, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer open.Close()
	if err := use(fmt.Sprintf("/proc/self/fd/%d/%s", open.Fd(), socketName)); err != nil {
		return fmt.Errorf("%s (without /proc it can have at most %d bytes): %w", address, maxAddressBytes, err)
	}
	return nil
}

// Call asks the process that listens at an address.
func (r Route[Request, Reply]) Call(ctx context.Context, at Address, request Request) (reply Reply, err error) {
	var connection net.Conn
	err = withAddress(at.Dir, func(address string) (err error) {
		connection, err = new(net.Dialer).DialContext(ctx, "unix", address)
		return err
	})
	if err != nil {
		return reply, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	defer connection.Close()
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	out, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://worker"+routePrefix+string(r), bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	out.Header.Set(feedHeader, at.Feed)
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return connection, nil }}
	response, err := transport.RoundTrip(out)
	if err != nil {
		return reply, fmt.Errorf("the running worker did not answer: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body) // As much of the reason as arrives.
		err = fmt.Errorf("the running worker says: %s", strings.TrimSpace(string(text)))
		for _, name := range response.Header.Values(settingHeader) {
			err = setting.About(err, setting.Name(name))
		}
		return reply, err
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply, err
}
