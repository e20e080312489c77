package capture

import (
	"testing"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/streamtest"
)

func TestStageOnCaptures(t *testing.T) {
	for _, name := range names(t) {
		t.Run(name, func(t *testing.T) {
			c, _ := load(t, name)
			calm := throughStage(t, c, func(*streamtest.Driver) {})
			tally, err := c.Judge(calm)
			t.Log(tally)
			expect.NoError(t, err)

			expect.Equal(t, "what passes with a crash after each record", throughStage(t, c, (*streamtest.Driver).Crash), calm)
			expect.Equal(t, "what passes with a lost disk after each record", throughStage(t, c, func(d *streamtest.Driver) {
				d.Commit()
				d.LoseDisk()
			}), calm)
		})
	}
}

// throughStage returns the records that pass. It calls fault after each.
func throughStage(t *testing.T, c *Capture, fault func(*streamtest.Driver)) (passed []Address) {
	rule := dedup.Debezium()
	if c.Format == CloudEvent {
		rule = dedup.CloudEvents()
	}
	drivers := map[int32]*streamtest.Driver{}
	for _, record := range c.Records {
		if drivers[record.Partition] == nil {
			drivers[record.Partition] = streamtest.New(t, dedup.New(rule, dedup.Options{}))
		}
		d := drivers[record.Partition]
		piped := stream.Record{Key: Bytes(record.Key), Value: Bytes(record.Value), TimestampMs: d.Now().UnixMilli()}
		for _, header := range record.Headers {
			piped.Headers = append(piped.Headers, stream.Header{Name: []byte(header.Name), Value: Bytes(header.Value)})
		}
		d.Pipe(piped)
		fault(d)
		for _, out := range d.Read() {
			var origin offsets.Provenance
			expect.NoError(t, origin.Parse(out.Header(offsets.HeaderName)))
			passed = append(passed, Address{record.Partition, origin.Offset})
		}
	}
	return passed
}
