package mark

import (
	"testing"

	"example.com/kafka-dedup/offsets"
)

func TestNothingExpiresBeforeAReplaysClockStarts(t *testing.T) {
	mark := Mark{Clock: offsets.NoClock, FirstClock: 1000, Windows: []Window{{LengthMs: 10, Floor: NoHorizon}}}
	if horizon := mark.HorizonAt(0, 5000); horizon != NoHorizon {
		t.Errorf("the horizon is %d, so a duplicate that was dropped would pass in the replay", horizon)
	}
}
