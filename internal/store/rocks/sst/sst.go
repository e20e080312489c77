// Package sst reads a value from a RocksDB table file with one system call.
//
// It knows only the tables that package rocks writes: format_version 6, with no
// compression, XXH3 checksums and an index of two levels. It can prove that a file
// holds a value, and never that it does not. After any error, ask RocksDB.
package sst

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"sort"
)

// The footer of a table, and the places in it.
const (
	footerBytes = 53
	saltAt      = 9
	metaSizeAt  = 13
	// footerStart has the kind of checksum, and footerEnd the version and the kind of table.
	footerStart = "\x04\x3e\x00\x7a\x00"
	footerEnd   = "\x06\x00\x00\x00\xf7\xcf\xf4\x85\xb7\x41\xe2\x88"
)

// A key in a block of data ends with a tag, whose first byte is plainValue
// unless the entry is a deletion or the like.
const tagBytes, plainValue = 8, 1

var (
	errFormat = errors.New("sst: the table has another format")
	errMissed = errors.New("sst: the key is not where the index points")
)

// Index says where the blocks of one table lie. It is safe for concurrent use.
type Index struct {
	layout
	// common is how many bytes all keys start with.
	common int
	// The blocks follow each other from the start of the file. Each has an end,
	// and the rank of a key that none of its own exceeds.
	ranks []uint64
	ends  []uint32
}

// ReadIndex reads the index of a table with this size and range of keys.
func ReadIndex(file io.ReaderAt, size int64, smallest, largest []byte) (*Index, error) {
	l, top, err := readTop(file, size)
	if err != nil {
		return nil, err
	}
	x := &Index{layout: l}
	for x.common < min(len(smallest), len(largest)) && smallest[x.common] == largest[x.common] {
		x.common++
	}
	var part []byte
	err = eachHandle(top, func(_ []byte, at handle) (err error) {
		if part, err = l.appendBlock(part[:0], file, at); err != nil {
			return err
		}
		return eachHandle(part, x.add)
	})
	if err != nil {
		return nil, err
	}
	if len(x.ends) == 0 {
		return nil, errFormat
	}
	x.ranks, x.ends = slices.Clone(x.ranks), slices.Clone(x.ends) // This frees their room to grow.
	return x, nil
}

// readTop returns the upper level of a table's index. The block before the
// footer says where that is.
func readTop(file io.ReaderAt, size int64) (l layout, top []byte, err error) {
	if size < footerBytes || size > math.MaxUint32 {
		return l, nil, errFormat
	}
	footer := make([]byte, footerBytes)
	if _, err := file.ReadAt(footer, size-footerBytes); err != nil {
		return l, nil, err
	}
	if !bytes.HasPrefix(footer, []byte(footerStart)) || !bytes.HasSuffix(footer, []byte(footerEnd)) {
		return l, nil, errFormat
	}
	l = layout{uint64(size - footerBytes), binary.LittleEndian.Uint32(footer[saltAt:])}
	metaSize := uint64(binary.LittleEndian.Uint32(footer[metaSizeAt:]))
	meta, err := l.appendBlock(nil, file, handle{l.size - trailerBytes - metaSize, metaSize})
	if err != nil {
		return l, nil, err
	}
	var name, value []byte
	for e := readEntries(meta); e.more(); {
		if name, value = e.pair(name); string(name) == "rocksdb.index" {
			place := entries{rest: value}
			top, err = l.appendBlock(nil, file, handle{place.number(), place.number()})
			return l, top, err
		}
	}
	return l, nil, errFormat
}

func (x *Index) add(bound []byte, at handle) error {
	if at.offset != x.start(len(x.ends)) || at.size > x.size || at.end() > x.size {
		return errFormat
	}
	x.ranks, x.ends = append(x.ranks, x.rank(bound)), append(x.ends, uint32(at.end()))
	return nil
}

func (x *Index) start(block int) uint64 {
	if block == 0 {
		return 0
	}
	return uint64(x.ends[block-1])
}

// rank orders keys by the seven bytes after those that they have in common. Then
// comes their length, since a block's bound is often the start of the next key.
func (x *Index) rank(key []byte) uint64 {
	var rank [8]byte
	rank[7] = byte(copy(rank[:7], key[min(x.common, len(key)):]))
	return binary.BigEndian.Uint64(rank[:])
}

// Bytes is the memory that the index takes.
func (x *Index) Bytes() int64 { return int64(8*cap(x.ranks) + 4*cap(x.ends)) }

// search returns the first block whose rank is not less, or else the last. Pages are
// numbered in a row, so it starts with a guess, which saves most of the cache misses.
func (x *Index) search(rank uint64) int {
	const near = 4
	from, to := 0, len(x.ranks)-1
	if least, most := x.ranks[from], x.ranks[to]; least < rank && rank < most {
		guess := int(float64(rank-least) / float64(most-least) * float64(to))
		if low, high := max(guess-near, from), min(guess+near, to); x.ranks[low] < rank && rank <= x.ranks[high] {
			from, to = low, high
		}
	}
	return from + sort.Search(to-from, func(i int) bool { return x.ranks[from+i] >= rank })
}

// Get appends the key's value to dst. It succeeds only if the whole key stands
// in a block whose checksum is right.
func (x *Index) Get(dst []byte, file io.ReaderAt, key []byte) ([]byte, error) {
	number, had := x.search(x.rank(key)), len(dst)
	start := x.start(number)
	dst, err := x.appendBlock(dst, file, handle{start, uint64(x.ends[number]) - start - trailerBytes})
	if err != nil {
		return dst, err
	}
	tagged, value := make([]byte, 0, 32), []byte(nil)
	for e := readEntries(dst[had:]); e.more(); {
		if tagged, value = e.pair(tagged); len(tagged) == len(key)+tagBytes && bytes.HasPrefix(tagged, key) {
			if e.malformed || tagged[len(key)] != plainValue {
				break
			}
			return append(dst[:had], value...), nil
		}
	}
	return dst[:had], errMissed
}
