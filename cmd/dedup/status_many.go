package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/stall"
)

// This file is the status of many targets: first what is wrong, and then a line for each.

// standing is a target with its status, which is nil if nothing is known.
type standing struct {
	*target
	status *admin.Status
}

// byPipeline pairs the targets with their statuses.
func byPipeline(s *scope, statuses []*admin.Status) [][]standing {
	all := make([]standing, len(statuses))
	for i, status := range statuses {
		all[i] = standing{s.targets[i], status}
	}
	return groupBy(all, func(s standing) string { return s.complete.Name })
}

// troubles names each kind of thing that is wrong, once.
func (s standing) troubles() (found []string) {
	if s.err != nil {
		found = append(found, "cannot be read")
	}
	if s.status == nil {
		return found
	}
	for _, p := range s.status.Partitions {
		if p.Stop != nil {
			found = append(found, p.Stop.Verdict())
		}
		// Kafka deletes the commits with the topic, so only the worker knows of one that is created again.
		if p.Position == nil && p.Stop == nil && s.status.Output == "" {
			found = append(found, "starting or stopped, which only its worker can tell")
		}
		if p.State != nil && p.State.Damaged {
			found = append(found, "the state topic has lost ids")
		}
	}
	for _, report := range s.status.Stalls {
		found = append(found, "stalled: "+string(report.Cause))
	}
	if slices.ContainsFunc(s.status.Standbys, func(s admin.Standby) bool { return s.Error != "" }) {
		found = append(found, "a standby is failing")
	}
	return slices.Compact(slices.Sorted(slices.Values(found)))
}

func countTroubled(all []standing) (count int) {
	for _, s := range all {
		count += min(len(s.troubles()), 1)
	}
	return count
}

// totalLag is nil unless every lag is known.
func totalLag(all []standing) *int64 {
	var sum int64
	for _, s := range all {
		if s.status == nil || s.status.Lag == nil {
			return nil
		}
		sum += *s.status.Lag
	}
	return &sum
}

func overviewLines(s *scope, statuses []*admin.Status) (lines []string) {
	pipelines := byPipeline(s, statuses)
	slices.SortStableFunc(pipelines, func(a, b []standing) int { return min(countTroubled(b), 1) - min(countTroubled(a), 1) })
	for _, all := range pipelines {
		lines = appendApart(lines, pipelineLines(all))
	}
	return append(lines, "", "To see the partitions of an input, add --topic.")
}

func pipelineLines(all []standing) []string {
	slices.SortStableFunc(all, func(a, b standing) int { return min(len(b.troubles()), 1) - min(len(a.troubles()), 1) })
	title := fmt.Sprintf("Pipeline %s: lag %s", all[0].complete.Name, formatLag(totalLag(all)))
	if len(all) > 1 {
		title += fmt.Sprintf(" in %d inputs", len(all))
	}
	if troubled := countTroubled(all); troubled > 0 {
		title += fmt.Sprintf("; %d %s attention", troubled, english.PluralWord(troubled, "needs", "need"))
	}
	var paragraphs []string
	rows := []string{"", "INPUT\tOUTPUT\tPARTITIONS\tLAG\tLAST COMMIT"}
	for _, s := range all {
		rows = append(rows, s.row())
		if s.status == nil {
			continue
		}
		// A stall of the whole process is in the status of each input.
		own, whole := *s.status, *s.status
		ofWhole := func(r stall.Report) bool { return r.Topic == "" && s.complete.Feed != "" }
		own.Stalls = slices.DeleteFunc(slices.Clone(own.Stalls), ofWhole)
		whole.Stalls = slices.DeleteFunc(slices.Clone(whole.Stalls), func(r stall.Report) bool { return !ofWhole(r) })
		for lines := range slices.Chunk(slices.Concat(stallLines(&whole, ""), stopLines(&own, s.topic), stallLines(&own, s.topic)), troubleLineCount) {
			if text := strings.Join(lines, "\n"); !slices.Contains(paragraphs, text) {
				paragraphs = append(paragraphs, text)
			}
		}
	}
	return slices.Concat([]string{title}, paragraphs, rows)
}

func (s standing) row() string {
	remarks := s.troubles()
	if s.status == nil {
		return fmt.Sprintf("%s\t-\t-\t-\t%s", cmp.Or(s.topic, "(see below)"), strings.Join(remarks, "; "))
	}
	// The partition that has been silent longest speaks for the input.
	var oldest admin.PartitionStatus
	var held int64
	partitions := 0
	for _, p := range s.status.Partitions {
		if p.Stage == s.status.Partitions[0].Stage {
			partitions++
		}
		if held += p.Held; p.LastCommit != nil && (oldest.LastCommit == nil || p.LastCommit.Before(*oldest.LastCommit)) {
			oldest.LastCommit = p.LastCommit
		}
		if p.Note != "" && p.Stop == nil && !slices.Contains(remarks, p.Note) {
			remarks = append(remarks, p.Note)
		}
	}
	oldest.Held, oldest.Note = held, strings.Join(remarks, "; ")
	return fmt.Sprintf("%s\t%s\t%d\t%s\t%s", s.status.Input, cmp.Or(s.status.Output, "-"), partitions, orDash(s.status.Lag), describeCommit(oldest)+describeStandbys(s.status.Standbys))
}

func describeStandbys(standbys []admin.Standby) string {
	if len(standbys) == 0 {
		return ""
	}
	text, behind := "; "+english.Plural(len(standbys), "standby", "standbys"), int64(0)
	for _, s := range standbys {
		if s.Behind == nil {
			return text + ", not caught up yet"
		}
		behind += *s.Behind
	}
	return fmt.Sprintf("%s, %d behind", text, behind)
}

// lastCommit is nil if there is none.
func lastCommit(all []standing) (last *time.Time) {
	for _, s := range all {
		for i := 0; s.status != nil && i < len(s.status.Partitions); i++ {
			if at := s.status.Partitions[i].LastCommit; at != nil && (last == nil || at.After(*last)) {
				last = at
			}
		}
	}
	return last
}
