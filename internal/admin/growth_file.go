package admin

import (
	"encoding/binary"
	"fmt"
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
}

// idBytes is a digest, a clock and an offset.
const idBytes = 32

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
	return &idFile{File: file}, err
}

// append keeps the ids as taken in, unless they were preloaded.
func (f *idFile) append(ids []store.Entry) (extent, error) {
	packed := make([]byte, 0, len(ids)*idBytes)
	for _, id := range ids {
		if id.Offset != store.Preloaded {
			id.Offset = store.TakenIn
		}
		for _, word := range [...]uint64{id.Hi, id.Lo, uint64(id.Clock), uint64(id.Offset)} {
			packed = binary.LittleEndian.AppendUint64(packed, word)
		}
	}
	length := int64(len(ids))
	written := extent{f.length.Add(length) - length, length}
	if _, err := f.WriteAt(packed, written.start*idBytes); err != nil {
		return extent{}, fmt.Errorf("the ids cannot be kept in a temporary file, which takes %d bytes for each: %w", idBytes, err)
	}
	return written, nil
}

// read returns at most size ids of the extents. The cursor counts those before them.
func (f *idFile) read(from extents, cursor uint64, size int) (piece store.Piece, _ error) {
	skip, word := int64(cursor), binary.LittleEndian.Uint64
	for _, e := range from {
		if length := min(e.length-skip, int64(size-len(piece.IDs))); length > 0 {
			packed := make([]byte, length*idBytes)
			if _, err := f.ReadAt(packed, (e.start+skip)*idBytes); err != nil {
				return store.Piece{}, err
			}
			for ; len(packed) > 0; packed = packed[idBytes:] {
				digest := store.Digest{Hi: word(packed), Lo: word(packed[8:])}
				piece.IDs = append(piece.IDs, store.Entry{Digest: digest, Offset: int64(word(packed[24:])), Clock: int64(word(packed[16:]))})
			}
		}
		skip = max(0, skip-e.length)
	}
	piece.Next, piece.Done = cursor+uint64(len(piece.IDs)), 1
	if total := uint64(from.count()); piece.Next < total {
		piece.Done = float64(piece.Next) / float64(total)
	}
	return piece, nil
}
