package kafka

import (
	"context"
	"errors"
	"time"

	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

const (
	readRecords = 1024
	readWait    = 100 * time.Millisecond
)

// ErrEnough lets Visit or Stalled end a Read early and without an error.
var ErrEnough = errors.New("enough")

// RangeReader reads a range of offsets to its end.
type RangeReader struct {
	// Visit gets the committed records, each once, and the offset that has been
	// reached. The records are its to change, and valid during the call.
	Visit func(records []stream.Record, next int64) error
	// Stalled is called whenever nothing has come for Patience, with what is
	// left and the Batch.End last heard of. If it returns nil, the wait goes on.
	Stalled  func(left offsets.Range, end int64) error
	Patience time.Duration
}

// Read takes a reader that stands at the range's start, and leaves it open.
func (r RangeReader) Read(ctx context.Context, from Reader, left offsets.Range) error {
	for moved := time.Now(); !left.Empty(); {
		batch, err := from.Read(readRecords, readWait)
		switch {
		case err != nil || ctx.Err() != nil:
			return errors.Join(err, ctx.Err())
		case batch.Next > left.Start:
			records := batch.Within(left)
			left.Start = min(batch.Next, left.End)
			err = r.Visit(records, left.Start)
			moved = time.Now()
		case time.Since(moved) > r.Patience:
			err = r.Stalled(left, batch.End)
			moved = time.Now()
		}
		if errors.Is(err, ErrEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}
