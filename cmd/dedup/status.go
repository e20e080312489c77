package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stall"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "show each partition's owner, position and lag, and what has stopped or stalled",
		Description: "It asks Kafka, so it works from any machine, whether the pipeline runs or not. " +
			"Given a worker's --state-dir, it also shows what only that worker knows.",
		UsageText: "dedup status --brokers localhost:9092 --input orders --output orders-unique\n" +
			"dedup status --config dedup.yaml --json",
		Flags:  reportFlags(),
		Action: withPipeline(readStatus, showStatus),
	}
}

// showStatus fails if a lag is unknown, after it has shown what is known.
func showStatus(c *cli.Context, d description) error {
	status, err := admin.ReadStatus(c.Context, d.complete)
	if status == nil {
		return err
	}
	for _, p := range status.Partitions {
		if p.Stop != nil {
			p.Stop.WayOut = adviseOnStop(p.Stop.Cause, p.Stop.WayOut)
		}
	}
	return errors.Join(report(c, status, statusLines(status)), err)
}

// readStatus does without the id rule, unless there is a stage that routes by it.
func readStatus(c *cli.Context) (description, error) {
	if d, err := readStage(c); err == nil || c.Bool("repartition") {
		return d, err
	}
	return readPipeline(&values{Context: c}, pipeline.NoStage)
}

func statusLines(r *admin.Status) []string {
	lag := "unknown"
	if r.Lag != nil {
		lag = fmt.Sprint(*r.Lag)
	}
	lines := []string{fmt.Sprintf("Pipeline %s, from %s to %s: lag %s", r.Pipeline, r.Input, r.Output, lag)}
	if len(r.Partitions) > 0 {
		lines = append(lines, "", "PARTITION\tOWNER\tPOSITION\tEND\tLAG\tLAST COMMIT")
	}
	for _, s := range r.Partitions {
		name := strings.TrimSpace(fmt.Sprintf("%s %d", s.Stage, s.Partition))
		lines = append(lines, strings.Join([]string{name, orDash(s.Owner), orDash(s.Position), orDash(s.End), orDash(s.Lag), describeCommit(s)}, "\t"))
	}
	return slices.Concat(lines, stateLines(r), stopLines(r), stallLines(r))
}

// stopLines has a paragraph for each run of partitions that have the same stop.
func stopLines(r *admin.Status) (lines []string) {
	stopped := slices.DeleteFunc(slices.Clone(r.Partitions), func(s admin.PartitionStatus) bool { return s.Stop == nil })
	for len(stopped) > 0 {
		first, numbers := stopped[0], []int32{}
		for ; len(stopped) > 0 && stopped[0].Stage == first.Stage && *stopped[0].Stop == *first.Stop; stopped = stopped[1:] {
			numbers = append(numbers, stopped[0].Partition)
		}
		lines = append(lines, troubleLines(subjectOf(first.Stage, numbers)+" "+first.Stop.Verdict(), first.Stop.Detail, first.Stop.WayOut)...)
	}
	return lines
}

func stallLines(r *admin.Status) (lines []string) {
	staged := slices.ContainsFunc(r.Partitions, func(s admin.PartitionStatus) bool { return s.Stage != "" })
	for _, alike := range stall.Gather(r.Stalls) {
		if !staged {
			alike.Stage = ""
		}
		title := subjectOf(alike.Stage, alike.Partitions) + " stalled"
		if !alike.Since.IsZero() {
			title += " for " + formatAge(alike.Since)
		}
		lines = append(lines, troubleLines(title+": "+string(alike.Cause), alike.Detail, alike.Cause.WayOut())...)
	}
	return lines
}

// subjectOf names some partitions of a stage, or with no numbers all of it.
func subjectOf(stageName string, numbers []int32) string {
	name := "The work"
	if len(numbers) > 0 {
		name = "P" + units.NamePartitions(numbers)[1:]
	}
	if stageName != "" {
		name += " of stage " + stageName
	}
	return name
}

func troubleLines(title, detail, wayOut string) []string {
	return []string{"", title, "  found:   " + onOneLine(detail), "  way out: " + onOneLine(wayOut)}
}

// onOneLine keeps an error's text from breaking the table or steering the terminal.
func onOneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}

func orDash[Value string | int64](value *Value) string {
	if value == nil {
		return "-"
	}
	return fmt.Sprint(*value)
}

func formatAge(at time.Time) string {
	return units.FormatDuration(max(time.Since(at), 0).Round(time.Second))
}

func describeCommit(s admin.PartitionStatus) string {
	var parts []string
	if s.LastCommit != nil {
		parts = append(parts, formatAge(*s.LastCommit)+" ago")
		if s.IsSilent() && s.Note == "" {
			parts = append(parts, "not running, or still recovering")
		}
	}
	if s.Held > 0 {
		parts = append(parts, fmt.Sprintf("holding %d records", s.Held))
	}
	if s.Note != "" {
		parts = append(parts, onOneLine(s.Note))
	}
	return strings.Join(parts, "; ")
}
