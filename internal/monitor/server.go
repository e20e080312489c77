package monitor

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"
)

// flushTimeout is how long the last answers may take to leave.
const flushTimeout = 250 * time.Millisecond

// Server is a listener of the monitor's own.
type Server struct {
	address *net.TCPAddr
	http    *http.Server
	viewers *viewers
}

// Listen serves on address until Close is called.
func (m *Monitor) Listen(address string, log *slog.Logger) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &Server{address: listener.Addr().(*net.TCPAddr), viewers: &m.viewers}
	s.http = &http.Server{
		Handler: m.Handler(), ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadTimeout: answerTimeout, WriteTimeout: 2 * answerTimeout, IdleTimeout: 2 * time.Minute,
	}
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("metrics and probes are no longer served", "error", err)
		}
	}()
	return s, nil
}

// URL is where a local browser finds the status page.
func (s *Server) URL() string {
	host := s.address.IP.String()
	if s.address.IP.IsUnspecified() {
		host = "localhost"
	}
	return "http://" + net.JoinHostPort(host, strconv.Itoa(s.address.Port)) + "/"
}

// Close frees the address. If status pages are open, it first gives them up to
// lastLookTimeout to fetch the final state. Otherwise it does not wait.
func (s *Server) Close() {
	if watched, allTold := s.viewers.end(); watched {
		select {
		case <-allTold:
		case <-time.After(lastLookTimeout):
		}
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		_ = s.http.Shutdown(ctx) // Whatever is left is closed below.
	}
	_ = s.http.Close() // Nothing is stored, so nothing can be lost.
}
