package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/offsets"
)

// The libraries speak of settings in plain words, since a Go caller has no flags.
// This file adds the flags to what they say.

// examples replace the list of flags where a working command helps more. The key is that list.
var examples = map[string]string{
	"--id, --part, --total": "for example --id key --part header:part --total header:total",
	"--learn, --start-from": "for example --learn --start-from latest",
}

// wayOutFlags holds pairs: words in the way out of a stop, and the same with a flag.
var wayOutFlags = map[offsets.Cause][]string{
	offsets.BadRecord:     {"the policy pass or dead-letter for bad records", "--on-bad-record pass or dead-letter"},
	offsets.OtherPipeline: {"with the name ", "with --name ", "where a new pipeline would", "where --start-from says"},
	offsets.StateUnusable: {"name a state topic that", "give a --state-topic that"},
	offsets.StateLost:     {"put back a state directory or backup", "put back a --state-dir or a backup"},
	offsets.BatchTooLarge: {"the Kafka setting ", "-X ", "the memory budget", "--memory"},
}

// anyCauseFlags is for a refused record, which is also named when held records delay another way out.
var anyCauseFlags = []string{"set a dead-letter topic", "give a --dead-letter-topic"}

// adviseOnStop adds flags to a text about a stop. Doing so twice changes nothing.
func adviseOnStop(cause offsets.Cause, text string) string {
	return strings.NewReplacer(slices.Concat(wayOutFlags[cause], anyCauseFlags)...).Replace(text)
}

// aimAt makes the commands in a way out work on one of many inputs, or leaves them if topic is "".
// Doing so twice changes nothing.
func aimAt(topic, wayOut string) string {
	if topic == "" {
		return wayOut
	}
	return strings.NewReplacer("`dedup reset`", "`dedup reset --topic "+topic+"`", "`dedup resolve`", "`dedup resolve --topic "+topic+"`").Replace(wayOut)
}

func flagsOf(names []setting.Name) string {
	var flags []string
	for _, name := range names {
		flags = append(flags, dashed(string(name)))
	}
	return strings.Join(flags, ", ")
}

func adviseOnSettings(text string, names []setting.Name) string {
	if len(names) == 0 {
		return text
	}
	return fmt.Sprintf("%s (%s)", text, cmp.Or(examples[flagsOf(names)], "see "+flagsOf(names)))
}

// errorText is an error as the user reads it, or "" for nil.
func errorText(err error) string {
	if err == nil {
		return ""
	}
	text := err.Error()
	if stop, stopped := errors.AsType[*offsets.Stop](err); stopped {
		text = adviseOnStop(stop.Cause, text)
		for cause := range wayOutFlags {
			if strings.Contains(text, string(cause)+": ") { // Several stops may be joined.
				text = adviseOnStop(cause, text)
			}
		}
	}
	if naming, ok := errors.AsType[*pipeline.NamingError](err); ok {
		text += " (" + adviseOnNaming(naming) + ")"
	}
	return adviseOnSettings(text, setting.Of(err))
}

func adviseOnNaming(e *pipeline.NamingError) string {
	switch {
	case !e.RunsWithMany:
		return fmt.Sprintf("those are --name %s --input %s --output %s, with no other input and no --input-pattern", e.Pipeline, e.Input, e.Output)
	case strings.Contains(e.Output, e.Input):
		return fmt.Sprintf("for this input alone, --name %s --input %s --output '%s'", e.Pipeline, e.Input, strings.ReplaceAll(e.Output, e.Input, pipeline.Placeholder))
	}
	return "that is every --input, or the --input-pattern, and the --output as it was written"
}

// adviseInLog is the ReplaceAttr of every log.
func adviseInLog(_ []string, attr slog.Attr) slog.Attr {
	switch value := attr.Value.Any().(type) {
	case error:
		return slog.String(attr.Key, errorText(value))
	case []setting.Name:
		return slog.String(attr.Key, flagsOf(value))
	}
	return attr
}

// adviseOnTask is the pipeline's CommandLine.Advise.
func adviseOnTask(topic string, status *task.Status) {
	if stop := status.Stop; stop != nil {
		status.Stop = &offsets.Stop{Cause: stop.Cause, Detail: stop.Detail, WayOut: aimAt(topic, adviseOnStop(stop.Cause, stop.WayOut))}
	}
	if len(setting.Of(status.Err)) == 0 {
		return
	}
	text := errorText(status.Err)
	if status.Stall != nil && status.Stall.Detail == status.Err.Error() {
		status.Stall = &stall.Stall{Cause: status.Stall.Cause, Detail: text, Since: status.Stall.Since}
	}
	status.Err = errors.New(text)
}

func adviseOnFindings(findings []check.Finding) {
	for i, f := range findings {
		findings[i].Fix = adviseOnSettings(adviseOnStop(f.Cause, f.Fix), f.Settings)
	}
}

// adviseOnProposal returns a copy for printing. Only the original can be accepted.
func adviseOnProposal(p admin.Proposal) admin.Proposal {
	p.Losses = slices.Clone(p.Losses)
	for i, loss := range p.Losses {
		p.Losses[i].GivesUp = adviseOnStop(loss.Cause, loss.GivesUp)
	}
	return p
}
