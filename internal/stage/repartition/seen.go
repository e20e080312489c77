package repartition

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// seen is how far a receiver has got in each source partition.
type seen struct {
	// upTo is the position that the sources reflect. emitted is the input offset
	// after the last record that went to the output.
	upTo    offsets.Position
	emitted int64
	sources []source
}

type source struct {
	epoch uint32
	next  int64
}

// advance reports whether a record is new, and notes it.
func (s *seen) advance(from origin) bool {
	for int(from.partition) >= len(s.sources) {
		s.sources = append(s.sources, source{})
	}
	known := &s.sources[from.partition]
	if known.epoch == from.epoch && from.offset < known.next { //rule:skip-repeats
		return false
	}
	*known = source{from.epoch, from.offset + 1}
	return true
}

func (s seen) clone() seen {
	s.sources = slices.Clone(s.sources)
	return s
}

// String is the form that Mark.Seen holds: base64 of varints. They are the
// three positions, then for each source its next offset and its epoch's
// difference (XOR) from the one before, which is mostly 0.
func (s *seen) String() string {
	var data []byte
	for _, number := range [...]int64{s.upTo.Input, s.upTo.Output, s.emitted} {
		data = binary.AppendUvarint(data, uint64(number))
	}
	var previous uint32
	for _, source := range s.sources {
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(source.next)), uint64(source.epoch^previous))
		previous = source.epoch
	}
	return base64.RawStdEncoding.EncodeToString(data)
}

var errMalformedSeen = errors.New("the offsets seen from the first stage are malformed")

func parseSeen(text string) (s seen, err error) {
	if text == "" {
		return s, nil
	}
	data, err := base64.RawStdEncoding.DecodeString(text)
	var numbers []int64
	for err == nil && len(data) > 0 {
		number, size := binary.Uvarint(data)
		if size <= 0 || int64(number) < 0 {
			return s, errMalformedSeen
		}
		numbers, data = append(numbers, int64(number)), data[size:]
	}
	if err != nil || len(numbers) < 3 || len(numbers)%2 == 0 {
		return s, errMalformedSeen
	}
	s.upTo, s.emitted = offsets.Position{Input: numbers[0], Output: numbers[1]}, numbers[2]
	var epoch uint32
	for pair := range slices.Chunk(numbers[3:], 2) {
		epoch ^= uint32(pair[1])
		s.sources = append(s.sources, source{epoch, pair[0]})
	}
	return s, nil
}

// restoreSeen brings what a mark has seen up to its position, which recovery may
// have moved past the last commit.
func restoreSeen(spec *stage.Spec, m *mark.Mark, topics stage.Topics) (string, error) {
	s, err := parseSeen(m.Seen)
	if err != nil {
		return "", mark.Unreadable("the last commit", err)
	}
	if m.Seen == "" || s.upTo.Input > m.Input {
		s = seen{upTo: m.Origin}
	}
	// What is trimmed can only be sent again if it is still in the real input,
	// and the output keeps its records longer than that.
	if s.upTo.Input < topics.InputStart {
		err = topics.Scan(spec.Output, offsets.Range{Start: s.upTo.Output, End: m.Output}, func(record *stream.Record) {
			header := offsets.Provenance{Pipeline: spec.Name}
			if from, ok := originOf(mark.HeaderOf(record)); ok && mark.ReadHeader(&header, record) == nil {
				s.advance(from)
			}
		})
	}
	if err == nil {
		stamp := stamp{router: Name(spec.Name)}
		err = topics.Scan(spec.Input, offsets.Range{Start: s.upTo.Input, End: m.Input}, func(record *stream.Record) {
			if from, _, err := stamp.read(record); err == nil {
				s.advance(from)
			}
		})
	}
	s.upTo = m.Position
	return s.String(), err
}
