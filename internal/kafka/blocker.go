package kafka

import (
	"context"
	"fmt"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// MarkerTimeout is how long a marker may take after its commit.
const MarkerTimeout = 3 * time.Second

// abortHeader names the one header of an abort record.
const abortHeader = "dedup-abort"

// Writer is one partition of a pipeline, and so one transactional id.
type Writer struct {
	Pipeline  string
	Partition int32
	// Input is "" unless the partition is a router's, and the routers of other inputs write to its topic too.
	Input string
}

func (w Writer) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s-%d@%s", w.Pipeline, w.Partition, w.Input), "@")
}

// mayRead reports whether a record that names an input, or none, may be the writer's. A
// partition stays the same when its pipeline goes from one input to several, or back.
func (w Writer) mayRead(input string) bool {
	return w.Input == "" || input == "" || input == w.Input //rule:writer-has-input
}

// aborted reports whether a record is the writer's AbortRecord.
func (w Writer) aborted(record *stream.Record) bool {
	name, input, _ := strings.Cut(string(record.Header(abortHeader)), "@")
	return name == Writer{Pipeline: w.Pipeline, Partition: w.Partition}.String() && w.mayRead(input)
}

// AbortRecord returns a record that is written only to be aborted. librdkafka
// has no other way to make the coordinator send a marker to a partition.
func (w Writer) AbortRecord(wallMs int64) stream.Record {
	return stream.Record{
		Key: []byte(abortHeader), Headers: []stream.Header{{Name: []byte(abortHeader), Value: []byte(w.String())}}, TimestampMs: wallMs,
	}
}

// IsAbortRecord reports whether a record is the AbortRecord of any writer.
func IsAbortRecord(record *stream.Record) bool { return record.Header(abortHeader) != nil }

// Wrote reports whether a record's last header is the writer's provenance, and
// returns the input offset in it.
func (w Writer) Wrote(record *stream.Record) (source int64, own bool) {
	header := offsets.Provenance{Pipeline: w.Pipeline}
	err := mark.ReadHeader(&header, record)
	input, _ := mark.InputInNote(header.Note)
	return header.Offset, err == nil && header.Partition == w.Partition && w.mayRead(string(input))
}

// Blocks reports whether the transaction that holds a partition's readers back
// is the writer's. Its first record lies at the start of the undecided offsets.
func (w Writer) Blocks(ctx context.Context, cluster Cluster, topic string, partition int32, undecided offsets.Range) (blocks bool, _ error) {
	reader, err := cluster.ScanAll(topic, partition, undecided.Start)
	if err != nil {
		return false, err
	}
	defer reader.Close()
	err = RangeReader{
		Visit: func(records []stream.Record, _ int64) error {
			if len(records) == 0 {
				return nil
			}
			_, own := w.Wrote(&records[0])
			blocks = own || w.aborted(&records[0]) //rule:own-hang-only
			return ErrEnough
		},
		Stalled: func(left offsets.Range, _ int64) error {
			return fmt.Errorf("offset %d of topic %s cannot be read", left.Start, topic)
		},
		Patience: 10 * time.Second,
	}.Read(ctx, reader, undecided)
	return blocks, err
}

// MarkerWatch follows the last stable offset of one partition while records that a
// writer has committed lie beyond it. The zero value is ready for use.
type MarkerWatch struct {
	stable int64
	since  time.Time
	// foreign says that another producer holds it where it is.
	foreign bool
}

// Check takes what is undecided now. Its error wraps ErrHanging if the writer,
// which has no transaction open, has held readers there for MarkerTimeout.
func (w *MarkerWatch) Check(ctx context.Context, cluster Cluster, writer Writer, topic string, partition int32, undecided offsets.Range) error {
	if w.since.IsZero() || undecided.Start != w.stable {
		*w = MarkerWatch{stable: undecided.Start, since: time.Now()}
	}
	if w.foreign || time.Since(w.since) < MarkerTimeout {
		return nil
	}
	blocks, err := writer.Blocks(ctx, cluster, topic, partition, undecided)
	if w.foreign = err == nil && !blocks; blocks {
		return fmt.Errorf("%w, so readers of topic %s, partition %d, wait at offset %d", ErrHanging, topic, partition, undecided.Start)
	}
	return err
}
