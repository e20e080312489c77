package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/mark"
)

// stateLines has a paragraph for each state topic. There are several only while a pipeline moves to another.
func stateLines(r *admin.Status) (lines []string) {
	var topics []string
	for _, p := range r.Partitions {
		if p.State != nil && !slices.Contains(topics, p.State.Topic) {
			topics = append(topics, p.State.Topic)
		}
	}
	for _, topic := range topics {
		lines = append(lines, "", describeStateTopic(r, topic))
	}
	return append(lines, editLines(r)...)
}

func describeStateTopic(r *admin.Status, topic string) string {
	var bytes int64
	var filling, damaged, without []int32
	lastStage := r.Partitions[len(r.Partitions)-1].Stage
	for _, p := range r.Partitions {
		switch {
		case p.Stage != lastStage:
			continue
		case p.State == nil || p.State.Topic != topic:
			without = append(without, p.Partition)
			continue
		case p.State.Damaged:
			damaged = append(damaged, p.Partition)
		case !p.State.Whole:
			filling = append(filling, p.Partition)
		}
		bytes += p.State.Bytes
	}
	remarks := slices.Concat(remarkOn("has lost ids of", damaged), remarkOn("does not have all ids yet of", filling), remarkOn("is not used by", without))
	return fmt.Sprintf("State topic %s, %s: %s", onOneLine(topic), units.FormatSize(bytes), cmp.Or(strings.Join(remarks, "; "), "has all ids"))
}

// remarkOn returns no remark if there are no partitions.
func remarkOn(lead string, partitions []int32) []string {
	if len(partitions) == 0 {
		return nil
	}
	return []string{lead + " " + units.NamePartitions(partitions)}
}

// editSum is what one command has done to all partitions.
type editSum struct {
	admin.EditStatus
	changed, running, cutShort []int32
}

func editLines(r *admin.Status) (lines []string) {
	var sums []*editSum
	for _, p := range r.Partitions {
		if p.State == nil {
			continue
		}
		for _, edit := range p.State.Edits {
			at := slices.IndexFunc(sums, func(s *editSum) bool { return s.includes(edit) })
			if at < 0 {
				at, sums = len(sums), append(sums, &editSum{EditStatus: admin.EditStatus{Kind: edit.Kind, At: edit.At}})
			}
			sums[at].add(p.Partition, edit)
		}
	}
	if len(sums) > 0 {
		lines = []string{"", "EDIT\tBEGAN\tIDS\tWHERE"}
	}
	slices.SortFunc(sums, func(a, b *editSum) int { return a.At.Compare(b.At) })
	for _, s := range sums {
		remarks := slices.Concat([]string{units.NamePartitions(s.changed)}, remarkOn("under way on", s.running), remarkOn("unfinished on", s.cutShort))
		if len(s.cutShort) > 0 {
			remarks = append(remarks, "run the command again, unless that has been done")
		}
		lines = append(lines, fmt.Sprintf("%s\t%s\t%d\t%s", onOneLine(string(s.Kind)), s.At.Format(time.RFC3339), s.IDs, strings.Join(remarks, "; ")))
	}
	return lines
}

// includes takes all ids that growth has moved for one command's, since that works in many steps.
func (s *editSum) includes(edit admin.EditStatus) bool {
	return s.Kind == edit.Kind && (s.Kind == mark.TakeIn || s.At.Equal(edit.At))
}

func (s *editSum) add(partition int32, edit admin.EditStatus) {
	s.IDs, s.changed = s.IDs+edit.IDs, slices.Compact(append(s.changed, partition))
	if edit.Running {
		s.running = append(s.running, partition)
	} else if edit.Unfinished {
		s.cutShort = append(s.cutShort, partition)
	}
}
