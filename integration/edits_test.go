package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/mark"
)

// editResult is what forget and remember print under --json.
type editResult struct {
	Changed       int64
	NotRemembered [][]string
	Partitions    []struct {
		Outcome        string
		Found, Changed int64
	}
}

// edit runs a command that must succeed, on a machine that has no state directory.
func edit(t *testing.T, p *harness.Pipeline, command string, args ...string) editResult {
	t.Helper()
	elsewhere := p.Elsewhere()
	result := resultOf[editResult](t, elsewhere.With("--yes"), command, args...)
	if _, err := os.Stat(elsewhere.StateDir); err == nil {
		t.Errorf("dedup %s has made a state directory", command)
	}
	return result
}

func fileOfIDs(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "ids.txt")
	harness.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func expectChanged(t *testing.T, result editResult, want int64) {
	t.Helper()
	if result.Changed != want {
		t.Fatalf("%d ids were changed, want %d: %+v", result.Changed, want, result)
	}
}

func TestEditsBesideALivePipeline(t *testing.T) {
	t.Parallel()
	for name, variant := range map[string]func(*harness.Pipeline) *harness.Pipeline{
		"pinned": (*harness.Pipeline).Pinned,
		"group":  (*harness.Pipeline).OneProducer,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := variant(harness.New(t, 2))
			p.Send("A B C/1")
			worker := p.Start()
			p.WaitCaughtUp()
			forgotten := edit(t, p, "forget", "A", "C", "typo")
			if expectChanged(t, forgotten, 2); fmt.Sprint(forgotten.NotRemembered) != "[[typo]]" {
				t.Errorf("the ids %q were not remembered, want only typo", forgotten.NotRemembered)
			}
			expectChanged(t, edit(t, p, "remember", "--ids-from", fileOfIDs(t, "\ufeffid\r\nX\r\n\"Y\"\r\nX")), 4)
			sendAndWait(p, "A A B X Y/1 X/1 C/1 C/1 D/1")
			expectKeys(t, p, "A B A C/1 C/1 D/1")
			worker.Stop()
		})
	}
}

func TestEditsSurviveALostDiskAndAnOlderBackup(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Pinned()
	backedUp, _ := withState(p.With("--backup-to", "file://"+t.TempDir()))
	p.Send("A B C")
	backedUp.RunToEnd()
	expectChanged(t, edit(t, backedUp, "forget", "--ids-from", fileOfIDs(t, "A\nB\n")), 2)
	expectChanged(t, edit(t, p, "remember", "--ids-from", fileOfIDs(t, "X\nC\n")), 1)
	p.LoseDisk()
	p.Send("A A C X")
	backedUp.RunToEnd().WaitLog("from=backup")
	p.LoseDisk()
	p.Send("A B B X")
	p.RunToEnd()
	expectKeys(t, p, "A B C A B")
}

func TestABackupSaysThatItLacksAnEdit(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Pinned().With("--backup-to", "file://"+t.TempDir())
	p.Send("A")
	worker := p.Start()
	p.WaitCaughtUp()
	edit(t, p, "forget", "A")
	// On a very slow machine, the worker's idle commit comes first.
	if early := p.Command("backup"); early.Wait() != 1 || len(early.Lines("lacks the latest edit")) == 0 {
		worker.ExpectLines(1, "recovering after an error")
	}
	sendAndWait(p, "B")
	p.Command("backup").WaitExit(0)
}

func TestAnEditRefusesAStateTopicWithOthersRecords(t *testing.T) {
	t.Parallel()
	p, other := harness.New(t, 1).Pinned(), harness.New(t, 1)
	other.Send("A")
	p.RunToEnd()
	refused := p.Command("remember", "--dry-run", "--state-topic", other.Input, "--ids-from", fileOfIDs(t, "A"))
	refused.WaitExit(3).WaitLog("nothing was changed").WaitLog("has records of another producer")
}

func TestForgetASpanOfTime(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2).Pinned()
	at := func(second int) string {
		return harness.Epoch.Add(time.Duration(second) * time.Second).Format(time.RFC3339)
	}
	p.Command("forget", "--since", "1d", "--yes").WaitExit(1).WaitLog("has not run")
	// D is late, so it passes at 20 by the partition's clock.
	p.Send("A@9 B@10 C@20 D@5 E@30 F@9/1")
	p.RunToEnd()
	span := []string{"--since", at(10), "--until", at(30)}
	asked := p.Command("forget", span...).WaitExit(1).WaitLog("nothing was changed")
	expectPrinted(t, asked, "hold 3 of them")
	expectPrinted(t, asked, "turns on the state topic "+p.Name+"-state")
	// Only the local store has the ids now.
	p.Empty(p.Input, p.Output)
	p.Elsewhere().With("--yes").Command("forget", span...).WaitExit(3).WaitLog("run the command on its state directory")
	expectChanged(t, resultOf[editResult](t, p.With("--yes"), "forget", span...), 3)
	p.Send("A B C D E B F/1")
	p.RunToEnd()
	expectKeys(t, p, "B C D")
}

func TestRememberBeforeTheFirstRun(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2).Pinned()
	p.Send("A@0 B@10 X@20 C@20 Y@20/1")
	expectChanged(t, edit(t, p, "remember", "--ids-from", fileOfIDs(t, "X\nY\nZ\n")), 6)
	expectChanged(t, edit(t, p, "forget", "Z"), 2)
	p.Send("A@30 B@30 D@30 Z@30/1")
	p.RunToEnd("--start-from", harness.Epoch.Add(15*time.Second).Format(time.RFC3339), "--learn")
	// A preloaded id has not passed at any time.
	expectChanged(t, edit(t, p, "forget", "--since", harness.Epoch.Add(25*time.Second).Format(time.RFC3339)), 2)
	p.LoseDisk()
	p.Send("A Y C D X/1")
	p.RunToEnd()
	expectKeys(t, p, "C D D Z/1")
}

func TestEditsOfARepartitionedPipeline(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2).With("--repartition")
	expectChanged(t, edit(t, p, "remember", "--ids-from", fileOfIDs(t, "U\nV\nW\nX\nY\nZ\n")), 6)
	expectChanged(t, edit(t, p, "forget", "W"), 1)
	p.Send("U V W X/1 Y/1 Z/1 W/1")
	p.RunToEnd()
	if output := p.Read(p.Output); len(output) != 1 || string(output[0].Key) != "W" {
		t.Fatalf("%d records passed, want only W: %v", len(output), output)
	}
}

func TestAnEditThatIsCutShort(t *testing.T) {
	t.Parallel()
	const count = 70_000 // More than one piece.
	var ids strings.Builder
	for i := range count {
		fmt.Fprintf(&ids, "id%d\n", i)
	}
	last := fmt.Sprint("id", count-1)
	begin := func(t *testing.T) *harness.Pipeline {
		t.Parallel()
		p, _ := withState(harness.New(t, 1).Pinned())
		p.Send("A")
		p.RunToEnd()
		return p
	}
	remember := []string{"--yes", "--ids-from", fileOfIDs(t, ids.String())}
	t.Run("killed", func(t *testing.T) {
		p := begin(t)
		p.Elsewhere().WithFaults("kill before Commit records n=2").Command("remember", remember...).WaitKilled()
		p.LoseDisk()
		p.Send("A id0 " + last)
		p.RunToEnd()
		expectKeys(t, p, "A "+last)
		if changed := edit(t, p, "remember", remember...).Changed; changed == 0 || changed > count/2 {
			t.Fatalf("the second run has preloaded %d ids, want those of the second piece", changed)
		}
		p.Send(fmt.Sprint("id1 B id", count-2))
		p.RunToEnd()
		expectKeys(t, p, "A "+last+" B")
	})
	t.Run("interrupted", func(t *testing.T) {
		p := begin(t)
		fault, release := pause(t, "before Commit records")
		command := p.WithFaults(fault).Command("remember", remember...).WaitLog("fault fired")
		command.Signal(syscall.SIGINT).WaitLog("stopping after")
		release()
		expectPrinted(t, command.WaitExit(1), "Partition 0: cut short, preloaded at least")
		expectPrinted(t, command, "Run it again. That is safe")
		p.WaitMarks("the partition to be handed back", func(m *mark.Mark) bool { return !m.Editing && m.Edits.Latest[0].Unfinished })
	})
}

func TestAChangelogIsNotEdited(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Pinned()
	p.Send("A")
	p.RunToEnd("--changelog")
	p.Command("forget", "--yes", "A").WaitExit(1).WaitLog("as a changelog")
}
