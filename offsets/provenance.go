// Package offsets reads what a pipeline says of its progress: the provenance
// header of each record that it writes, and the Stop with which a partition
// ends. It does no I/O and builds without cgo.
package offsets

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
)

// HeaderName names the provenance header, the last one of each output record.
const HeaderName = "dedup"

// NoClock is the partition clock until a record with a usable timestamp has
// been emitted.
const NoClock int64 = -1

const provenanceVersion = 1

var separator = []byte(";")

// Provenance says where an output record came from. As a header it reads
// "1;pipeline;hash;origin;partition;offset;clock", then ";note" if it has one.
type Provenance struct {
	Pipeline string
	// Hash is a hash of the input's topic id and the id rule.
	Hash string
	// Origin is the output offset at which the pipeline began, or began again after
	// the last `dedup reset`.
	Origin int64
	// Partition and Offset locate the record in the input, or in the intermediate topic
	// if the pipeline is repartitioned. For a record that a stage held back, Offset is
	// the last offset that had been read when the record was released.
	Partition int32
	Offset    int64
	// Clock is the partition clock after the record, in milliseconds since
	// 1970, or NoClock.
	Clock int64
	// Note is what the stage adds, in ASCII. After Parse it aliases the header.
	Note []byte
}

// Parse reads a header's value into p. After an error, p is not valid.
// It does not allocate while the pipeline and the hash stay the same.
func (p *Provenance) Parse(value []byte) error {
	if len(value) == 0 {
		return errors.New("there is no provenance header, so dedup did not write the record")
	}
	version, rest, _ := bytes.Cut(value, separator)
	if len(version) != 1 || version[0] != '0'+provenanceVersion {
		return fmt.Errorf("provenance header %q has a format that this release does not know", value)
	}
	for _, name := range [...]*string{&p.Pipeline, &p.Hash} {
		var text []byte
		if text, rest, _ = bytes.Cut(rest, separator); string(text) != *name {
			*name = string(text)
		}
	}
	var numbers [4]int64
	for i := range numbers {
		var text []byte
		text, rest, _ = bytes.Cut(rest, separator)
		number, err := strconv.ParseInt(string(text), 10, 64)
		if err != nil {
			return fmt.Errorf("provenance header %q is malformed", value)
		}
		numbers[i] = number
	}
	p.Origin, p.Partition, p.Offset, p.Clock = numbers[0], int32(numbers[1]), numbers[2], numbers[3]
	p.Note = rest
	if p.Origin < 0 || numbers[1] < 0 || numbers[1] > math.MaxInt32 || p.Offset < 0 || p.Clock < NoClock {
		return fmt.Errorf("provenance header %q is malformed", value)
	}
	return nil
}

// DuplicateOf reports whether the record is a duplicate, and returns the Offset of the
// record that passed. Duplicates appear in the duplicates topic, and in the output in observe mode.
func (p *Provenance) DuplicateOf() (offset int64, duplicate bool) {
	note, _, _ := bytes.Cut(p.Note, separator)
	text, duplicate := bytes.CutPrefix(note, []byte("duplicate-of="))
	if !duplicate {
		return 0, false
	}
	offset, err := strconv.ParseInt(string(text), 10, 64)
	return offset, err == nil
}
