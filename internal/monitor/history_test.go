package monitor

import (
	"testing"
	"time"

	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/testkit/expect"
)

func TestHistoryGivesRatesAndIsBounded(t *testing.T) {
	var h history
	for second := range int64(2 * keptPoints) {
		shop, other := estate(2), named(billing, estate(1))
		shop.partition(0, 0).Counts = stage.Counts{In: 10 * second, Out: 8 * second, Duplicates: 2 * second}
		shop.Total, other.Total = shop.partition(0, 0).Counts, stage.Counts{In: second}
		h.add([]Snapshot{shop, other}, time.Unix(second, 0))
	}
	points, latest := h.read()
	expect.Equal(t, "points", len(points), keptPoints)
	expect.Equal(t, "the last", points[len(points)-1], point{(2*keptPoints - 1) * 1000, rates{11, 8, 2}, new(int64(9 * 7))})
	expect.Equal(t, "the busy tasks", latest, map[taskID]rates{{"shop", "dedup", "shop.t0000", 0}: {10, 8, 2}})
}
