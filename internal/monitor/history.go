package monitor

import (
	"math"
	"slices"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/stage"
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

func (r rates) plus(other rates) rates {
	return rates{r.In + other.In, r.Out + other.Out, r.Duplicates + other.Duplicates}
}

// point is one moment of the charts, for all pipelines together.
type point struct {
	TimeMs int64 `json:"timeMs"`
	rates
	// Lag is nil while it is not known.
	Lag *int64 `json:"lag"`
}

type taskID struct {
	pipeline, stage, topic string
	number                 int32
}

func (s Snapshot) idOf(p *Partition) taskID { return taskID{s.Name, p.Stage, p.Topic, p.Partition} }

// flow is the part of stage.Counts that rates are made of.
type flow struct{ in, out, duplicates int64 }

func flowOf(counts *stage.Counts) flow { return flow{counts.In, counts.Out, counts.Duplicates} }

type sample struct {
	at time.Time
	// totals are by pipeline, since each counts from zero again when it is restarted.
	totals map[string]flow
	tasks  map[taskID]flow
}

// history is kept by the server, so that the charts are full when the page opens.
type history struct {
	mutex  sync.Mutex
	recent []sample
	points []point
	// latest has the tasks that are not idle. It is replaced, never changed.
	latest map[taskID]rates
}

func (h *history) add(snapshots []Snapshot, at time.Time) {
	now := sample{at, map[string]flow{}, map[taskID]flow{}}
	for _, s := range snapshots {
		now.totals[s.Name] = flowOf(&s.Total)
		for i := range s.Partitions {
			if p := &s.Partitions[i]; p.Counts.In > 0 {
				now.tasks[s.idOf(p)] = flowOf(&p.Counts)
			}
		}
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.recent = append(tail(h.recent, smoothedSamples), now)
	then := h.recent[0]
	seconds := at.Sub(then.at).Seconds()
	if seconds <= 0 {
		return
	}
	latest := point{TimeMs: at.UnixMilli(), Lag: ifKnown(totalLag(snapshots))}
	for name, total := range now.totals {
		latest.rates = latest.plus(ratesBetween(then.totals[name], total, seconds))
	}
	h.points, h.latest = append(tail(h.points, keptPoints-1), latest), map[taskID]rates{}
	for id, counts := range now.tasks {
		if counts != then.tasks[id] {
			h.latest[id] = ratesBetween(then.tasks[id], counts, seconds)
		}
	}
}

func totalLag(snapshots []Snapshot) (total int64, known bool) {
	for _, s := range snapshots {
		lag, known := s.Lag()
		if !known {
			return 0, false
		}
		total += lag
	}
	return total, true
}

func (h *history) read() ([]point, map[taskID]rates) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return slices.Clone(h.points), h.latest
}

// ratesBetween rounds to hundredths, which keeps the page's data short.
func ratesBetween(then, now flow, seconds float64) rates {
	// A partition that left and came back counts from zero again.
	if now.in < then.in {
		then = flow{}
	}
	rate := func(from, to int64) float64 { return math.Round(100*float64(max(to-from, 0))/seconds) / 100 }
	return rates{rate(then.in, now.in), rate(then.out, now.out), rate(then.duplicates, now.duplicates)}
}

func tail[Item any](items []Item, count int) []Item { return items[max(len(items)-count, 0):] }
