package verify

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// Kind is a kind of fault.
type Kind string

// The kinds of fault. An invented record claims a source that does not exist.
const (
	Lost      Kind = "lost"
	Repeated  Kind = "repeated"
	Altered   Kind = "altered"
	Reordered Kind = "reordered"
	Invented  Kind = "invented"
)

// Place locates a record.
type Place struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

func (p *Place) String() string { return fmt.Sprintf("%s/%d/%d", p.Topic, p.Partition, p.Offset) }

// Finding is one faulty record. A place that does not apply is nil.
type Finding struct {
	Kind Kind `json:"kind"`
	// Input is the source record, and Output its copy in any destination.
	Input  *Place `json:"input,omitempty"`
	Output *Place `json:"output,omitempty"`
	// Other is the record that it repeats, or should have come before.
	Other  *Place `json:"other,omitempty"`
	Detail string `json:"detail"`
}

// Gap is a range that could not be judged in full.
type Gap struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	offsets.Range
	// Records is how many records of the range are meant; 0 means all.
	Records int64  `json:"records,omitempty"`
	Why     string `json:"why"`
}

// AcceptedLoss is a place where the guarantee was given up. It is no fault.
type AcceptedLoss struct {
	// Cause is that of a stop that was resolved, or another that docs/verify.md lists.
	Cause     string `json:"cause"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Offsets, Records and At are zero where they do not apply or are not known.
	Offsets offsets.Range `json:"offsets,omitzero"`
	Records int64         `json:"records,omitempty"`
	At      time.Time     `json:"at,omitzero"`
	What    string        `json:"what"`
}

// Edit is what one command has changed about the ids of one partition.
type Edit struct {
	Kind      mark.EditKind `json:"kind"`
	Topic     string        `json:"topic"`
	Partition int32         `json:"partition"`
	// Offset is that of the first record that was judged after it began.
	Offset int64     `json:"offset"`
	At     time.Time `json:"at,omitzero"`
	IDs    int64     `json:"ids"`
	// Unfinished says that the command is still at work, or was cut short.
	Unfinished bool `json:"unfinished"`
	// Checked says that the state topic still has all its ids, so the records were judged by them.
	Checked bool `json:"checked"`
}

// earlierEdits is the Kind that stands for any number of edits which no mark lists any more.
const earlierEdits mark.EditKind = "earlier"

// Tally is what became of the judged records of one input partition.
type Tally struct {
	// Topic is "" unless inputs merge.
	Topic     string        `json:"topic,omitempty"`
	Partition int32         `json:"partition"`
	Judged    offsets.Range `json:"judged"`
	Records   int64         `json:"records"`
	Passed    int64         `json:"passed"`
	// Duplicates were dropped or marked. It includes any that were wrongly dropped.
	Duplicates  int64 `json:"duplicates"`
	DeadLetters int64 `json:"deadLetters"`
	// Late counts the late records, whatever became of them. LateDropped are those that were
	// dropped or marked, and so are in none of the counts above.
	Late        int64 `json:"late"`
	LateDropped int64 `json:"lateDropped"`
	// Observed are the duplicates that the output holds, marked as such.
	Observed int64 `json:"observed"`
	// WithoutID passed as bad records, so nothing shows whether they are repeats.
	WithoutID int64 `json:"withoutId"`
	// Doubts are the records of a changelog that passed in doubt.
	Doubts int64 `json:"doubts"`
}

// Summary is all of a result but its findings.
type Summary struct {
	Partitions []Tally `json:"partitions"`
	// LeftOut are the input's partitions that were not read.
	LeftOut []int32        `json:"partitionsLeftOut"`
	Gaps    []Gap          `json:"notJudged"`
	GivenUp []AcceptedLoss `json:"givenUp"`
	Edits   []Edit         `json:"edits"`
	Faults  map[Kind]int64 `json:"faults"`
}

// finish puts the lists in order, and notes which partitions have no tally.
func (s *Summary) finish(partitions int32) {
	slices.SortFunc(s.Partitions, func(x, y Tally) int {
		return cmp.Or(cmp.Compare(x.Topic, y.Topic), cmp.Compare(x.Partition, y.Partition))
	})
	slices.SortStableFunc(s.Gaps, func(x, y Gap) int {
		return cmp.Or(cmp.Compare(x.Partition, y.Partition), cmp.Compare(x.Topic, y.Topic), cmp.Compare(x.Start, y.Start))
	})
	slices.SortStableFunc(s.GivenUp, func(x, y AcceptedLoss) int {
		return cmp.Or(cmp.Compare(x.Partition, y.Partition), cmp.Compare(x.Topic, y.Topic))
	})
	judged := map[int32]bool{}
	for _, tally := range s.Partitions {
		judged[tally.Partition] = true
	}
	s.LeftOut = []int32{}
	for partition := range partitions {
		if !judged[partition] {
			s.LeftOut = append(s.LeftOut, partition)
		}
	}
}

// Complete reports that everything was judged, and nothing was given up.
func (s *Summary) Complete() bool { return len(s.LeftOut)+len(s.Gaps)+len(s.GivenUp) == 0 }

// Total is the number of findings.
func (s *Summary) Total() (total int64) {
	for _, count := range s.Faults {
		total += count
	}
	return total
}

// Judged is the number of input records that were judged.
func (s *Summary) Judged() int64 { return s.sum(func(t Tally) int64 { return t.Records }) }

func (s *Summary) sum(count func(Tally) int64) (records int64) {
	for _, tally := range s.Partitions {
		records += count(tally)
	}
	return records
}

// place is a Place without pointers. The zero value is nowhere.
type place struct {
	offset    int64
	partition int32
	topic     topicIndex
}

// topicIndex indexes audit.topics. Further inputs and then the side topics follow these.
type topicIndex int32

const (
	inputTopic topicIndex = iota + 1
	outputTopic
	// routedTopic is the intermediate topic, where there is one.
	routedTopic
	// stateTopic is that of the partition which is being read.
	stateTopic
)

// shard is one partition of a topic.
type shard struct {
	partition int32
	topic     topicIndex
}

func (p place) shard() shard { return shard{p.partition, p.topic} }

func (s shard) at(offset int64) place { return place{offset, s.partition, s.topic} }

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.topic, other.topic), cmp.Compare(p.partition, other.partition), cmp.Compare(p.offset, other.offset))
}
