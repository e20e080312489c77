package simulation

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// workload is what differs from stage to stage. Each history has its own.
type workload interface {
	// topics returns the settings of the output and of every side topic.
	topics() map[string]kafka.Config
	start() stage.Start
	// record returns the next input record.
	record() stream.Record
	// settings returns those of a process that starts now. Final ones must get
	// past every record.
	settings(final bool) stream.Stage
	// excuses reports whether the input gives a process cause to stop.
	excuses(stop *offsets.Stop) bool
	// check compares a finished history with the stage's model.
	check(h *history) error
}

var workloads = []struct {
	name string
	new  func(*world) workload
	// reaches is what some history must have met.
	reaches []string
	seeds   uint64
}{
	{"dedup", newDedupWorkload, everyFaultAnd(protocolReaches, groupReaches, sharingReaches, dedupReaches), 2500},
	{"changelog", newChangelogWorkload, everyFaultAnd(changelogReaches), 600},
	{"state", withState(newDedupWorkload), everyFaultAnd(faultNames(stateFaults), stateReaches, rareStateReaches, editReaches), 1500},
	{"state-changelog", withState(newChangelogWorkload), everyFaultAnd(stateReaches), 300},
	{"judging", newJudgingWorkload, everyFaultAnd(judgingReaches), 450},
	{"judging-state", withState(newJudgingWorkload), everyFaultAnd(faultNames(stateFaults), renewalReaches), 300},
	{"assemble", newAssembleWorkload, everyFaultAnd(assembleReaches), 1000},
	{"sort", newSortWorkload, everyFaultAnd(sortReaches), 1000},
	{"debounce", newDebounceWorkload, everyFaultAnd(debounceReaches), 500},
	{"naming", withBothNamings(newDedupWorkload), namingReaches, 500},
	{"naming-state", withBothNamings(withState(newDedupWorkload)), namingReaches, 200},
	{"standby", withStandbys(newDedupWorkload), everyFaultAnd(standbyReaches), 400},
	{"standby-state", withStandbys(withState(newDedupWorkload)), standbyReaches, 300},
	{"standby-judging", withStandbys(withState(newJudgingWorkload)), standbyReaches, 50},
	{"standby-changelog", withStandbys(newChangelogWorkload), standbyReaches, 100},
	{"standby-assemble", withStandbys(newAssembleWorkload), standbyReaches, 150},
	{"standby-sort", withStandbys(newSortWorkload), standbyReaches, 150},
	{"standby-debounce", withStandbys(newDebounceWorkload), standbyReaches, 50},
}

func everyFaultAnd(reaches ...[]string) []string {
	return append(faultNames(faults), slices.Concat(reaches...)...)
}

func number(t *testing.T, variable string, fallback uint64) uint64 {
	text := os.Getenv(variable)
	if text == "" {
		return fallback
	}
	value, err := strconv.ParseUint(text, 10, 64)
	if err != nil || value == 0 {
		t.Fatalf("%s is %q; it must be a number from 1 on", variable, text)
	}
	return value
}

// simulate runs one history.
func simulate(t *testing.T, newWorkload func(*world) workload, seed uint64, notes *notebook) (err error) {
	synctest.Test(t, func(*testing.T) { err = newWorld(seed, notes, newWorkload).run() })
	return err
}

func TestHistories(t *testing.T) {
	// One goroutine runs at a time, and handing over between threads is slow.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			if seed := number(t, "SIMULATION_SEED", 0); seed > 0 {
				notes := newNotebook(true)
				if err := simulate(t, w.new, seed, notes); err != nil {
					t.Errorf("seed %d: %v", seed, err)
				}
				t.Log("\n" + strings.Join(notes.lines, "\n"))
				return
			}
			notes, seeds := newNotebook(false), number(t, "SIMULATION_SEEDS", w.seeds)
			for seed := uint64(1); seed <= seeds; seed++ {
				if err := simulate(t, w.new, seed, notes); err != nil {
					t.Fatalf("history failed; replay it with SIMULATION_SEED=%d: %v", seed, err)
				}
			}
			t.Logf("reached:\n%s", notes.tally())
			if seeds >= w.seeds {
				requireReached(t, notes, w.reaches)
			}
		})
	}
}

// protocolReaches are the rare branches of the task and the recovery path.
var protocolReaches = []string{
	"error before Commit", "error after Commit", "error after Fence", "error after Put", "redelivery",
	"crash before Commit", "crash before Put", "crash before Restore",
	"late commit tore the output", "late commit tore a side topic", "fenced commit", "transaction timed out",
	markerSkipped, markerSkipped + " in the output", markerSkipped + " in the offsets", "repairing a transaction",
	"the store holds records that were aborted, and will be rebuilt",
	"compaction seen", "went on after compaction",
	"rebuilt from output", "rebuilt from input", "rebuilt from backup", "runs merged",
	"the store is damaged and will be rebuilt", "a backup is damaged",
	"error before List", "error before Restore",
	"another task has claimed the partition; waiting to hear from the group",
	"finished", "counts were exact",
	stopped(offsets.OtherOwner), stopped(offsets.InputDeleted), stopped(offsets.OutputDeleted), stopped(offsets.OffsetMoved),
	stopped(offsets.InputRecreated), stopped(offsets.SourceChanged), stopped(offsets.OutputTruncated),
}

func stopped(cause offsets.Cause) string { return fmt.Sprint("stopped: ", cause) }

func requireReached(t *testing.T, notes *notebook, names []string) {
	for _, name := range names {
		if notes.counts[name] == 0 {
			t.Errorf("no history reached %q", name)
		}
	}
}

func TestASeedGivesOneHistory(t *testing.T) {
	for _, w := range workloads {
		for seed := uint64(1); seed <= 40; seed++ {
			first, second := newNotebook(true), newNotebook(true)
			_, _ = simulate(t, w.new, seed, first), simulate(t, w.new, seed, second) // TestHistories judges them.
			if !slices.Equal(first.decided(), second.decided()) {
				t.Fatalf("%s: seed %d gave two different histories", w.name, seed)
			}
		}
	}
}
