package admin

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync/atomic"

	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/store"
)

// idFile holds the ids of the old partitions while they are moved, so that only a few
// stores are open at once. It is safe for concurrent use.
type idFile struct {
	*os.File
	length atomic.Int64
	// values has the ids' values, if keepsValues.
	values      *os.File
	valueBytes  atomic.Int64
	keepsValues bool
}

// idBytes is a digest, a clock and a word. From its lowest bit, that says whether the id was
// preloaded, how long its value is, and where the value lies.
const idBytes, lengthBits = 32, 16

// extent is a stretch of an idFile, counted in ids.
type extent struct{ start, length int64 }

type extents []extent

func (all extents) count() (count int64) {
	for _, e := range all {
		count += e.length
	}
	return count
}

func newIDFile(c *pipeline.Config) (*idFile, error) {
	file, err := newUnnamedFile(c)
	if err != nil {
		return nil, err
	}
	values, err := newUnnamedFile(c)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	// Partitions do not show which of them passed an id last, and an older value would hide a change.
	return &idFile{File: file, values: values, keepsValues: c.Judging.Changed == nil}, nil
}

func (f *idFile) Close() error { return errors.Join(f.File.Close(), f.values.Close()) }

// append keeps the ids as taken in, unless they were preloaded.
func (f *idFile) append(ids []store.Entry) (extent, error) {
	packed := make([]byte, 0, len(ids)*idBytes)
	var values []byte
	for i := range ids {
		if !f.keepsValues {
			ids[i].Value = ""
		}
		values = append(values, ids[i].Value...)
	}
	at := f.valueBytes.Add(int64(len(values))) - int64(len(values))
	_, err := f.values.WriteAt(values, at)
	for _, id := range ids {
		rest := (uint64(at)<<lengthBits | uint64(len(id.Value))) << 1
		if at += int64(len(id.Value)); id.Offset == store.Preloaded {
			rest |= 1
		}
		for _, word := range [...]uint64{id.Hi, id.Lo, uint64(id.Clock), rest} {
			packed = binary.LittleEndian.AppendUint64(packed, word)
		}
	}
	length := int64(len(ids))
	written := extent{f.length.Add(length) - length, length}
	if err == nil {
		_, err = f.WriteAt(packed, written.start*idBytes)
	}
	if err != nil {
		return extent{}, fmt.Errorf("the ids cannot be kept in a temporary file, which takes %d bytes for each: %w", idBytes, err)
	}
	return written, nil
}

// read returns at most size ids of the extents. The cursor counts those before them.
func (f *idFile) read(from extents, cursor uint64, size int) (piece store.Piece, _ error) {
	skip := int64(cursor)
	for _, e := range from {
		if length := min(e.length-skip, int64(size-len(piece.IDs))); length > 0 {
			packed := make([]byte, length*idBytes)
			if _, err := f.ReadAt(packed, (e.start+skip)*idBytes); err != nil {
				return store.Piece{}, err
			}
			ids, err := f.unpack(packed)
			if err != nil {
				return store.Piece{}, err
			}
			piece.IDs = append(piece.IDs, ids...)
		}
		skip = max(0, skip-e.length)
	}
	piece.Next, piece.Done = cursor+uint64(len(piece.IDs)), 1
	if total := uint64(from.count()); piece.Next < total {
		piece.Done = float64(piece.Next) / float64(total)
	}
	return piece, nil
}

// unpack takes ids of one extent, whose values follow each other.
func (f *idFile) unpack(packed []byte) (ids []store.Entry, _ error) {
	word := binary.LittleEndian.Uint64
	first := int64(word(packed[24:]) >> (lengthBits + 1))
	values := bufio.NewReader(io.NewSectionReader(f.values, first, math.MaxInt64-first))
	for ; len(packed) > 0; packed = packed[idBytes:] {
		rest := word(packed[24:])
		value := make([]byte, rest>>1&(1<<lengthBits-1))
		if _, err := io.ReadFull(values, value); err != nil {
			return nil, err
		}
		id := store.Entry{Digest: store.Digest{Hi: word(packed), Lo: word(packed[8:])}, Offset: store.TakenIn, Clock: int64(word(packed[16:])), Value: string(value)}
		if rest&1 != 0 {
			id.Offset = store.Preloaded
		}
		ids = append(ids, id)
	}
	return ids, nil
}
