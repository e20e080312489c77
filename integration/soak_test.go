package integration

import (
	"flag"
	"testing"
	"time"

	"example.com/kafka-dedup/integration/internal/soak"
)

// The defaults are the short form, with one fault of each kind.
var (
	soakSeed    = flag.Uint64("soak.seed", 1, "the seed of the soak's input and faults")
	soakFaults  = flag.Int("soak.faults", 11, "the number of faults in the soak")
	soakRecords = flag.Int64("soak.records", 50_000, "the least number of records in the soak")
	soakGap     = flag.Duration("soak.gap", 3*time.Second, "the time from the start of one fault to the next")
	soakState   = flag.Bool("soak.state", false, "give the soak's pipeline a state topic")
	soakEstate  = flag.Bool("soak.estate", false, "give the soak's pipeline several inputs and standbys")
)

func TestSoak(t *testing.T) {
	t.Parallel()
	soak.Run(t, soak.Options{
		Seed: *soakSeed, Faults: *soakFaults, Records: *soakRecords, Gap: *soakGap, StateTopic: *soakState, Estate: *soakEstate,
	})
}
