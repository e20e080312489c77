package monitor

import (
	"cmp"
	"slices"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
)

// How much of each list is shown until the reader asks for more.
const (
	usualTopics     = 50
	usualPartitions = 100
	// usualTroubled is for the partitions of a topic that the reader has not opened.
	usualTroubled = 4
	usualEdits    = 10
)

// viewBuilder makes the tables of one answer.
type viewBuilder struct {
	query query
	rates map[taskID]rates
	sizes map[string]int64
}

func (b viewBuilder) sizeOf(dir string) *int64 {
	bytes, known := b.sizes[dir]
	return ifKnown(bytes, known)
}

// pipelineView is one pipeline. Only Topics and Standbys are filtered.
type pipelineView struct {
	Pipeline
	Waiting string `json:"waiting,omitempty"`
	// Fault is the cause of what blocks all work.
	Fault stall.Cause `json:"fault,omitempty"`
	Stuck bool        `json:"stuck,omitempty"`
	// UnusableTopics counts the inputs that cannot be used while the others can.
	UnusableTopics int               `json:"unusableTopics,omitempty"`
	Counts         map[condition]int `json:"counts"`
	Stages         []*stageView      `json:"stages,omitempty"`
	Topics         list[*topicView]  `json:"topics"`
	Standbys       *standbysView     `json:"standbys,omitempty"`
	Edits          []editView        `json:"edits,omitempty"`
}

// stageView sums up this process's share of a stage.
type stageView struct {
	Name       string   `json:"name"`
	Topics     int      `json:"topics"`
	Partitions int      `json:"partitions"`
	StoreBytes int64    `json:"storeBytes"`
	Windows    []string `json:"windows,omitempty"`
	StateTopic string   `json:"stateTopic,omitempty"`
}

// topicView has the partitions of one topic in one stage that match the filter, and their sum.
type topicView struct {
	Topic string `json:"topic"`
	Stage string `json:"stage"`
	figures
	// InState counts the partitions that are in the topic's State, out of Count.
	InState    int                 `json:"inState"`
	Count      int                 `json:"count"`
	Partitions list[partitionView] `json:"partitions"`
}

type editView struct {
	mark.Edit
	Topic string `json:"topic,omitempty"`
}

func (b viewBuilder) pipeline(s Snapshot) pipelineView {
	faults := s.faults()
	v := pipelineView{
		Pipeline: s.Pipeline, Waiting: s.Waiting, Stuck: s.healthy() != nil, UnusableTopics: len(faults.topics),
		Counts: map[condition]int{}, Standbys: b.standbys(s), Edits: editsOf(s),
	}
	if faults.ofAll != nil {
		v.Fault = faults.ofAll.Cause
	}
	var topics []*topicView
	for _, partitions := range groupBy(pointersTo(s.Partitions), func(p *Partition) [2]string { return [2]string{p.Stage, p.Topic} }) {
		summary := v.stage(partitions[0].Stage)
		summary.Topics++
		var rows []partitionView
		for _, p := range partitions {
			row := b.partition(s.idOf(p), p, faults)
			v.Counts[row.State]++
			summary.add(p, row)
			if b.query.matches(p.Partition, s.Name, p.Stage, p.Topic, string(row.State)) {
				rows = append(rows, row)
			}
		}
		if len(rows) > 0 {
			topics = append(topics, b.topic(s, partitions[0], rows))
		}
	}
	if s.ManyInputs {
		slices.SortStableFunc(topics, func(x, y *topicView) int {
			return b.query.compare(&x.figures, &y.figures, cmp.Compare(x.Topic, y.Topic))
		})
	}
	v.Topics = cut(b.query, "topics/"+s.Name, topics, usualTopics)
	return v
}

// stage returns the summary of that name, and adds it if it is missing.
func (v *pipelineView) stage(name string) *stageView {
	at := slices.IndexFunc(v.Stages, func(s *stageView) bool { return s.Name == name })
	if at < 0 {
		at, v.Stages = len(v.Stages), append(v.Stages, &stageView{Name: name})
	}
	return v.Stages[at]
}

func (s *stageView) add(p *Partition, row partitionView) {
	s.Partitions++
	s.StoreBytes += valueOr(row.StoreBytes, 0)
	s.StateTopic = cmp.Or(s.StateTopic, p.StateTopic.Name)
	if p.WindowMs <= 0 {
		return
	}
	if window := units.FormatDuration(stage.Window(p.WindowMs)); !slices.Contains(s.Windows, window) {
		s.Windows = append(s.Windows, window)
	}
}

// topic lists, of one topic among many, only the partitions that need attention, until the reader opens it.
func (b viewBuilder) topic(s Snapshot, first *Partition, rows []partitionView) *topicView {
	v := &topicView{Topic: first.Topic, Stage: first.Stage, figures: sumOf(rows), Count: len(rows)}
	for i := range rows {
		if rows[i].State == v.State {
			v.InState++
		}
	}
	slices.SortFunc(rows, func(x, y partitionView) int {
		return b.query.compare(&x.figures, &y.figures, cmp.Compare(x.Number, y.Number))
	})
	key, usual := "partitions/"+s.Name+"/"+v.Stage+"/"+v.Topic, usualPartitions
	if s.ManyInputs && b.query.lengths[key] == 0 {
		rows, usual = slices.DeleteFunc(rows, func(row partitionView) bool { return !row.State.needsAttention() }), usualTroubled
	}
	v.Partitions = cut(b.query, key, rows, usual)
	return v
}

// editsOf sums each recent command that has changed ids, over this process's partitions.
func editsOf(s Snapshot) (sums []editView) {
	var edits []editView
	for i := range s.Partitions {
		for _, edit := range s.Partitions[i].StateTopic.Edits {
			edits = append(edits, editView{edit, s.TopicAmongMany(s.Partitions[i])})
		}
	}
	command := func(e editView) editView { return editView{mark.Edit{Kind: e.Kind, WallMs: e.WallMs}, e.Topic} }
	for _, parts := range groupBy(edits, command) {
		sum := command(parts[0])
		for _, part := range parts {
			sum.IDs, sum.Unfinished = sum.IDs+part.IDs, sum.Unfinished || part.Unfinished
		}
		sums = append(sums, sum)
	}
	slices.SortStableFunc(sums, func(a, b editView) int { return cmp.Compare(a.WallMs, b.WallMs) })
	return tail(sums, usualEdits)
}

// groupBy returns the lists of items that share a key, in the order first met.
func groupBy[Item any, Key comparable](items []Item, keyOf func(Item) Key) (groups [][]Item) {
	places := map[Key]int{}
	for _, item := range items {
		key := keyOf(item)
		at, known := places[key]
		if !known {
			at, places[key], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], item)
	}
	return groups
}

func pointersTo(partitions []Partition) []*Partition {
	pointers := make([]*Partition, len(partitions))
	for i := range partitions {
		pointers[i] = &partitions[i]
	}
	return pointers
}
