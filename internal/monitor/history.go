package monitor

import (
	"context"
	"slices"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/wait"
)

const (
	sampleEvery = time.Second
	// keptPoints is the longest that the page's charts go back.
	keptPoints = 600
	// smoothedSamples evens out commits that fall on either side of a sample.
	smoothedSamples = 3
)

// rates are in records per second.
type rates struct {
	In         float64 `json:"in"`
	Out        float64 `json:"out"`
	Duplicates float64 `json:"duplicates"`
}

// point is one moment of the charts.
type point struct {
	TimeMs int64 `json:"timeMs"`
	rates
	// Lag is nil while it is not known.
	Lag *int64 `json:"lag"`
}

type taskID struct {
	stage  string
	number int32
}

type sample struct {
	at    time.Time
	total stage.Counts
	tasks map[taskID]stage.Counts
}

// history is kept by the server, so that the charts are full when the page opens.
type history struct {
	mutex  sync.Mutex
	recent []sample
	points []point
	// latest is replaced, never changed.
	latest map[taskID]rates
}

func (h *history) follow(ctx context.Context, source Source) {
	for live := true; live; live = wait.Sleep(ctx, sampleEvery) {
		h.add(source()[0], time.Now())
	}
}

func (h *history) add(snapshot Snapshot, at time.Time) {
	now := sample{at, snapshot.Total, map[taskID]stage.Counts{}}
	for _, p := range snapshot.Partitions {
		now.tasks[taskID{p.Stage, p.Partition}] = p.Counts
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.recent = append(tail(h.recent, smoothedSamples), now)
	then := h.recent[0]
	seconds := at.Sub(then.at).Seconds()
	if seconds <= 0 {
		return
	}
	h.points = append(tail(h.points, keptPoints-1), point{at.UnixMilli(), ratesBetween(then.total, now.total, seconds), ifKnown(snapshot.Lag())})
	h.latest = map[taskID]rates{}
	for id, counts := range now.tasks {
		h.latest[id] = ratesBetween(then.tasks[id], counts, seconds)
	}
}

func (h *history) read() ([]point, map[taskID]rates) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return slices.Clone(h.points), h.latest
}

func ratesBetween(then, now stage.Counts, seconds float64) rates {
	// A partition that left and came back counts from zero again.
	if now.In < then.In {
		then = stage.Counts{}
	}
	rate := func(from, to int64) float64 { return float64(max(to-from, 0)) / seconds }
	return rates{rate(then.In, now.In), rate(then.Out, now.Out), rate(then.Duplicates, now.Duplicates)}
}

func tail[Item any](items []Item, count int) []Item { return items[max(len(items)-count, 0):] }
