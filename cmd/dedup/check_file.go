package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/check/samplefile"
	"example.com/kafka-dedup/internal/pipeline"
)

// This file is `dedup check` on a file, with no cluster.

const sampleOption, sampleFormatOption = "sample", "sample-format"

// sparedOptions say how to reach a cluster or its backups. Their secrets may be missing where a file is checked.
var sparedOptions = []string{"brokers", propertiesOption, "backup-to", "backup-every", "backup-keep"}

// looksLikeCount also matches a number that is written wrongly, which is better refused as one.
var looksLikeCount = regexp.MustCompile(`^([-+]?\d[\d,._ ]*)?$`)

// sampleFileOf returns "" unless the command is to check a file.
func sampleFileOf(c *cli.Context) string {
	if text := strings.TrimSpace(c.String(sampleOption)); !looksLikeCount.MatchString(text) {
		return text
	}
	return ""
}

func isSparedByFile(c *cli.Context, option string) bool {
	// The references in --sample itself are expanded later, and may give a number.
	return slices.Contains(sparedOptions, option) && sampleFileOf(c) != "" && !strings.Contains(sampleFileOf(c), "${")
}

func checkFile(c *cli.Context) error {
	unnamed := 0
	s, err := readScope(c, needs{suits: check.SuitsFile, splitsMerged: true, read: func(flags *cli.Context) (description, error) {
		unnamed++
		if err := leaveClusterOut(flags, fmt.Sprint("sample", unnamed)); err != nil {
			return description{}, err
		}
		return readStage(flags)
	}})
	if err != nil {
		return err
	}
	source, file, err := readSampleFile(c)
	if err != nil {
		return err
	}
	// A dump names its topic, which chooses among several pipelines.
	readsFile := func(d description) bool { return d.complete.MayRead(file.Records[0].Topic) }
	chooses := file.Records[0].Topic != "" && slices.ContainsFunc(s.pipelines, readsFile)
	for _, d := range s.pipelines {
		if !chooses || readsFile(d) {
			s.targets = append(s.targets, &target{description: d})
		}
	}
	s.many = len(s.pipelines) > 1
	return presentReports(s, gather(s, oneByOne, func(t *target) (*check.Report, error) {
		return concluded(check.RunFile(s.ctx(), &t.complete, file, source, checkOptions(t)))
	}))
}

// leaveClusterOut replaces the connection, and names the topics that a pipeline must have to be complete.
func leaveClusterOut(flags *cli.Context, name string) error {
	err := flags.Set(settingsOption, cli.NewStringSlice().Serialize())
	for _, option := range sparedOptions {
		err = errors.Join(err, flags.Set(option, ""))
	}
	err = errors.Join(err, flags.Set("brokers", "none"))
	v := &values{Context: flags}
	inputs, hasPattern := len(readInputs(v)), v.text(patternOption) != ""
	if inputs == 0 && !hasPattern {
		err = errors.Join(err, flags.Set(inputOption, cli.NewStringSlice(name).Serialize()))
	}
	if output := name + "-output"; v.text("output") == "" {
		if (inputs > 1 || hasPattern) && !v.Bool("repartition") {
			output = pipeline.Placeholder + "." + output
		}
		err = errors.Join(err, flags.Set("output", output))
	}
	return err
}

// readSampleFile also returns the file's name, for people.
func readSampleFile(c *cli.Context) (source string, _ *samplefile.File, _ error) {
	v := &values{Context: c}
	formats := map[string]samplefile.Format{"lines": samplefile.Lines, "array": samplefile.Array, "kcat": samplefile.Kcat}
	format := parsed(v, sampleFormatOption, oneOf(formats, "lines, array or kcat"))
	source, from := "standard input", io.NopCloser(c.App.Reader)
	if path := sampleFileOf(c); path != "-" {
		source, from = onOneLine(path), parsed(v, sampleOption, openSampleFile)
	}
	if from != nil {
		defer from.Close()
	}
	if v.err != nil {
		return source, nil, v.err
	}
	file, err := samplefile.Read(interruptible(c, from), format)
	if err != nil {
		err = cmp.Or(c.Err(), usagef("%s: %w", source, err))
	}
	return source, file, err
}

func openSampleFile(path string) (io.ReadCloser, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%q is not a number of records from 1 to %d, and there is no such file", path, maxSample)
	case err == nil && info.IsDir():
		return nil, fmt.Errorf("%q is a directory; name one file, or pipe several in, as in cat *.jsonl | dedup check --sample -", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return file, nil
}
