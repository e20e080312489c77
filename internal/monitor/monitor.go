package monitor

import (
	"context"
	"embed"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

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
	// served says that there is a handler. Without one, nobody can see the history.
	served  atomic.Bool
	source  Source
	sizes   sizes
	history history
	viewers viewers
}

// New returns a monitor whose charts stay empty until Follow is called.
func New(source Source) *Monitor { return &Monitor{source: source} }

// Follow keeps the history for the page's charts. After stop, the page says that the worker has ended.
func (m *Monitor) Follow() (stop func()) {
	stopSampling := wait.Go(context.Background(), func(ctx context.Context) {
		for live := true; live; live = wait.Sleep(ctx, sampleEvery) {
			if m.served.Load() {
				m.history.add(m.source(), time.Now())
			}
		}
	})
	return func() {
		stopSampling()
		m.viewers.end()
	}
}

// Collector gives the pipelines' metrics, without those of the Go runtime. One registry
// can hold several, if their pipelines' names differ.
func (m *Monitor) Collector() prometheus.Collector { return collector{m} }

// Handler serves the status page, the metrics and the probes. It may be mounted with http.StripPrefix.
func (m *Monitor) Handler() http.Handler {
	m.served.Store(true)
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.Collector(), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.Handle("GET /healthz", m.probe(Snapshot.healthy))
	routes.Handle("GET /readyz", m.probe(Snapshot.ready))
	routes.HandleFunc("GET /page/data.json", m.serveView)
	routes.Handle("GET /page/{file}", http.FileServerFS(pageFiles))
	routes.HandleFunc("GET /{$}", servePage)
	bounded := http.TimeoutHandler(routes, answerTimeout, "the process does not answer\n")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		// A stripped prefix may take the slash with it, and routes would then redirect out of the prefix.
		if !strings.HasPrefix(r.URL.Path, "/") {
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = "/"+r.URL.Path, ""
		}
		bounded.ServeHTTP(w, r)
	})
}

// servePage first adds the slash to an address that lacks it, since the page's links are relative.
func servePage(w http.ResponseWriter, r *http.Request) {
	asked, err := url.ParseRequestURI(r.RequestURI)
	if err == nil && asked.Path != "" && !strings.HasSuffix(asked.Path, "/") {
		w.Header().Set("Location", "./"+path.Base(asked.EscapedPath())+"/")
		w.WriteHeader(http.StatusTemporaryRedirect)
		return
	}
	http.ServeFileFS(w, r, pageFiles, "page/index.html")
}

// probe passes only if every pipeline does.
func (m *Monitor) probe(check func(Snapshot) error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		var reasons []string
		for _, s := range m.source() {
			if err := check(s); err != nil {
				reasons = append(reasons, fmt.Sprintf("pipeline %s: %v", s.Name, err))
			}
		}
		if len(reasons) > 0 {
			http.Error(w, strings.Join(reasons, "\n"), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
