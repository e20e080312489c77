package soak

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"example.com/kafka-dedup/integration/internal/harness"
)

// warmRecords is the size of a run whose first third fills the buffers.
const warmRecords = 3_000_000

// effects are what the logs show the faults to have done.
var effects = []struct{ name, logged string }{
	{"recoveries", harness.Running},
	{"errors recovered from", "recovering after an error"},
	{"transactions repaired", "repairing a transaction"},
	{"evictions", "lost=true"},
	{"damaged stores found", "the store is damaged"},
	{"backups restored", "from=backup"},
	{"reads of the state topic", "from=state"},
}

type report struct {
	kinds              []kind
	inflicted, effects map[string]int
	sent               int64
	took               time.Duration
	verdict            verdict
	firstFault         string
	// warm and last are the veteran after a third of the faults and after all.
	warm, last usage
	peakBytes  int64
	// warmTakeovers counts only if the instances have standbys.
	standbys      bool
	warmTakeovers int
}

func newReport(kinds []kind, standbys bool) report {
	return report{kinds: kinds, standbys: standbys, inflicted: map[string]int{}, effects: map[string]int{}}
}

func (r *report) noteLog(log string) {
	r.warmTakeovers += warmTakeovers(log)
	for _, effect := range effects {
		r.effects[effect.name] += strings.Count(log, effect.logged)
	}
}

func (r *report) String() string {
	var text strings.Builder
	total := 0
	for _, kind := range r.kinds {
		total += r.inflicted[kind.name]
		fmt.Fprintf(&text, "%9d  %s\n", r.inflicted[kind.name], kind.name)
	}
	fmt.Fprintf(&text, "%9d  faults in %v, which led to\n", total, r.took.Round(time.Second))
	for _, effect := range effects {
		fmt.Fprintf(&text, "%9d  %s\n", r.effects[effect.name], effect.name)
	}
	if r.standbys {
		fmt.Fprintf(&text, "%9d  takeovers with a warm store\n", r.warmTakeovers)
	}
	v := r.verdict
	fmt.Fprintf(&text, "%d records in, %d out: %d lost, %d repeated, %d reordered, %d changed\n", r.sent, v.read, v.lost, v.repeated, v.reordered, v.changed)
	fmt.Fprintf(&text, "The instance that was never killed, alone with all %d partitions:\n", partitions)
	fmt.Fprintf(&text, "  after a third of the faults  %v\n  after all of them            %v\n", r.warm, r.last)
	fmt.Fprintf(&text, "  at its peak                  %d MiB of %d allowed", r.peakBytes>>20, memoryBytes>>20)
	return text.String()
}

func (r *report) faults() (faults []error) {
	if !r.verdict.clean() {
		faults = append(faults, fmt.Errorf("the output is not exact; first, %s", r.firstFault))
	}
	if r.standbys && r.warmTakeovers == 0 {
		faults = append(faults, errors.New("no takeover has used a warm store"))
	}
	if r.warm.outgrownBy(r.last, r.sent >= warmRecords) {
		faults = append(faults, fmt.Errorf("an instance has grown from %v to %v", r.warm, r.last))
	}
	if r.peakBytes > memoryBytes {
		faults = append(faults, fmt.Errorf("an instance has held %d MiB, which is more than its --memory", r.peakBytes>>20))
	}
	return faults
}
