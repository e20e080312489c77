package main

import (
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// Counting thousands of descriptors takes CPU from the contender, so the
	// census slows down for the span that is watched.
	quickCensus, slowCensus = 100 * time.Millisecond, 500 * time.Millisecond

	steadyRSS, steadyThreads, steadySockets = "rss_mib", "threads", "sockets"
	peakRSS, peakThreads, peakSockets       = "peak_rss_mib", "peak_threads", "peak_sockets"
)

// census samples what a process holds, for as long as it runs.
type census struct {
	ticker *time.Ticker
	mutex  sync.Mutex
	counts []count
}

type count struct {
	at                       time.Time
	rssKiB, threads, sockets int64
}

func startCensus(p *process) *census {
	c := &census{ticker: time.NewTicker(quickCensus)}
	go func() {
		defer c.ticker.Stop()
		for {
			select {
			case <-p.exited:
				return
			case <-c.ticker.C:
				c.take(p.proc())
			}
		}
	}()
	return c
}

func (c *census) slowDown() { c.ticker.Reset(slowCensus) }

// take leaves out a sample that fails, as it does when the process ends.
func (c *census) take(p proc) {
	at := time.Now()
	rssKiB, rssErr := p.number("status", "VmRSS:", 0)
	threads, threadsErr := p.number("status", "Threads:", 0)
	sockets, socketsErr := p.sockets()
	if errors.Join(rssErr, threadsErr, socketsErr) == nil {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.counts = append(c.counts, count{at, rssKiB, threads, sockets})
	}
}

// report adds the medians within a span to figures, and the peaks of all samples so far.
func (c *census) report(s span, figures map[string]float64) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	var rss, threads, sockets []float64
	if !slices.ContainsFunc(c.counts, func(n count) bool { return s.holds(n.at) }) {
		return errors.New("/proc gave no sample in the span that was watched; raise -watch")
	}
	for _, n := range c.counts {
		figures[peakThreads], figures[peakSockets] = max(figures[peakThreads], float64(n.threads)), max(figures[peakSockets], float64(n.sockets))
		if s.holds(n.at) {
			rss, threads, sockets = append(rss, mebibytes(n.rssKiB<<10)), append(threads, float64(n.threads)), append(sockets, float64(n.sockets))
		}
	}
	figures[steadyRSS], figures[steadyThreads], figures[steadySockets] = median(rss), median(threads), median(sockets)
	return nil
}
