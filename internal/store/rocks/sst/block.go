package sst

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/zeebo/xxh3"
)

// trailerBytes follow each block: its kind of compression and its checksum.
const trailerBytes = 5

var (
	errChecksum  = errors.New("sst: a block is compressed or fails its checksum")
	errMalformed = errors.New("sst: a block is malformed")
)

// handle is the place of a block, without its trailer.
type handle struct{ offset, size uint64 }

func (h handle) end() uint64 { return h.offset + h.size + trailerBytes }

// layout is what it takes to read the blocks of one file.
type layout struct {
	size uint64
	// salt ties each checksum to the file and to the block's place in it.
	salt uint32
}

// appendBlock appends a block whose checksum is right.
func (l layout) appendBlock(dst []byte, file io.ReaderAt, at handle) ([]byte, error) {
	if at.offset > l.size || at.size > l.size || at.end() > l.size {
		return dst, errMalformed
	}
	start, size := len(dst), int(at.size)
	dst = slices.Grow(dst, size+trailerBytes)
	block := dst[start : start+size+trailerBytes]
	if _, err := file.ReadAt(block, int64(at.offset)); err != nil {
		return dst, err
	}
	sum := uint32(xxh3.Hash(block[:size]))
	if l.salt != 0 {
		sum += l.salt ^ uint32(at.offset)
	}
	if block[size] != 0 || binary.LittleEndian.Uint32(block[size+1:]) != sum {
		return dst, errChecksum
	}
	return dst[:start+size], nil
}

// entries reads a block from its start. After a fault it yields zeros.
type entries struct {
	rest      []byte
	malformed bool
}

// readEntries leaves out the block's restart points, which serve only to seek.
func readEntries(block []byte) entries {
	if len(block) < 4 {
		return entries{malformed: true}
	}
	// The high bits of this count announce other layouts, and make it too large.
	restarts := uint64(binary.LittleEndian.Uint32(block[len(block)-4:]))
	if 4*(restarts+1) > uint64(len(block)) {
		return entries{malformed: true}
	}
	return entries{rest: block[:uint64(len(block))-4*(restarts+1)]}
}

func (e *entries) more() bool { return len(e.rest) > 0 }

func (e *entries) err() error {
	if e.malformed {
		return errMalformed
	}
	return nil
}

func (e *entries) number() uint64 {
	number, size := binary.Uvarint(e.rest)
	if size <= 0 {
		*e = entries{malformed: true}
		return 0
	}
	e.rest = e.rest[size:]
	return number
}

func (e *entries) bytes(size uint64) (data []byte) {
	if size > uint64(len(e.rest)) {
		*e = entries{malformed: true}
		return nil
	}
	data, e.rest = e.rest[:size], e.rest[size:]
	return data
}

// key turns the previous key into the next, with which it shares its start.
func (e *entries) key(previous []byte, shared, own uint64) []byte {
	if shared > uint64(len(previous)) {
		*e = entries{malformed: true}
		return nil
	}
	return append(previous[:shared], e.bytes(own)...)
}

// pair reads an entry of a block of data. The key takes the place of the previous one.
func (e *entries) pair(previous []byte) (key, value []byte) {
	shared, own, valueBytes := e.number(), e.number(), e.number()
	return e.key(previous, shared, own), e.bytes(valueBytes)
}

// eachHandle calls visit for the entries of a block of an index. No key in the
// block that an entry points to is greater than its bound.
func eachHandle(block []byte, visit func(bound []byte, at handle) error) error {
	var bound []byte
	var at handle
	e := readEntries(block)
	for e.more() {
		shared, own := e.number(), e.number()
		if bound = e.key(bound, shared, own); shared == 0 {
			at = handle{e.number(), e.number()}
		} else {
			// It follows the previous block, and differs in size by this zigzag number.
			change := e.number()
			at = handle{at.end(), at.size + (change>>1 ^ -(change & 1))}
		}
		if e.malformed {
			break
		}
		if err := visit(bound, at); err != nil {
			return err
		}
	}
	return e.err()
}
