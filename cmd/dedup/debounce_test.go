package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/pipeline"
)

// readAs runs a command that only reads its pipelines, from a file and from flags.
func readAs(t *testing.T, command, yaml, args string) (all []description, log string, err error) {
	path := filepath.Join(t.TempDir(), "dedup.yaml")
	if err := os.WriteFile(path, []byte("brokers: unused.invalid:9092\n"+yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	flags, read := anyStageFlags(), pipelineReader(readStage)
	if s, err := stageNamed(command); err == nil {
		flags, read = s.flags(), s.describe
	}
	probe := &cli.Command{Name: command, Flags: flags, Action: func(c *cli.Context) (err error) {
		if all, err = readPipelines(c, read); err == nil {
			all[0].complete.CommandLine.Started()
		}
		return err
	}}
	prepare(probe)
	var output strings.Builder
	app := &cli.App{Name: "dedup", Commands: append([]*cli.Command{probe}, &cli.Command{Name: "other", Flags: anyStageFlags()}), Writer: &output, ErrWriter: &output}
	err = app.Run(append([]string{"dedup", command, "--config", path}, strings.Fields(args)...))
	return all, output.String(), err
}

const twoTopics = "input: in\noutput: out\n"

func TestWhatDoesNotGoWithDebounceIsRefusedWithAReason(t *testing.T) {
	for args, want := range map[string]string{
		"--quiet 5s":                              "which records supersede each other",
		"--id key --quiet 0":                      "is zero",
		"--id key --quiet 5s --max-wait soon":     "--max-wait",
		"--id key --quiet 5s --window 1d":         "--window does not go with `dedup debounce`: it remembers an id only",
		"--id key --quiet 5s --changelog":         "last update or delete of each key anyway",
		"--id key --quiet 5s --changed value":     "run `dedup run` on its output",
		"--id key --quiet 5s --learn":             "--learn does not go with",
		"--id key --quiet 5s --on-late drop":      "goes by the wall clock",
		"--id key --quiet 5s --state-topic state": "rebuilds what it holds",
		"--preset debezium --quiet 5s":            "take the key as the id",
	} {
		for command, more := range map[string]string{"debounce": "", "status": " --stage debounce"} {
			_, _, err := readAs(t, command, twoTopics, args+more)
			if _, usage := errors.AsType[pipeline.UsageError](err); !usage || !strings.Contains(err.Error(), want) {
				t.Errorf("%s %s gives %v, which should be a usage error with %q", command, args, err, want)
			}
		}
	}
}

func TestQuietImpliesDebounce(t *testing.T) {
	all, _, err := readAs(t, "status", "id: key\nwindow: 1d\npipelines:\n- {input: a, output: b}\n- {input: c, output: d, quiet: 5s, max-wait: 1m, repartition: true}\n", "")
	if err != nil || all[0].complete.Kind != "run" || all[1].complete.Kind != "debounce" || all[1].complete.HoldMs != 60_000 {
		t.Fatalf("got %+v, %v", all, err)
	}
	if all, _, err = readAs(t, "status", twoTopics, "--id key --quiet 5s"); err != nil || all[0].complete.Rule != "debounce by key" {
		t.Fatalf("got %+v, %v", all, err)
	}
	if _, log, err := readAs(t, "debounce", twoTopics+"id: key\nchanged: value\n", ""); err != nil || !strings.Contains(log, "ignores the file's key changed") {
		t.Errorf("a key that debounce ignores gives %v and the log %q", err, log)
	}
	if _, log, err := readAs(t, "run", twoTopics+"id: key\nquiet: 5s\n", ""); err == nil || !strings.Contains(err.Error(), "run it with `dedup debounce`") {
		t.Errorf("run ignores the key with the log %q, %v", log, err)
	}
}
