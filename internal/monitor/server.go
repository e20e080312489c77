package monitor

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/wait"
)

// answerTimeout is far more than a snapshot takes, unless the process is deadlocked.
const answerTimeout = 10 * time.Second

// contentPolicy keeps the page from loading or running anything but its own files.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'"

//go:embed page
var pageFiles embed.FS

// Monitor shows the pipelines of one worker.
type Monitor struct {
	source  Source
	sizes   sizes
	history history
}

// New returns a monitor whose charts stay empty until Follow is called.
func New(source Source) *Monitor { return &Monitor{source: source} }

// Follow keeps the history for the page's charts, until stop is called.
func (m *Monitor) Follow() (stop func()) {
	return wait.Go(context.Background(), func(ctx context.Context) { m.history.follow(ctx, m.source) })
}

// Collector gives the pipelines' metrics, without those of the Go runtime.
func (m *Monitor) Collector() prometheus.Collector { return collector{m} }

// Server is a listener of the monitor's own.
type Server struct {
	address *net.TCPAddr
	http    *http.Server
}

// Listen serves on address until Close is called.
func (m *Monitor) Listen(address string, log *slog.Logger) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &Server{address: listener.Addr().(*net.TCPAddr)}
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

// Close frees the address at once.
func (s *Server) Close() {
	_ = s.http.Close() // Nothing is written, so nothing can be lost.
}

// Handler serves the status page, the metrics and the probes.
func (s *Monitor) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.Handle("GET /healthz", s.probe(Snapshot.healthy))
	routes.Handle("GET /readyz", s.probe(Snapshot.ready))
	routes.HandleFunc("GET /page/data.json", s.serveView)
	routes.Handle("GET /page/{file}", http.FileServerFS(pageFiles))
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, pageFiles, "page/index.html") })
	bounded := http.TimeoutHandler(routes, answerTimeout, "the process does not answer\n")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		bounded.ServeHTTP(w, r)
	})
}

func (s *Monitor) probe(check func(Snapshot) error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(s.source()[0]); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

// sizeMaxAge keeps frequent requests from walking the disk each time.
const sizeMaxAge = 5 * time.Second

// sizes measures directories. The zero value is ready to use.
type sizes struct {
	mutex    sync.Mutex
	measured time.Time
	bytes    map[string]int64
}

func (s *sizes) of(dir string) int64 {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if time.Since(s.measured) > sizeMaxAge {
		s.measured, s.bytes = time.Now(), map[string]int64{}
	}
	if _, known := s.bytes[dir]; !known {
		s.bytes[dir] = store.DirBytes(dir)
	}
	return s.bytes[dir]
}
