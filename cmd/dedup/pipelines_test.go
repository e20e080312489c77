package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
)

// probeScope finds the targets of a command line with a file, none of which may need the brokers.
func probeScope(t *testing.T, yaml, args string, n needs) (s *scope, log string, _ error) {
	t.Chdir(t.TempDir())
	expect.NoError(t, os.WriteFile("f.yaml", []byte(yaml+"\nbrokers: "+silentAddress(t)), 0o600))
	n.read, n.offline = readStage, pipeline.StoreTargets
	probe := &cli.Command{Name: "probe", Flags: reportFlags(), Action: withScope(n, func(found *scope) error {
		s = found
		return found.failure()
	})}
	prepare(probe)
	var output strings.Builder
	app := newApp()
	app.Commands, app.Writer, app.ErrWriter = append(app.Commands, probe), &output, &output
	err := app.RunContext(t.Context(), strings.Fields("dedup probe --config f.yaml "+args))
	return s, output.String(), err
}

const (
	estateYAML = "id: key\nname: shop\ninput-pattern: shop.*\noutput: '{topic}.u'"
	mergedYAML = "id: key\nname: m\ninput: [a, b]\noutput: o\nrepartition: true"
	listYAML   = `id: key
window: 2d
repartition: false
X: {client.id: top, client.rack: top}
pipelines:
- name: one
  input: a
  output: a.u
  id: content-except:x,y
  window: 3d
  X: {client.id: own}
- {name: many, input: [b, c], output: "{topic}.u"}
- {input: a, output: sorted, delay: 5s}
- name: parts
  input: d
  output: whole
  part: header:p
  total: header:t
`
)

func TestCommandsFindTheirTargets(t *testing.T) {
	t.Setenv("TOPICS", "x, y")
	for _, c := range []struct{ yaml, args, want string }{
		{listYAML, "", "one run a>a.u; many run b>b.u; many run c>c.u; dedup-a-to-sorted sort a>sorted; parts assemble d>whole"},
		{listYAML, "--name dedup-a-to-sorted", "dedup-a-to-sorted sort a>sorted"},
		{listYAML, "--input a", "one run a>a.u; dedup-a-to-sorted sort a>sorted"},
		{listYAML, "--name many --topic c --partitions 0", "many run c>c.u"},
		{listYAML + "- {name: x, input: '${env:NOT_SET}'}", "--name one", "one run a>a.u"},
		{"input-pattern: x\nid: key\npipelines: [{input: a, output: b, name: n}]", "", "n run a>b"},
		{estateYAML, "--input shop.a", "shop run shop.a>shop.a.u"},
		{"id: key\nname: n\ninput: a\noutput: b", "--input c", "n run c>b"},
		{"id: key\nname: n\noutput: '{topic}.u'", "--input b,a, --input ${env:TOPICS}", "n run a>a.u; n run b>b.u; n run x>x.u; n run y>y.u"},
	} {
		s, _, err := probeScope(t, c.yaml, c.args, needs{})
		expect.NoError(t, err)
		var got []string
		for _, target := range s.targets {
			one := &target.complete
			got = append(got, fmt.Sprintf("%s %s %s>%s", one.Name, one.Kind, one.Input, one.Output))
			expect.Equal(t, "the many-inputs naming of "+one.Name, one.Feed != "", one.Output == one.Input+".u" && one.Name != "one")
		}
		expect.Equal(t, c.args, strings.Join(got, "; "), c.want)
	}
}

func TestAPipelinesKeysLieBetweenTheVariablesAndTheDefaults(t *testing.T) {
	t.Setenv("DEDUP_COMMIT_INTERVAL", "2s")
	s, log, err := probeScope(t, listYAML+"  commit-interval: 1s\nmemory: 2GiB", "-X linger.ms=1 --transactions per-partition --transactions shared", needs{})
	expect.NoError(t, err)
	var got []string
	for _, d := range []description{s.pipelines[0], s.pipelines[1], s.pipelines[3]} {
		c := &d.complete
		got = append(got, fmt.Sprintln(d.flags.StringSlice("id"), c.WindowMs/86_400_000, c.CommitInterval, c.MemoryBytes>>30, c.Settings))
	}
	want := []string{
		"[content-except:x,y] 3 2s 2 map[client.id:own client.rack:top linger.ms:1]\n",
		"[key] 2 2s 2 map[client.id:top client.rack:top linger.ms:1]\n",
		"[key] 2 2s 2 map[client.id:top client.rack:top linger.ms:1]\n",
	}
	if !slices.Equal(got, want) || strings.Count(log, "in_force=shared") != 1 {
		t.Errorf("got %q, want %q, and one warning in %s", got, want, log)
	}
}

func TestFaultsInPipelinesAndChoicesAreNamed(t *testing.T) {
	for _, c := range []struct{ yaml, args, want string }{
		{listYAML + "  memory: 1GiB", "--name one", "f.yaml: pipeline parts: line 19: memory: this is a setting of the whole process"},
		{listYAML + "- {name: n, windw: 1d}", "", `f.yaml: pipeline n: line 19: there is no key "windw"`},
		{listYAML + "- {name: n, timeout: soon, part: key}", "", `f.yaml: pipeline n: line 19: timeout: "soon"`},
		{listYAML + "- {input: x}", "", "f.yaml: pipeline number 5: line 19: the brokers, the input and the output are required"},
		{listYAML + "- {name: n, id: key, delay: 1s}", "", "pipeline n: line 19: delay: the stage run has no such setting"},
		{listYAML + "- {name: n, stage: sot}", "", `pipeline n: line 19: stage: "sot" is not a choice`},
		{listYAML + "- {name: one, input: x, output: y}", "", "line 19: the pipeline on line 6 has the name one too"},
		{listYAML + "- {name: n, input: x, output: a.u}", "", "f.yaml: pipelines one and n would both write topic a.u"},
		{listYAML + "commit-interval: x", "", "(for pipeline one)"},
		{listYAML + "name: n", "", "line 19: name: each pipeline needs a name of its own"},
		{listYAML, "--name mny", `no pipeline "mny" (did you mean many?)`},
		{listYAML, "--input z", "no pipeline of f.yaml reads topic z"},
		{listYAML, "--input-pattern z", "every pipeline the same inputs"},
		{estateYAML, "--input other", "pipeline shop does not read topic other"},
		{estateYAML, "--topic shop.a.u", "does not read topic shop.a.u"},
		{estateYAML, "--topic=", "the topic's name is empty"},
		{mergedYAML, "--input a", "merges its inputs"},
	} {
		if _, _, err := probeScope(t, c.yaml, c.args, needs{}); exitStatus(err) != exitUsage || !strings.Contains(errorText(err), c.want) {
			t.Errorf("got %v, want a usage error with %q", err, c.want)
		}
	}
}

func TestACommandLeavesOutThePipelinesThatItIsNotFor(t *testing.T) {
	s, log, err := probeScope(t, listYAML, "", needs{suits: admin.CheckEditable})
	if err != nil || len(s.pipelines) != 2 || strings.Count(log, "leaving a pipeline out") != 2 {
		t.Errorf("got %v and %s", err, log)
	}
}

func TestWhatInputsSayAlikeIsPrintedOnce(t *testing.T) {
	s, _, err := probeScope(t, "id: key\nname: n\ninput: a,b,c,d,e,f\noutput: '{topic}.u'", "", needs{})
	expect.NoError(t, err)
	results := gather(s, askingAtOnce, func(one *target) (*[]string, error) {
		switch one.topic {
		case "a":
			return &[]string{"own", "common"}, nil
		case "d", "f":
			return nil, os.ErrClosed
		case "e":
			return nil, &offsets.Stop{Cause: offsets.BadRecord}
		}
		return &[]string{"alike", "common"}, nil
	})
	lines := describeAll(s, results, func(_ *target, paragraphs *[]string) []string { return *paragraphs })
	expect.Equal(t, "the text", strings.Join(lines, "|"), "Pipeline n, input a:|  own||Pipeline n, inputs b and c, each:|  alike||Pipeline n, inputs a, b and c, each:|  common")
	if err := s.failure(); exitStatus(err) != exitStopped || !strings.HasPrefix(err.Error(), "pipeline n, inputs d and f: file already closed\npipeline n, input e: ") {
		t.Errorf("got status %d for %v", exitStatus(err), err)
	}
}
