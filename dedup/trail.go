package dedup

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

const (
	trailRecords = 16
	// trailOffsets leaves room for transaction markers among those records.
	trailOffsets = 4 * trailRecords
)

// trail is the last records of the input, dropped ones included. It holds no
// verdict, so it can be made again from the input alone. Marks carry it.
type trail struct {
	// next is the offset after the last of the records.
	next    int64
	records []trace
}

// trace is a change as a trail stores it. ID is zero if the record had none.
type trace struct {
	ID        store.Digest
	Key       uint64
	Spot, Run uint32
	// MayDelete says that a tombstone can belong to the record. No offset has been
	// missing since.
	MayDelete bool
}

// reach readies the trail for the record at an offset.
func (t *trail) reach(offset int64) {
	if offset < t.next {
		t.records = t.records[:0]
	}
	if offset > t.next {
		for i := range t.records {
			t.records[i].MayDelete = false
		}
	}
	t.next = offset
}

// add takes the record that the trail has reached.
func (t *trail) add(c *change) {
	if len(t.records) == trailRecords {
		t.records = slices.Delete(t.records, 0, 1)
	}
	t.records = append(t.records, trace{c.ID, c.key.Lo, c.Spot, c.Run, c.Role == field.Delete || c.Opaque})
	t.next++
}

// last returns the last record that matches, or the zero trace.
func (t *trail) last(match func(trace) bool) trace {
	for _, record := range slices.Backward(t.records) {
		if match(record) {
			return record
		}
	}
	return trace{}
}

func (t *trail) String() string {
	packed, _ := binary.Append(nil, binary.BigEndian, t.records) // A trace has a fixed size.
	return strconv.FormatInt(t.next, 10) + ":" + base64.RawStdEncoding.EncodeToString(packed)
}

// parseTrail returns an empty trail for text that it cannot read.
func parseTrail(text string) trail {
	number, encoded, _ := strings.Cut(text, ":")
	next, numberErr := strconv.ParseInt(number, 10, 64)
	packed, err := base64.RawStdEncoding.DecodeString(encoded)
	size := binary.Size(trace{})
	if numberErr != nil || err != nil || next < 0 || len(packed)%size != 0 || len(packed) > size*trailRecords {
		return trail{}
	}
	t := trail{next, make([]trace, len(packed)/size)}
	_, _ = binary.Decode(packed, binary.BigEndian, t.records) // The sizes match.
	return t
}

// restoreTrail brings a mark's trail up to its position. A recovery can move that
// position, and a release without changelog rules commits it with no trail.
func (r *changeRule) restoreTrail(resume mark.Mark, topics stage.Topics) (mark.StageState, error) {
	t, reader := parseTrail(resume.Changes), changeReader{changeRule: r}
	if start := max(resume.Input-trailOffsets, 0); t.next < max(start, min(topics.InputStart, resume.Input)) || t.next > resume.Input {
		t = trail{next: start}
	}
	var failure error
	err := topics.Scan(topics.Input, offsets.Range{Start: t.next, End: resume.Input}, func(record *stream.Record) {
		c, err := reader.read(record)
		if err != nil && failure == nil {
			failure = fmt.Errorf("taking the id of input offset %d: %w", record.Offset, err)
		}
		t.reach(record.Offset)
		t.add(&c)
	})
	resume.Changes = t.String() //rule:restore-trail
	return resume.StageState, cmp.Or(err, failure)
}
