package harness

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Traffic is a seeded stream of records, partitioned by key. Two in ten repeat
// an earlier key, and one in ten has no id: dedup would hide a replay of any
// other kind. Values and headers are null, empty or neither.
type Traffic struct {
	// Step is the time between records; it starts as 1 ms. The first is at Epoch.
	Step time.Duration
	// AllKeyed leaves out the records that have no id.
	AllKeyed bool
	// NoneKeyed leaves out all others.
	NoneKeyed bool
	// Rows, if above 0, moves each id to the header "id", and gives each partition's records so many keys.
	Rows int

	random     *rand.Rand
	partitions int
	now        time.Time
	made, keys int
}

// Traffic returns a stream for the pipeline's input.
func (p *Pipeline) Traffic(seed uint64) *Traffic {
	return &Traffic{Step: time.Millisecond, random: rand.New(rand.NewPCG(seed, 0)), partitions: int(p.Partitions), now: Epoch}
}

// Next returns the next records.
func (t *Traffic) Next(count int) []*kgo.Record {
	records := make([]*kgo.Record, count)
	for i := range records {
		t.made++
		record := &kgo.Record{Value: t.bytes(), Timestamp: t.now}
		record.Key, record.Partition = t.key()
		for range t.random.IntN(3) {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: fmt.Sprint("h", t.random.IntN(2)), Value: t.bytes()})
		}
		if t.Rows > 0 {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: "id", Value: record.Key})
			record.Key = fmt.Appendf(nil, "row-%d-%d", record.Partition, t.random.IntN(t.Rows))
		}
		records[i], t.now = record, t.now.Add(t.Step)
	}
	return records
}

func (t *Traffic) key() (key []byte, partition int32) {
	number := t.keys
	switch kind := t.random.IntN(10); {
	case kind == 0 && !t.AllKeyed || t.NoneKeyed:
		return nil, int32(t.random.IntN(t.partitions))
	case kind == 1 && t.keys > 0:
		number = t.random.IntN(t.keys)
	case kind == 2 && t.keys > 0:
		number = t.keys - 1 - t.random.IntN(min(t.keys, 100))
	default:
		t.keys++
	}
	return fmt.Appendf(nil, "key-%d", number), int32(number % t.partitions)
}

func (t *Traffic) bytes() []byte {
	switch t.random.IntN(20) {
	case 0:
		return nil
	case 1:
		return []byte{}
	}
	return fmt.Appendf(nil, "record %d", t.made)
}
