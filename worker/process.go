package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/monitor"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/wait"
	"example.com/kafka-dedup/offsets"
)

// This file has what the pipelines of a worker share: the lock on the state directory,
// the listener and the memory budget.

func (w *Worker) run(ctx context.Context) error {
	for i, j := range w.jobs {
		j.config.TakeCommandLine(ctx, i)
		j.config.MemoryBytes = pipeline.ShareOf(j.config.MemoryBytes, len(w.jobs))
		j.logStart()
	}
	for _, j := range w.jobs {
		release, err := j.claim()
		if err != nil {
			return err
		}
		defer release()
	}
	defer w.monitor.Follow()()
	url, stopListening, err := w.listen()
	if err != nil {
		return err
	}
	defer stopListening()
	for _, j := range w.jobs {
		defer j.startReportingTrouble()()
	}
	return w.runJobs(ctx, url)
}

// listen returns the URL of the status page, or "" if nothing listens.
func (w *Worker) listen() (url string, stop func(), _ error) {
	config := &w.jobs[0].config
	if config.Listen == "" {
		return "", func() {}, nil
	}
	server, err := w.monitor.Listen(config.Listen, config.Log)
	if err != nil {
		return "", nil, setting.Listen.Errorf("nothing can listen on %s; choose another address: %w", config.Listen, err)
	}
	config.Log.Info("listening", "url", server.URL())
	return server.URL(), server.Close, nil
}

func (w *Worker) snapshots() (snapshots []monitor.Snapshot) {
	for _, j := range w.jobs {
		snapshots = append(snapshots, j.snapshot())
	}
	return snapshots
}

// runJobs returns once no pipeline is running or starting.
func (w *Worker) runJobs(ctx context.Context, url string) error {
	var mutex sync.Mutex
	resize := func() {
		mutex.Lock()
		defer mutex.Unlock()
		var heapBytes int64
		for _, j := range w.jobs {
			heapBytes += j.heapBytes()
		}
		if opened := w.jobs[0].config.CommandLine.Opened; opened != nil {
			opened(heapBytes, url)
		}
	}
	if len(w.jobs) == 1 {
		return w.jobs[0].run(ctx, resize)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	retries := !slices.ContainsFunc(w.jobs, func(j *job) bool { return j.config.ExitAtEnd })
	// trying counts the pipelines that have not ended, and are not waiting for another try.
	trying, errs := len(w.jobs), make([]error, len(w.jobs))
	count := func(change int) {
		mutex.Lock()
		defer mutex.Unlock()
		if trying += change; trying == 0 {
			stop()
		}
	}
	var running sync.WaitGroup
	for i, j := range w.jobs {
		running.Go(func() {
			for ; ; count(1) {
				err := j.run(ctx, resize)
				again := retries && mayPass(err)
				if errs[i] = nil; err != nil {
					errs[i] = fmt.Errorf("pipeline %s: %w", j.config.Name, err)
				}
				if again {
					j.config.Log.Error("the pipeline has failed; it is tried again as long as another runs", "error", err)
				} else if err != nil {
					j.config.Log.Error("the pipeline has ended; any others go on", "error", err)
				}
				if count(-1); !again || !wait.Sleep(ctx, restartAfter()) {
					return
				}
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

// restartAfter is 30 s, unless a test has shortened stall.Patience.
func restartAfter() time.Duration { return stall.Patience() / 2 }

// mayPass reports whether another start may not meet the error, with nothing changed in this process.
func mayPass(err error) bool {
	_, stopped := errors.AsType[*offsets.Stop](err)
	_, usage := errors.AsType[pipeline.UsageError](err)
	return err != nil && !stopped && !usage
}

// every calls do at intervals, in another goroutine. stop waits for the last call to end.
func every(interval func() time.Duration, do func()) (stop func()) {
	return wait.Go(context.Background(), func(ctx context.Context) {
		for wait.Sleep(ctx, interval()) {
			do()
		}
	})
}
