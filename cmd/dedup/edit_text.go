package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
)

func (j *editJob) describePlan(e *admin.Edit) []string {
	where := fmt.Sprintf("%s of %s", units.NamePartitions(e.With(admin.EditNotBegun)), e.Topic)
	stateTopic := e.TurnsOn
	// The heading names one of many inputs. Without their names, their plans are alike and are printed once.
	if topic := j.complete.OwnTopic(); topic != "" {
		where = units.NamePartitions(e.With(admin.EditNotBegun)) + " of each input named above"
		if lead, byDefault := strings.CutSuffix(stateTopic, "-state-"+topic); byDefault {
			stateTopic = lead + "-state-INPUT"
		}
	}
	lines := j.describeRemember(e, where)
	if e.Kind == mark.Forget {
		lines = j.describeForget(e, where)
	}
	if j.first != nil {
		lines = append(lines, fmt.Sprintf("The first id is %.200s.", quoteID(j.first)))
	}
	lines = append(lines, j.notes...)
	if e.LeftOut > 0 {
		lines = append(lines, fmt.Sprintf("Take care: --partitions leaves out %d of the topic's partitions, whose ids stay as they are.", e.LeftOut))
	}
	if e.TurnsOn != "" {
		lines = append(lines, fmt.Sprintf("This turns on the state topic %s for each partition that it changes and that has none. From then on, "+
			"every instance of the pipeline needs this release or a later one, and the permissions Read, Write, Delete and DescribeConfigs on that topic.", stateTopic))
	}
	lines = append(lines, describeUnfinished(e)...)
	if !e.NeverRun {
		lines = append(lines, "If the pipeline is running, each partition pauses while it is changed.")
	}
	// A command that is killed cannot say this afterwards.
	return append(lines, "Should the command end before it prints \"Done\", run it again.")
}

func describeUnfinished(e *admin.Edit) (lines []string) {
	for _, kind := range []mark.EditKind{mark.Forget, mark.Remember} {
		var numbers []int32
		for _, p := range e.Partitions {
			if p.Unfinished == kind {
				numbers = append(numbers, p.Partition)
			}
		}
		if numbers != nil {
			lines = append(lines, fmt.Sprintf("An earlier `dedup %s` has not finished in %s. It was cut short, or is still at work.", kind, units.NamePartitions(numbers)))
		}
	}
	return lines
}

func (j *editJob) describeForget(e *admin.Edit, where string) []string {
	what := countIDs(e.IDs)
	if j.request.IDs == nil {
		what = "the ids that passed before " + formatPoint(e.Until)
		if !e.Since.IsZero() {
			what = fmt.Sprintf("the ids that passed from %s until %s", formatPoint(e.Since), formatPoint(e.Until))
		}
	}
	lines := []string{fmt.Sprintf("Pipeline %s will forget %s, in %s. Each may then pass once more.", e.Pipeline, what, where)}
	if j.request.IDs == nil && !j.complete.Repartition {
		lines = append(lines, "These times are those of the partition's clock, which follows the records' timestamps.")
	}
	if e.Partitions[0].Found == nil {
		return lines
	}
	var found int64
	for _, p := range e.Partitions {
		found += *p.Found
	}
	lines = append(lines, fmt.Sprintf("Together, the partitions now hold %s of them.", humanize.Comma(found)))
	return append(lines, j.describeMissed(e)...)
}

func (j *editJob) describeRemember(e *admin.Edit, where string) []string {
	long := "for ever"
	if e.WindowMs != mark.Forever {
		long = "for " + units.FormatDuration(stage.Window(e.WindowMs))
	}
	lines := []string{fmt.Sprintf("Pipeline %s will take %s as seen, in %s. It will drop their records %s.", e.Pipeline, countIDs(e.IDs), where, long)}
	if len(e.Partitions) > 1 && !j.complete.Repartition {
		lines = append(lines, "Each partition gets every id, so it does not matter which one a producer picks.")
	}
	if e.NeverRun && j.complete.OwnTopic() != "" {
		lines = append(lines, fmt.Sprintf("Take care: no pipeline has read this input under the name %s yet, and only one with that name gets these ids.", e.Pipeline))
	} else if e.NeverRun {
		lines = append(lines, fmt.Sprintf("Take care: no pipeline has run under the name %s yet, and only one with that name gets these ids. "+
			"Its first run will still begin where its --start-from says.", e.Pipeline))
	}
	if e.CreatesTopics {
		lines = append(lines, "Its missing topics will be created, as a start would create them.")
	}
	return lines
}

func (j *editJob) describeResult(e *admin.Edit) (lines []string) {
	verb := map[mark.EditKind]string{mark.Forget: "forgot", mark.Remember: "preloaded"}[e.Kind]
	for _, p := range e.Partitions {
		text := "not begun"
		switch p.Outcome {
		case admin.EditDone:
			text = fmt.Sprintf("done, %s %s", verb, countIDs(p.Changed))
		case admin.EditCutShort:
			text = fmt.Sprintf("cut short, %s at least %s", verb, countIDs(p.Changed))
		case admin.EditNotBegun:
		}
		lines = append(lines, fmt.Sprintf("Partition %d: %s", p.Partition, text))
	}
	rest := slices.Sorted(slices.Values(append(e.With(admin.EditCutShort), e.With(admin.EditNotBegun)...)))
	switch {
	case len(rest) == 0 && e.Kind == mark.Remember && changedBy(e) < e.IDs*j.copiesOfEach(e):
		return append(lines, "Done. The other ids were remembered already, or are in the file twice.")
	case len(rest) == 0 && j.named == nil && changedBy(e) < e.IDs:
		return append(lines, fmt.Sprintf("Done, but the file has %s. The others were not remembered, or are in it twice.", countIDs(e.IDs)))
	case len(rest) == 0:
		return append(append(lines, j.describeMissed(e)...), "Done.")
	case len(e.With(admin.EditNotBegun)) == len(e.Partitions):
		return []string{"No id was changed."}
	}
	return append(lines, j.describeRetry(e, rest)...)
}

func (j *editJob) copiesOfEach(e *admin.Edit) int64 {
	if j.complete.Repartition {
		return 1
	}
	return int64(len(e.Partitions))
}

func (j *editJob) describeRetry(e *admin.Edit, rest []int32) []string {
	again := "Run it again"
	if topic := j.complete.OwnTopic(); topic != "" {
		again += " for --topic " + topic
	}
	if len(rest) < len(e.Partitions) && !j.complete.Repartition {
		again += " with --partitions " + units.FormatPartitions(rest)
	}
	if j.request.IDs == nil {
		since := "earliest"
		if !e.Since.IsZero() {
			since = formatPoint(e.Since)
		}
		again += fmt.Sprintf(", giving the span as --since %s --until %s", since, formatPoint(e.Until))
	}
	safety := "That is safe, since an id that is remembered already stays as it is."
	if e.Kind == mark.Forget {
		safety = "That loses no record. But an id that has passed again meanwhile may be forgotten again, and could then pass a third time."
	}
	return []string{fmt.Sprintf("The command is not finished in %s. What it has changed stays in force.", units.NamePartitions(rest)), again + ". " + safety}
}

func (j *editJob) describeMissed(e *admin.Edit) (lines []string) {
	for _, id := range j.missed(e) {
		lines = append(lines, fmt.Sprintf("%s was not remembered.", quoteID(id)))
	}
	return lines
}

func countIDs(count int64) string { return english.Plural(int(count), "id", "") }
