package monitor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/config/units"
)

// namedTopics is how many topics a finding names before it counts the rest.
const namedTopics = 5

func titleOf(alike []trouble) string {
	first := alike[0]
	if first.scope == ofAllWork {
		return first.verb + lasting(first.since, ", for %s now")
	}
	title := subjectOf(alike)
	if first.stage != "" {
		title += " in stage " + first.stage
	}
	oldest := slices.MinFunc(alike, func(a, b trouble) int { return a.since.Compare(b.since) })
	if title += " " + first.verb + lasting(oldest.since, " for %s"); first.cause != "" && !first.isFault() {
		title += ": " + first.cause
	}
	return title
}

func subjectOf(alike []trouble) string {
	first, topics := alike[0], len(byTopic(alike))
	noun := "Partition"
	if first.scope == ofStandbys {
		noun = "Standby"
	}
	if len(alike) > 1 {
		noun += "s"
	}
	switch {
	case first.scope == ofStage:
		return "The process"
	case first.scope == ofTopics && topics > 1:
		return fmt.Sprint(topics, " topics")
	case first.scope == ofTopics:
		return "Topic " + first.topic
	case topics > 1:
		return fmt.Sprintf("%d %s of %d topics", len(alike), strings.ToLower(noun), topics)
	case first.topic != "":
		return fmt.Sprintf("%s %s of %s", noun, numbersOf(alike), first.topic)
	}
	return noun + " " + numbersOf(alike)
}

// placesOf writes where troubles are, as in "shop.a 0-2; shop.b 1; and 7 more".
func placesOf(troubles []trouble) string {
	if troubles[0].topic == "" && troubles[0].partition != nil {
		return subjectOf(troubles)
	}
	var places []string
	topics := byTopic(troubles)
	for _, ofTopic := range topics[:min(len(topics), namedTopics)] {
		places = append(places, strings.TrimSpace(ofTopic[0].topic+" "+numbersOf(ofTopic)))
	}
	if len(topics) > namedTopics {
		places = append(places, fmt.Sprintf("and %d more", len(topics)-namedTopics))
	}
	return strings.Join(places, "; ")
}

func byTopic(troubles []trouble) [][]trouble {
	return groupBy(troubles, func(t trouble) string { return t.topic })
}

func numbersOf(troubles []trouble) string {
	var numbers []int32
	for _, t := range troubles {
		if t.partition != nil {
			numbers = append(numbers, *t.partition)
		}
	}
	return strings.ReplaceAll(units.FormatPartitions(numbers), ",", ", ")
}

// lasting puts the time since then into the format, or returns "" for under a minute or the zero time.
func lasting(since time.Time, format string) string {
	switch lasted := time.Since(since); {
	case since.IsZero() || lasted < time.Minute:
		return ""
	case lasted < 2*time.Hour:
		return fmt.Sprintf(format, fmt.Sprint(int(lasted.Minutes()), " min"))
	default:
		return fmt.Sprintf(format, fmt.Sprint(int(lasted.Hours()), " h"))
	}
}
