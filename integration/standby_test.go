package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/pipeline/control"
)

const warm = "the standby is warm"

func TestAStandbyTakesOverWithoutReadingHistory(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"from the output": nil, "from the state topic": {"--state-topic", "{topic}.ids"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.NewEstate(t, 1, 1).With(flags...).With("--standby")
			e.Env = []string{"TEST_PATIENCE=6s"}
			e.Send("A B -")
			first := e.Start().WaitLines(2, harness.Running)
			other := e.Elsewhere()
			second := other.Start().WaitLog(warm)
			first.WaitLog(warm)
			e.Send("A C")
			e.Check()
			awaitStandbys(t, other, 1)

			// Only a store that has these ids already can now keep them from passing.
			first.Kill()
			for _, p := range e.Topics {
				if p.Empty(p.Input, p.Output); flags != nil {
					p.Empty(p.Input + ".ids")
				}
			}
			e.Send("A B C D")
			for _, p := range e.Topics {
				p.WaitCaughtUp()
				expectKeys(t, p, "D")
			}
			second.Stop()
		})
	}
}

// awaitStandbys waits until so many have caught up with what was committed before the call.
func awaitStandbys(t *testing.T, e *harness.Estate, count int) {
	t.Helper()
	called, address := time.Now(), control.Address{Dir: filepath.Join(e.StateDir, e.Name, "lookout")}
	harness.Eventually(t, func() error {
		trouble, err := pipeline.TroubleRoute.Call(t.Context(), address, struct{}{})
		isBehind := func(s pipeline.StandbyReport) bool { return s.Behind != 0 || s.CaughtUp.Before(called) }
		if err == nil && (len(trouble.Standbys) != count || slices.ContainsFunc(trouble.Standbys, isBehind)) {
			err = fmt.Errorf("the standbys are %+v", trouble.Standbys)
		}
		return err
	})
}

func TestAStandbyWritesNothingAndKeepsToItsDisk(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 3)
	p.Env = []string{"TEST_PATIENCE=6s"}
	p.Send("A/0 B/1")
	big := p.Traffic(1).Next(30_000)
	for i, record := range big {
		record.Key, record.Partition = fmt.Append(nil, "id ", i), 2
	}
	p.Produce(big...)
	p.RunToEnd()
	owners := p.Owners()

	// Any producer for another partition than its own would end this process.
	other := p.Elsewhere().WithFaults("kill before Fence partition=1; kill before Fence partition=2; kill before FenceShared")
	process := other.Start("--partitions", "0", "--standby", "--standby-disk", "200KiB")
	process.WaitLog(warm, "partition=1").WaitLog("deleted the store", "partition=2").Stop()
	if now := p.Owners(); !slices.Equal(now[1:], owners[1:]) {
		t.Errorf("the owners were %q, and are %q", owners, now)
	}
	if _, err := os.Stat(other.StoreDir(2)); err == nil || strings.Count(process.Log(), "does not fit") != 1 {
		t.Errorf("the large store should be given up once:\n%s", process.Log())
	}
}
