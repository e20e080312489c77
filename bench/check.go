package main

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// checker compares an output with the sequence that went in, byte for byte.
// It keeps one offset for each partition.
type checker struct {
	sequence
	// end is where the input's active partitions end.
	end int64
	// deduplicated says that only the first record of each id is due.
	deduplicated bool
	// oncePerDevice says that no id after those of the devices' first updates is.
	oncePerDevice bool
	next          []int64
	key, value    []byte
}

func newChecker(s sequence, end int64, deduplicated bool) *checker {
	return &checker{sequence: s, end: end, deduplicated: deduplicated, next: make([]int64, s.Partitions)}
}

// due returns the input offset that the partition must yield next, if any.
func (c *checker) due(partition int32) (offset int64, ok bool) {
	for offset = c.next[partition]; partition < c.Active && offset < c.end; offset++ {
		if number, first := c.id(partition, offset); c.oncePerDevice && number >= c.devicesEach() {
			break
		} else if first || !c.deduplicated {
			return offset, true
		}
	}
	return 0, false
}

// accept takes a partition's next output record and returns its input offset.
func (c *checker) accept(record *kgo.Record) (int64, error) {
	offset, ok := c.due(record.Partition)
	if !ok {
		return 0, fmt.Errorf("partition %d, output offset %d: a surplus record, after the last that was due", record.Partition, record.Offset)
	}
	c.key = c.appendKey(c.key[:0], record.Partition, offset)
	c.value = c.appendValue(c.value[:0], c.key, record.Partition, offset)
	if !bytes.Equal(record.Key, c.key) || !bytes.Equal(record.Value, c.value) || record.Timestamp.UnixMilli() != c.timestampMs(offset) {
		return 0, fmt.Errorf("partition %d, output offset %d: %s", record.Partition, record.Offset, c.explain(record, offset))
	}
	c.next[record.Partition] = offset + 1
	return offset, nil
}

func (c *checker) explain(record *kgo.Record, due int64) string {
	digits, _, _ := bytes.Cut(bytes.TrimPrefix(record.Value, []byte(valuePrefix)), []byte(","))
	found, err := strconv.ParseInt(string(digits), 10, 64)
	if err != nil || found < 0 || found == due {
		return fmt.Sprintf("input offset %d was altered", due)
	}
	if _, first := c.id(record.Partition, found); found < due && c.deduplicated && !first {
		return fmt.Sprintf("input offset %d is a duplicate and was let through", found)
	}
	if found < due {
		return fmt.Sprintf("input offset %d was repeated", found)
	}
	return fmt.Sprintf("input offset %d was lost or reordered: %d stands in its place", due, found)
}

// complete returns an error while a record is still due.
func (c *checker) complete() error {
	for partition := range c.Partitions {
		if offset, ok := c.due(partition); ok {
			return fmt.Errorf("partition %d: the output ends early, and input offset %d was lost", partition, offset)
		}
	}
	return nil
}

// readOutput passes the committed records and the transaction markers to
// visit, until done.
func (p *pipeline) readOutput(ctx context.Context, visit func(*kgo.Record) error, done func() bool) error {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(p.input.brokers), kgo.ConsumeTopics(p.output), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxBytes(4<<20),
	)
	if err != nil {
		return err
	}
	defer client.Close()
	for !done() {
		waiting, cancel := context.WithTimeout(ctx, 2*time.Minute)
		fetches := client.PollFetches(waiting)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading topic %s: %w", p.output, err)
		}
		for record := range fetches.RecordsAll() {
			if err := visit(record); err != nil {
				return err
			}
		}
	}
	return nil
}

// check reads the whole output of a pipeline that has stopped.
func (p *pipeline) check(ctx context.Context) error {
	listed, err := p.bench.admin.ListEndOffsets(ctx, p.output)
	if err == nil {
		err = listed.Error()
	}
	if err != nil {
		return err
	}
	ends, unfinished := make([]int64, p.input.Partitions), 0
	for partition, end := range listed[p.output] {
		if ends[partition] = end.Offset; end.Offset > 0 {
			unfinished++
		}
	}
	plain := newChecker(p.input.sequence, p.input.end, p.contender.deduplicates)
	plain.oncePerDevice = p.contender.oncePerDevice
	var checker interface {
		accept(*kgo.Record) (int64, error)
		complete() error
	} = plain
	if p.input.Holding.Stage != "" {
		checker = &heldChecker{input: p.input, next: make([]int64, p.input.Partitions)}
	}
	err = p.readOutput(ctx, func(record *kgo.Record) error {
		if record.Offset+1 == ends[record.Partition] {
			unfinished--
		}
		if record.Attrs.IsControl() {
			return nil
		}
		p.result.OutputRecords++
		_, err := checker.accept(record)
		return err
	}, func() bool { return unfinished == 0 })
	if err == nil {
		err = checker.complete()
	}
	if err != nil {
		return fmt.Errorf("checking the output: %w", err)
	}
	return nil
}
