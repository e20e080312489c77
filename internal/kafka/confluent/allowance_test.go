package confluent

import (
	"testing"

	"golang.org/x/sync/semaphore"
)

func TestProducersShareTheSpareMemory(t *testing.T) {
	spare := semaphore.NewWeighted(100)
	busy, other := allowance{ownBytes: 10, spare: spare}, allowance{ownBytes: 10, spare: spare}
	if !busy.covers(60) || !busy.covers(110) || busy.covers(111) {
		t.Fatal("one producer should have its own memory and all the spare, and no more")
	}
	if !other.covers(10) || other.covers(11) {
		t.Fatal("the other should be left with just its own")
	}
	busy.giveBack()
	if !other.covers(110) || busy.covers(11) {
		t.Fatal("what was given back should go to the other")
	}
}
