package soak

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// maxSkipped bounds the records remembered as missing. Beyond that, one that
// comes late counts as lost and repeated instead of reordered.
const maxSkipped = 100_000

// verdict counts the records of the output, and those that are wrong.
type verdict struct {
	read, lost, repeated, reordered, changed int64
}

func (v verdict) clean() bool { return v == verdict{read: v.read} }

func (v verdict) plus(other verdict) verdict {
	return verdict{v.read + other.read, v.lost + other.lost, v.repeated + other.repeated, v.reordered + other.reordered, v.changed + other.changed}
}

type position struct {
	partition int32
	offset    int64
}

// judge compares the output with the workload as it is written. It goes by the
// records' own contents, not by anything that dedup adds.
type judge struct {
	workload

	mutex   sync.Mutex
	verdict verdict
	// next is the first input offset that the output has not reached, and
	// position the first output offset that has not been read.
	next, position []int64
	skipped        map[position]bool
	firstFault     string
}

func newJudge(w workload) *judge {
	return &judge{workload: w, next: make([]int64, w.partitions), position: make([]int64, w.partitions), skipped: map[position]bool{}}
}

// follow reads until ctx ends. The client must keep control records.
func (j *judge) follow(ctx context.Context, client *kgo.Client) {
	for ctx.Err() == nil {
		// The client retries by itself. If it cannot, hasRead says so.
		client.PollFetches(ctx).EachRecord(j.accept)
	}
}

func (j *judge) accept(record *kgo.Record) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	partition := record.Partition
	if j.position[partition] = record.Offset + 1; record.Attrs.IsControl() {
		return
	}
	j.verdict.read++
	offset, err := strconv.ParseInt(string(record.Value), 10, 32)
	at := position{partition, offset}
	switch {
	case err != nil || offset < 0 || !same(record, j.record(partition, offset)):
		j.count(&j.verdict.changed, "changed", at)
	case j.skipped[at]:
		delete(j.skipped, at)
		j.verdict.lost--
		j.count(&j.verdict.reordered, "reordered", at)
	case offset < j.next[partition] || !j.passes(partition, offset):
		j.count(&j.verdict.repeated, "repeated", at)
	default:
		j.skipTo(at)
		j.next[partition]++
	}
}

func same(got, want *kgo.Record) bool {
	return bytes.Equal(got.Key, want.Key) && (got.Key == nil) == (want.Key == nil) && got.Timestamp.Equal(want.Timestamp)
}

// skipTo counts the records that should have come before a position as lost.
func (j *judge) skipTo(to position) {
	for next := &j.next[to.partition]; *next < to.offset; *next++ {
		if at := (position{to.partition, *next}); j.passes(at.partition, at.offset) {
			j.count(&j.verdict.lost, "missing", at)
			if len(j.skipped) < maxSkipped {
				j.skipped[at] = true
			}
		}
	}
}

func (j *judge) count(counter *int64, fault string, at position) {
	if *counter++; j.firstFault == "" {
		j.firstFault = fmt.Sprintf("input record %d/%d is %s at output offset %d", at.partition, at.offset, fault, j.position[at.partition]-1)
	}
}

// hasRead returns nil once the output has been read up to its ends.
func (j *judge) hasRead(ends []int64) error {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	for partition, end := range ends {
		if j.position[partition] < end {
			return fmt.Errorf("the judge has read the output up to %v of %v", j.position, ends)
		}
	}
	return nil
}

// conclude takes the number of records that each partition was sent.
func (j *judge) conclude(sent int64) (_ verdict, firstFault string) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	for partition := range j.partitions {
		j.skipTo(position{partition, sent})
	}
	return j.verdict, j.firstFault
}
