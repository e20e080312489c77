package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/backup"
	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/testbroker"
	"example.com/kafka-dedup/rebuild"
	"example.com/kafka-dedup/worker"
)

// expectResults reads the JSON of a command on many inputs. Each of want is a topic, with "!" after it if it has failed.
func expectResults(t *testing.T, process *harness.Process, want ...string) {
	t.Helper()
	var report struct {
		Results []struct {
			Pipeline, Topic, Error string
			Result                 map[string]json.RawMessage
		}
	}
	harness.Must(t, json.Unmarshal([]byte(process.Stdout()), &report))
	var got []string
	for _, r := range report.Results {
		if r.Error != "" {
			r.Topic += "!"
		} else if r.Pipeline == "" || len(r.Result) == 0 {
			t.Errorf("a result is incomplete: %+v", r)
		}
		got = append(got, r.Topic)
	}
	if !slices.Equal(got, want) {
		t.Errorf("there are results for %q, want %q", got, want)
	}
}

func TestCommandsWorkOnAllInputsOrAChosenOne(t *testing.T) {
	t.Parallel()
	backups := t.TempDir()
	e := harness.NewEstate(t, 1, 2).With("--backup-to", backups)
	a, b := e.Topics[0], e.Topics[1]
	e.Send("A B")
	e.RunToEnd()
	for _, command := range []string{"status", "check", "verify", "lookup A", "backup", "backup list", "rebuild"} {
		expectResults(t, e.Command(command, "--json").WaitExit(0), a.Input, b.Input)
	}
	if text := e.Command("check").WaitExit(0).Stdout(); strings.Count(text, "the cluster has one broker") != 1 {
		t.Errorf("the cluster's finding is not there once:\n%s", text)
	}
	for _, command := range []string{"forget A --yes", "reset --yes", "resolve --yes", "rebuild"} {
		a.Command(command).WaitExit(1).WaitLog("one of many inputs", "--output '{topic}.unique'")
	}

	config := worker.Config{Brokers: e.Brokers, Name: e.Name, InputPattern: e.Inputs[1], Output: "{topic}.unique", StateDir: e.StateDir, BackupTo: backups}
	stage := dedup.New(dedup.Fields("key"), dedup.Options{})
	receipts, takeErr := backup.Take(harness.Context(t), config, stage)
	listed, listErr := backup.List(harness.Context(t), config)
	planned, planErr := rebuild.Plan(harness.Context(t), config, stage, rebuild.Options{})
	harness.Must(t, takeErr, listErr, planErr)
	expect.Equal(t, "the topics", fmt.Sprint(receipts[0].Topic, receipts[2].Topic, listed[len(listed)-1].Topic, planned[2].Topic), a.Input+b.Input+b.Input+b.Input)

	e.Command("forget", "A", "--topic", b.Input, "--yes").WaitExit(0)
	// This input has no ids yet, so the command fails there and nowhere else.
	late := e.Add(1)
	expectResults(t, e.Command("forget", "B", "--yes", "--json").WaitExit(1), a.Input, b.Input, late.Input+"!")
	e.Command("reset", "--topic", a.Input).WaitExit(1).ExpectLines(1, "Reset it?")
	e.Send("A B")
	e.RunToEnd()
	harness.Must(t, harness.SameKeys(a.Read(a.Output), "A B B"), harness.SameKeys(b.Read(b.Output), "A B A B"))
}

func TestAFilesPipelinesRunTogetherAndAreFoundByName(t *testing.T) {
	t.Parallel()
	// On the shared broker, a list would take in the pipelines of all other tests.
	b := harness.StartBroker(t, testbroker.Options{})
	e, routed, sorted, other := b.NewEstate(t, 1, 1), b.New(t, 1), b.New(t, 1), b.New(t, 1)
	sound, stopping := e.Topics[0], e.Topics[1]
	file, ids := filepath.Join(t.TempDir(), "dedup.yaml"), filepath.Join(t.TempDir(), "ids.txt")
	harness.Must(t, os.WriteFile(ids, []byte("C\n"), 0o600), os.WriteFile(file, fmt.Appendf(nil, `
brokers: %s
state-dir: %s
id: key
pipelines:
- {name: %s, input-pattern: '%s', output: '{topic}.unique', on-bad-record: stop}
- {name: %s, input: %s, output: %s, repartition: true}
- {name: %s, input: %s, output: %s, delay: 1ms}
`, e.Brokers, e.StateDir, e.Name, e.Inputs[1], routed.Name, routed.Input, routed.Output, sorted.Name, sorted.Input, sorted.Output), 0o600))
	command := func(args ...string) *harness.Process {
		return harness.Exec(t, []string{"DEDUP_CONFIG=" + file}, args...)
	}
	byName := func(args ...string) *harness.Process {
		return harness.Exec(t, nil, append(args, "--brokers", e.Brokers)...)
	}
	expectPrinted(t, byName("list").WaitExit(0), "There is no pipeline")
	for _, p := range []*harness.Pipeline{sound, routed, sorted, other} {
		p.Send("A A C")
	}
	stopping.Send("A - B")
	other.SetOffset(0, 1)
	command("remember", "--ids-from", ids, "--input", sound.Input, "--input", routed.Input, "--yes").WaitExit(0)
	command("run", "--exit-at-end").WaitExit(3)
	harness.Must(t, harness.SameKeys(sound.Read(sound.Output), "A"), harness.SameKeys(routed.Read(routed.Output), "A"),
		harness.SameKeys(sorted.Read(sorted.Output), "A A C"))

	expect.Matches(t, `^(Pipeline \S+: lag 2 in 2 inputs; 1 needs attention)\n\nPartition 0 of `+stopping.Input+` stopped: bad-record\n(?s:.*)\n`+
		sound.Input+` +`+sound.Output+` +1 +0 `, byName("status", "--name", e.Name).WaitExit(0).Stdout())
	expect.Matches(t, `(to `+routed.Output+`): lag 0\n\n.*\nrepartition 0 .* ago\ndedup 0 .* ago\n\nState topic .*has all ids`, byName("status", "--name", routed.Name).WaitExit(0).Stdout())

	byName("status", "--name", routed.Name+"x").WaitExit(1).WaitLog("there is no pipeline", "the nearest name is "+routed.Name)
	list := byName("list").WaitExit(0)
	expect.Matches(t, `\n`+e.Name+` +0 +2 topics +2 .*(stopped: bad-record) \(`+stopping.Input, list.Stdout())
	expect.Matches(t, `\n`+routed.Name+` +0 +`+routed.Input+` +0 .*(none)\n`, list.Stdout())
	if strings.Contains(list.Stdout(), routed.Name+"-repartition") || strings.Contains(list.Stdout(), other.Name) {
		t.Errorf("a group is listed that is no pipeline:\n%s", list.Stdout())
	}

	command("resolve", "--name", e.Name, "--yes").WaitExit(0)
	command("reset", "--input", sound.Input, "--yes").WaitExit(0)
	command("run", "--name", e.Name, "--exit-at-end").WaitExit(0).ExpectLines(1, "msg=starting")
	harness.Must(t, harness.SameKeys(stopping.Read(stopping.Output), "A B"), harness.SameKeys(sound.Read(sound.Output), "A A C"))
}
