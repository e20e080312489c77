package integration

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/integration/internal/harness"
)

func expectLookup(t *testing.T, p *harness.Pipeline, words string, want ...string) {
	t.Helper()
	if got := p.Command("lookup", strings.Fields(words)...).WaitExit(0).Stdout(); got != strings.Join(want, "\n")+"\n" {
		t.Errorf("dedup lookup %s prints\n%swant\n%s", words, got, strings.Join(want, "\n"))
	}
}

func scriptTime(seconds time.Duration) string {
	return harness.Epoch.Add(seconds * time.Second).UTC().Format(time.RFC3339)
}

func TestLookupWhileRunningAndAfterAKill(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 3)
	p.SetWindow(10 * time.Second)
	p.StateDir = filepath.Join(p.StateDir, strings.Repeat("long", 30))
	worker := p.Start("--partitions", "0-1").WaitLines(2, harness.Running)
	p.Send("old@0/1 A@5/1 A@6/1 B@12/1")
	p.WaitCaughtUp(1)
	a := `"A": remembered in partition 1 until ` + scriptTime(15) + "; let through from offset 1 of " + p.Input + " at " + scriptTime(5)
	const notStarted = "No local store covers partition 2: the pipeline has not started there"
	expectLookup(t, p, "A old -- -x", a,
		`"old": no longer remembered in partition 1, as its window has passed; let through from offset 0 of `+p.Input+" at "+scriptTime(0),
		`"-x": not remembered in partitions 0-1`,
		notStarted)
	p.Command("lookup", "--id", "value", "A", "B").WaitExit(1)

	worker.Kill()
	expectLookup(t, p, "A --partitions 1", a)
	expectLookup(t, p, "A", a, notStarted)

	// This machine has no store, and its window is not the pipeline's.
	far := p.Elsewhere()
	far.StateDir = filepath.Join(far.StateDir, "missing")
	expectLookup(t, far, "A --window 1s", a, notStarted)
	far.Command("lookup", "--id", "value", "A", "B").WaitExit(1).WaitLog("no store could be searched")
	far.Command("lookup", "--name", "misspelt", "A").WaitExit(1)
	if _, err := os.Stat(far.StateDir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the state directory was made: %v", err)
	}
}

func TestLookupOfACompositeID(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).With("--id", "value")
	records := harness.Script("a#b")
	records[0].Value = []byte("c")
	p.Produce(records...)
	p.RunToEnd()
	type answer struct{ Remembered bool }
	if ids := resultOf[struct{ IDs []answer }](t, p, "lookup", "a#b", "c", "a", "b#c").IDs; len(ids) != 2 || !ids[0].Remembered || ids[1].Remembered {
		t.Errorf("the answers are %+v", ids)
	}
	p.Command("lookup", "a#b").WaitExit(2).WaitLog("2 words")
}
