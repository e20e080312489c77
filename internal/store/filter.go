package store

import (
	"encoding/binary"
	"fmt"
)

// A run's Bloom filter has 12 bits for each id, which lets about one new id
// in 200 through to a page read. It only ever proves that an id is new.
const (
	blockBytes    = 32
	blocksPerPage = 6
	// pagesPerChunk is how many pages' blocks are stored as one value.
	pagesPerChunk = 256
)

// A block is the part of a filter that an id touches: two bits in each word.
type block [4]uint64

func (d Digest) pattern() block {
	pair := func(shift uint) uint64 { return 1<<(d.Lo>>shift&63) | 1<<(d.Lo>>(shift+6)&63) }
	return block{pair(16), pair(28), pair(40), pair(52)}
}

func (b *block) covers(pattern *block) bool {
	return pattern[0]&^b[0]|pattern[1]&^b[1]|pattern[2]&^b[2]|pattern[3]&^b[3] == 0
}

func (b *block) add(other block) {
	*b = block{b[0] | other[0], b[1] | other[1], b[2] | other[2], b[3] | other[3]}
}

func appendBlocks(dst []byte, blocks []block) []byte {
	for _, b := range blocks {
		for _, word := range b {
			dst = binary.LittleEndian.AppendUint64(dst, word)
		}
	}
	return dst
}

func (r *run) blocks() uint64 { return r.Pages * blocksPerPage }

// filterBytes is the memory that the run's filter takes after that many folds. Each fold
// merges neighbouring blocks, which halves the memory and lets more new ids through.
func (r *run) filterBytes(fold uint) int64 { return int64((r.blocks()-1)>>fold+1) * blockBytes }

func (r *run) loadFilter(db DB, fold uint) error {
	r.filter, r.fold = nil, fold
	filter := make([]block, r.filterBytes(fold)/blockBytes)
	var chunk []byte
	for first := uint64(0); first < r.Pages; first += pagesPerChunk {
		last := min(first+pagesPerChunk, r.Pages) - 1
		var err error
		if chunk, err = r.read(db, chunk[:0], last, filterKind); err != nil {
			return err
		}
		if uint64(len(chunk)) != (last-first+1)*blocksPerPage*blockBytes {
			return fmt.Errorf("%w: run %d has a filter of the wrong size", ErrDamaged, r.ID)
		}
		for i := range uint64(len(chunk) / 8) {
			filter[(first*blocksPerPage+i/4)>>fold][i%4] |= binary.LittleEndian.Uint64(chunk[8*i:])
		}
	}
	r.filter = filter
	return nil
}
