package main

import (
	"bytes"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// holding describes the input of a stage that holds records.
type holding struct {
	// Stage is the command: assemble or sort.
	Stage string `json:"stage"`
	// Held is about how many records each partition holds at a time.
	Held int64 `json:"held"`
	// Total, if not 0, makes each record the only part that comes of so many.
	Total int64 `json:"total,omitempty"`
}

// partOrder is the order in which a message's parts arrive. Messages go in rounds: the
// first part of each, then the second of each, and so on. So on average, a stage holds
// half of the first three quarters of a round.
var partOrder = [...]int64{3, 1, 4, 2}

const (
	parts = int64(len(partOrder))
	// Timestamps are shuffled within blocks. The factors are inverse modulo the block.
	shuffleBlock, shuffle, unshuffle = 250, 77, 13
)

// round is the number of messages that are under way together.
func (h holding) round() int64 { return max(h.Held*2/3, 1) }

// delayMs holds Held records, since they are a millisecond apart.
func (h holding) delayMs() int64 { return max(h.Held, shuffleBlock) }

func permute(number, factor int64) int64 {
	return number - number%shuffleBlock + number%shuffleBlock*factor%shuffleBlock
}

func (s *sequence) heldRecord(partition int32, offset int64) *kgo.Record {
	record, id := &kgo.Record{Partition: partition, Timestamp: time.UnixMilli(s.timestampMs(permute(offset, shuffle)))}, offset
	if total := s.Holding.Total; total > 0 {
		record.Headers = []kgo.RecordHeader{{Key: "part", Value: []byte("1")}, {Key: "total", Value: strconv.AppendInt(nil, total, 10)}}
	} else if round := s.Holding.round(); s.Holding.Stage == "assemble" {
		id = offset/(round*parts)*round + offset%round
		record.Headers = []kgo.RecordHeader{
			{Key: "part", Value: strconv.AppendInt(nil, partOrder[offset/round%parts], 10)},
			{Key: "total", Value: strconv.AppendInt(nil, parts, 10)},
		}
	}
	record.Key = s.appendKey(nil, partition, id)
	record.Value = s.appendValue(make([]byte, 0, s.ValueBytes), record.Key, partition, offset)
	return record
}

// heldChecker is checker for assemble and sort.
type heldChecker struct {
	*input
	// next counts each partition's output records.
	next []int64
}

// sources returns the input offsets of a partition's nth output record, in the
// order of their values, and whether the input has made it due.
func (c *heldChecker) sources(n int64) (offsets []int64, due bool) {
	if c.Holding.Stage == "sort" {
		// The last block may lack its latest timestamp, so it is not counted.
		return []int64{permute(n, unshuffle)}, n+c.Holding.delayMs() < c.end-c.end%shuffleBlock
	}
	if c.Holding.Total > 0 {
		return []int64{n}, n < c.end
	}
	round := c.Holding.round()
	first := n/round*round*parts + n%round
	offsets = make([]int64, parts)
	for i, number := range partOrder {
		offsets[number-1] = first + int64(i)*round
	}
	return offsets, first+(parts-1)*round < c.end
}

func (c *heldChecker) accept(record *kgo.Record) (int64, error) {
	offsets, _ := c.sources(c.next[record.Partition])
	var value []byte
	for _, offset := range offsets {
		value = append(value, c.heldRecord(record.Partition, offset).Value...)
	}
	if !bytes.Equal(record.Value, value) {
		return 0, fmt.Errorf("partition %d, output offset %d: it is not made of input offsets %v", record.Partition, record.Offset, offsets)
	}
	c.next[record.Partition]++
	return offsets[0], nil
}

func (c *heldChecker) complete() error {
	for partition := range c.Active {
		if offsets, due := c.sources(c.next[partition]); due {
			return fmt.Errorf("partition %d: the output ends early, and input offsets %v were lost", partition, offsets)
		}
	}
	return nil
}
