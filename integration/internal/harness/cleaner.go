package harness

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Compact has the broker's cleaner work on a compacted topic that nobody is writing to. It
// returns once the topic has no tombstone, no aborted record and no key twice. The topic's
// settings are then as before, so that later records stay.
func (p *Pipeline) Compact(topic string) {
	p.t.Helper()
	p.CompactUntil(topic, func() error {
		type key struct {
			partition int32
			key       string
		}
		all, seen := p.ReadAll(topic), map[key]bool{}
		for _, record := range all {
			k := key{record.Partition, string(record.Key)}
			if seen[k] || record.Value == nil {
				return fmt.Errorf("topic %s still has a tombstone or a second record of %s, at %d/%d", topic, record.Key, record.Partition, record.Offset)
			}
			seen[k] = true
		}
		if aborted := len(all) - len(p.Read(topic)); aborted != 0 {
			return fmt.Errorf("topic %s still has %d aborted records", topic, aborted)
		}
		return nil
	})
}

// CompactUntil is Compact with a condition of the caller's.
func (p *Pipeline) CompactUntil(topic string, done func() error) {
	p.t.Helper()
	before, hurried := p.Config(topic), map[string]string{"segment.ms": "1", "min.cleanable.dirty.ratio": "0.0", "delete.retention.ms": "1"}
	for name, value := range hurried {
		p.SetConfig(topic, name, value)
	}
	Eventually(p.t, func() error {
		p.roll(topic)
		return done()
	})
	for name := range hurried {
		p.SetConfig(topic, name, before[name])
	}
}

// roll ends each partition's segment, since the cleaner leaves the last one alone. Only a
// write does that. This one is the marker of an empty transaction, which no reader sees.
func (p *Pipeline) roll(topic string) {
	p.t.Helper()
	partitions := map[int32]struct{}{}
	for partition := range p.Partitions {
		partitions[partition] = struct{}{}
	}
	_, err := p.Broker.Admin.WriteTxnMarkers(Context(p.t), kadm.TxnMarkers{ProducerID: math.MaxInt32, Topics: kadm.TopicsSet{topic: partitions}})
	Must(p.t, err)
}

// Erase writes a tombstone for each key that a topic has.
func (p *Pipeline) Erase(topic string) {
	p.t.Helper()
	var tombstones []*kgo.Record
	for _, record := range p.ReadAll(topic) {
		tombstones = append(tombstones, &kgo.Record{Topic: topic, Partition: record.Partition, Key: record.Key})
	}
	Must(p.t, p.Broker.Client(p.t).ProduceSync(Context(p.t), tombstones...).FirstErr())
}
