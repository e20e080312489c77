package repartition

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"example.com/kafka-dedup/offsets"
)

// This file is the two forms in which Mark.Seen holds a seen. docs/formats.md describes them.

// mergedPrefix begins the form that names inputs. It is not base64, so a release that
// knows only the other form stops.
const mergedPrefix = "2:"

var errMalformedSeen = errors.New("the offsets seen from the first stage are malformed, or of a later release")

func (s *seen) String() string {
	var data []byte
	for _, number := range [...]int64{s.upTo.Input, s.upTo.Output, s.emitted} {
		data = binary.AppendUvarint(data, uint64(number))
	}
	prefix, appendFeed := "", appendOnlyFeed
	if slices.ContainsFunc(s.feeds, func(f feed) bool { return f.key != unnamed }) {
		prefix, appendFeed = mergedPrefix, appendMergedFeed
	}
	for _, f := range s.feeds {
		data = appendFeed(data, f)
	}
	return prefix + base64.RawStdEncoding.EncodeToString(data)
}

// appendOnlyFeed gives each source its next offset, and its epoch's difference (XOR) from
// the one before, which is mostly 0.
func appendOnlyFeed(data []byte, f feed) []byte {
	var previous uint32
	for _, source := range f.sources {
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(source.next)), uint64(source.epoch^previous))
		previous = source.epoch
	}
	return data
}

// appendMergedFeed gives a source its epoch only if that differs from the one before, which
// the lowest bit of its offset's varint says.
func appendMergedFeed(data []byte, f feed) []byte {
	data = binary.AppendUvarint(binary.BigEndian.AppendUint32(data, uint32(f.key)), uint64(len(f.sources)))
	var previous uint32
	for _, source := range f.sources {
		if source.next == 0 || source.epoch == previous {
			data = binary.AppendUvarint(data, uint64(source.next)<<1)
			continue
		}
		data = binary.BigEndian.AppendUint32(binary.AppendUvarint(data, uint64(source.next)<<1|1), source.epoch)
		previous = source.epoch
	}
	return data
}

func parseSeen(text string) (s seen, _ error) {
	if text == "" {
		return s, nil
	}
	text, merged := strings.CutPrefix(text, mergedPrefix)
	data, err := base64.RawStdEncoding.DecodeString(text)
	r := seenReader{data: data, failed: err != nil}
	s.upTo, s.emitted = offsets.Position{Input: r.offset(), Output: r.offset()}, r.offset()
	for r.hasMore() {
		read := r.onlyFeed
		if merged {
			read = r.mergedFeed
		}
		f := read()
		r.failed = r.failed || s.index(f.key) >= 0
		s.feeds = append(s.feeds, f)
	}
	if r.failed {
		return seen{}, errMalformedSeen
	}
	return s, nil
}

// seenReader gives zeros once it has failed.
type seenReader struct {
	data   []byte
	failed bool
}

func (r *seenReader) hasMore() bool { return !r.failed && len(r.data) > 0 }

func (r *seenReader) onlyFeed() (f feed) {
	for epoch := uint32(0); r.hasMore(); {
		next := r.offset()
		epoch ^= uint32(r.offset())
		f.sources = append(f.sources, source{epoch, next})
	}
	return f
}

func (r *seenReader) mergedFeed() feed {
	f, count := feed{key: inputKey(r.word())}, r.varint()
	r.failed = r.failed || count == 0 || count > MaxSources
	for epoch := uint32(0); count > 0 && !r.failed; count-- {
		number := r.varint()
		if number&1 != 0 {
			epoch = r.word()
		}
		var known source
		if next := int64(number >> 1); next > 0 {
			known = source{epoch, next}
		}
		f.sources = append(f.sources, known)
	}
	return f
}

func (r *seenReader) varint() uint64 {
	number, size := binary.Uvarint(r.data)
	if r.failed = r.failed || size <= 0; r.failed {
		return 0
	}
	r.data = r.data[size:]
	return number
}

func (r *seenReader) offset() int64 {
	number := int64(r.varint())
	r.failed = r.failed || number < 0
	return number
}

func (r *seenReader) word() uint32 {
	if r.failed = r.failed || len(r.data) < 4; r.failed {
		return 0
	}
	number := binary.BigEndian.Uint32(r.data)
	r.data = r.data[4:]
	return number
}
