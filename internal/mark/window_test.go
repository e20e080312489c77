package mark

import (
	"testing"

	"example.com/kafka-dedup/offsets"
)

func TestNothingExpiresBeforeAReplaysClockStarts(t *testing.T) {
	mark := Time{Clock: offsets.NoClock, FirstClock: 1000, Windows: []Window{{LengthMs: 10, Floor: NoHorizon}}}
	if horizon := mark.HorizonAt(0, 5000); horizon != NoHorizon {
		t.Errorf("the horizon is %d, so a duplicate that was dropped would pass in the replay", horizon)
	}
}

func TestALongerWindowRevivesNothing(t *testing.T) {
	mark := New(Identity{}, offsets.Position{}, 10_000)
	mark.Input = 100
	mark.Tick(0)
	mark.Tick(20_000)
	mark.SetWindow(60_000)
	if before, after := mark.HorizonAt(99, 25_000), mark.HorizonAt(100, 25_000); before != 15_000 || after != 10_000 {
		t.Errorf("the horizon is %d before the change and %d after it", before, after)
	}
	for i := range int64(100) {
		mark.Input++
		mark.SetWindow(Forever - i)
	}
	if len(mark.Windows) != maxWindows || mark.Horizon() != 10_000 {
		t.Errorf("after many changes: %s", &mark)
	}
}
