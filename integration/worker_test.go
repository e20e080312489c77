package integration

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/reorder"
	"example.com/kafka-dedup/worker"
)

func configOf(p *harness.Pipeline, log *slog.Logger) worker.Config {
	return worker.Config{Brokers: p.Brokers, Name: p.Name, Input: p.Input, Output: p.Output, Log: log}
}

// It is not parallel, since the default state directory lies in the working one.
func TestTwoRunsShareTheDefaultDirectoryAndNameThemselves(t *testing.T) {
	pipelines := []*harness.Pipeline{harness.New(t, 1), harness.New(t, 2)}
	t.Chdir(t.TempDir())
	file, err := os.Create("log")
	harness.Must(t, err)
	defer file.Close()
	log, byKey := slog.New(slog.NewTextHandler(file, nil)), dedup.New(dedup.Fields("key"), dedup.Options{})
	ctx, stop := context.WithCancel(harness.Context(t))
	defer stop()
	var runs errgroup.Group
	for _, p := range pipelines {
		runs.Go(func() error { return worker.Run(ctx, configOf(p, log), byKey) })
		p.Send("A B A")
	}
	for _, p := range pipelines {
		p.Expect("A B")
	}
	if err := worker.Run(ctx, configOf(pipelines[0], log), byKey); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("the same pipeline, run once more: %v", err)
	}
	stop()
	harness.Must(t, runs.Wait())
	text, err := os.ReadFile("log")
	harness.Must(t, err)
	for line := range strings.Lines(string(text)) {
		if !slices.ContainsFunc(pipelines, func(p *harness.Pipeline) bool { return strings.Contains(line, " pipeline="+p.Name) }) {
			t.Errorf("this line names no pipeline: %s", line)
		}
	}
}

func TestAWorkersPipelinesAreShownOnItsHostsServerAndEndApart(t *testing.T) {
	t.Parallel()
	sorted, stopping := harness.New(t, 1), harness.New(t, 1)
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	first := configOf(sorted, log)
	first.StateDir = filepath.Join(t.TempDir(), "state")
	w, err := worker.New(
		worker.Pipeline{Config: first, Stage: reorder.New(reorder.Options{Delay: 100 * time.Millisecond})},
		worker.Pipeline{Config: configOf(stopping, log), Stage: dedup.New(dedup.Fields("key"), dedup.Options{OnBadRecord: dedup.Stop})},
	)
	harness.Must(t, err)
	routes := http.NewServeMux()
	routes.Handle("/dedup/", http.StripPrefix("/dedup", w.Handler()))
	server := httptest.NewServer(routes)
	defer server.Close()
	ctx, stop := context.WithCancel(harness.Context(t))
	defer stop()
	var run errgroup.Group
	run.Go(func() error { return w.Run(ctx) })

	stopping.Send("A -")
	host := site{t, server.URL + "/dedup/"}
	host.await("metrics", http.StatusOK, `dedup_partition_stopped{cause="bad-record",partition="0",pipeline="`+stopping.Name)
	sorted.Send("B@2 A@1")
	sorted.WaitCaughtUp()
	expectKeys(t, sorted, "A B")
	host.await("metrics", http.StatusOK, `dedup_ready{pipeline="`+sorted.Name+`"} 1`, "dedup_partition_stopped{")
	stop()
	if stop, ok := errors.AsType[*offsets.Stop](run.Wait()); !ok || stop.Cause != offsets.BadRecord {
		t.Errorf("the stop is %v", stop)
	}
}
