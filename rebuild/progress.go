package rebuild

import (
	"slices"
	"sync"

	"example.com/kafka-dedup/internal/recovery"
)

// gauge adds up the progress of equal parts. It never runs backwards.
type gauge struct {
	mutex  sync.Mutex
	parts  []float64
	sum    float64
	report func(fraction float64)
}

func (g *gauge) set(part int, fraction float64) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.report != nil && fraction > g.parts[part] {
		g.sum, g.parts[part] = g.sum+fraction-g.parts[part], fraction
		g.report(g.sum / float64(len(g.parts)))
	}
}

// follow counts each step that takes time as an equal part of the work.
func follow(steps []Step, report func(fraction float64)) func(recovery.Progress) {
	steps = slices.DeleteFunc(slices.Clone(steps), func(step Step) bool { return step.Source == FromStore })
	return func(progress recovery.Progress) {
		before := slices.IndexFunc(steps, func(step Step) bool { return step.Source == Source(progress.Source) })
		report((float64(before) + float64(progress.Done)/float64(max(progress.Total, 1))) / float64(max(len(steps), 1)))
	}
}
