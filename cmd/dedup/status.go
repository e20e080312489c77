package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/dustin/go-humanize/english"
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
			"Given a worker's --state-dir, it also shows what only that worker knows. Of many inputs it shows what is wrong, " +
			"and one line for each; choose one with --topic to see its partitions.",
		UsageText: "dedup status --brokers localhost:9092 --name orders\n" +
			"dedup status --brokers localhost:9092 --name shop --topic shop.orders\n" +
			"dedup status --brokers localhost:9092 --input orders --output orders-unique\n" +
			"dedup status --config dedup.yaml --json",
		Flags:  reportFlags(),
		Action: status,
	}
}

func status(c *cli.Context) error {
	if v := (&values{Context: c}); layersOf(c).pipelines == nil && v.text("output") == "" && v.text(patternOption) == "" {
		return statusByName(v)
	}
	return withScope(needs{read: readStatus, splitsMerged: true}, showStatus)(c)
}

// readStatus does without the id rule.
func readStatus(c *cli.Context) (description, error) {
	if d, err := readStage(c); err == nil {
		return d, nil
	}
	return readWithoutRule(c)
}

// readStatuses takes the means to ask each pipeline's local worker, which it does once.
func readStatuses(s *scope, ask func(context.Context, *pipeline.Config) pipeline.Trouble) []*admin.Status {
	local := map[string]func() pipeline.Trouble{}
	for _, t := range s.targets {
		local[t.complete.Name] = sync.OnceValue(func() pipeline.Trouble { return ask(s.ctx(), &t.complete) })
	}
	return gather(s, askingAtOnce, func(t *target) (*admin.Status, error) {
		status, err := admin.ReadStatus(s.ctx(), t.complete, local[t.complete.Name]())
		for i := 0; status != nil && i < len(status.Partitions); i++ {
			if stop := status.Partitions[i].Stop; stop != nil {
				stop.WayOut = aimAt(t.complete.OwnTopic(), adviseOnStop(stop.Cause, stop.WayOut))
			}
		}
		return status, err
	})
}

// showStatus fails if a lag is unknown, after it has shown what is known.
func showStatus(s *scope) error {
	statuses := readStatuses(s, admin.AskWorker)
	if s.Bool("json") {
		return present(s, statuses, nil)
	}
	var lines []string
	if len(s.targets) > 1 && s.targets[0].chosen == nil {
		lines = overviewLines(s, statuses)
	} else {
		for _, status := range statuses {
			if status != nil {
				lines = appendApart(lines, statusLines(status))
			}
		}
	}
	return errors.Join(printLines(s.App.Writer, lines), s.failure())
}

// appendApart puts an empty line between.
func appendApart(lines, more []string) []string {
	if len(lines) > 0 {
		lines = append(lines, "")
	}
	return append(lines, more...)
}

func formatLag(lag *int64) string {
	if lag == nil {
		return "unknown"
	}
	return fmt.Sprint(*lag)
}

func statusLines(r *admin.Status) []string {
	lines := []string{fmt.Sprintf("Pipeline %s, from %s to %s: lag %s", r.Pipeline, r.Input, cmp.Or(r.Output, "an output that its commits do not name"), formatLag(r.Lag))}
	if len(r.Partitions) > 0 {
		lines = append(lines, "", "PARTITION\tOWNER\tPOSITION\tEND\tLAG\tLAST COMMIT")
	}
	for _, s := range r.Partitions {
		name := strings.Join(strings.Fields(fmt.Sprintf("%s %s %d", s.Stage, s.Topic, s.Partition)), " ")
		lines = append(lines, strings.Join([]string{name, orDash(s.Owner), orDash(s.Position), orDash(s.End), orDash(s.Lag), describeCommit(s)}, "\t"))
	}
	return slices.Concat(lines, stateLines(r), standbyLines(r), stopLines(r, ""), stallLines(r, ""))
}

func standbyLines(r *admin.Status) (lines []string) {
	if len(r.Standbys) > 0 {
		lines = []string{"", "STANDBY\tBEHIND\tCAUGHT UP"}
	}
	for _, s := range r.Standbys {
		name, remarks := fmt.Sprint(s.Partition), []string{"not yet"}
		if slices.ContainsFunc(r.Partitions, func(p admin.PartitionStatus) bool { return p.Stage != "" }) {
			name = s.Stage + " " + name
		}
		if !s.CaughtUp.IsZero() {
			remarks[0] = formatAge(s.CaughtUp) + " ago"
		}
		if s.Error != "" {
			remarks = append(remarks, onOneLine(s.Error))
		}
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s", name, orDash(s.Behind), strings.Join(remarks, "; ")))
	}
	return lines
}

// stopLines has a paragraph for each run of partitions that have the same stop. topic is "" if the heading names it.
func stopLines(r *admin.Status, topic string) (lines []string) {
	stopped := slices.DeleteFunc(slices.Clone(r.Partitions), func(s admin.PartitionStatus) bool { return s.Stop == nil })
	for len(stopped) > 0 {
		first, numbers := stopped[0], []int32{}
		for ; len(stopped) > 0 && stopped[0].Stage == first.Stage && stopped[0].Topic == first.Topic && *stopped[0].Stop == *first.Stop; stopped = stopped[1:] {
			numbers = append(numbers, stopped[0].Partition)
		}
		lines = append(lines, troubleLines(subjectOf(first.Stage, cmp.Or(first.Topic, topic), numbers)+" "+first.Stop.Verdict(), first.Stop.Detail, first.Stop.WayOut)...)
	}
	return lines
}

func stallLines(r *admin.Status, topic string) (lines []string) {
	staged := slices.ContainsFunc(r.Partitions, func(s admin.PartitionStatus) bool { return s.Stage != "" })
	for _, alike := range stall.Gather(r.Stalls) {
		if !staged {
			alike.Stage = ""
		}
		title := subjectOf(alike.Stage, cmp.Or(alike.Topic, topic), alike.Partitions) + " stalled"
		if !alike.Since.IsZero() {
			title += " for " + formatAge(alike.Since)
		}
		lines = append(lines, troubleLines(title+": "+string(alike.Cause), alike.Detail, alike.Cause.WayOut())...)
	}
	return lines
}

// subjectOf names some partitions of a stage, or with no numbers all of it.
func subjectOf(stageName, topic string, numbers []int32) string {
	name := "The work"
	if len(numbers) > 0 {
		name = "P" + units.NamePartitions(numbers)[1:]
	}
	if topic != "" {
		name += " of " + topic
	}
	if stageName != "" {
		name += " of stage " + stageName
	}
	return name
}

// troubleLineCount is how many lines troubleLines returns.
const troubleLineCount = 4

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
		parts = append(parts, "holding "+english.Plural(int(s.Held), "record", ""))
	}
	if s.Note != "" {
		parts = append(parts, onOneLine(s.Note))
	}
	return strings.Join(parts, "; ")
}
