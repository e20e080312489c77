package main

import (
	"slices"
	"sync/atomic"
	"testing"
)

func TestTurnsSpreadTheRepeatsAndEndLevel(t *testing.T) {
	const partitions, from, steadyFrom, steadyTo = 512, 97, 10_000, 20_000
	var ending atomic.Bool
	next, sent, sinceNew := slices.Repeat([]int64{from}, partitions), 0, 0
	for partition, offset := range turns(partitions, from, &ending) {
		if offset != next[partition] {
			t.Fatalf("partition %d got offset %d, want %d", partition, offset, next[partition])
		}
		next[partition]++
		sent++
		sinceNew++
		if _, first := testSequence.id(partition, offset); first {
			sinceNew = 0
		}
		if sent > steadyFrom && sent < steadyTo && sinceNew > 2 {
			t.Fatalf("%d repeats came in a row", sinceNew)
		}
		ending.Store(sent >= steadyTo)
	}
	if slices.Min(next) != slices.Max(next) {
		t.Errorf("the partitions end between %d and %d", slices.Min(next), slices.Max(next))
	}
}
