package main

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
)

// workload describes an input topic.
type workload struct {
	Records    int64 `json:"records"`
	Partitions int32 `json:"partitions"`
	// Active is how many of the partitions, from 0, get records.
	Active       int32 `json:"active_partitions"`
	ValueBytes   int   `json:"value_bytes"`
	RepeatsInTen int64 `json:"repeats_in_ten"`
	// RecentOnly makes every repeat one of a recent id. Otherwise half of them
	// are drawn evenly from all of the partition's earlier ids.
	RecentOnly bool `json:"recent_only"`
	// Devices, unless 0, makes each id the next update of one of that many devices.
	Devices int64 `json:"devices,omitempty"`
	// Encoding is the kind of one of encodings, or empty for JSON.
	Encoding string `json:"encoding,omitempty"`
	// Packing is zero unless the values compress unusually well.
	Packing packing `json:"packing,omitzero"`
	// Holding is zero unless the input is for assemble or sort.
	Holding holding `json:"holding,omitzero"`
	// Private gives each trial a topic of its own, so that what its steps add is
	// not part of the next contender's backlog.
	Private bool `json:"-"`
}

// recentIDs is how far back in its partition a recent id lies.
const recentIDs = 1000

// sequence computes any record of a workload from its partition and offset,
// so that neither loading nor checking has to remember one.
type sequence struct {
	workload
	// startMs is the timestamp at offset 0. Each offset adds a millisecond.
	startMs int64
	// The offsets from oldFrom up to oldTo only repeat ids of any age.
	oldFrom, oldTo int64
}

// idsBefore counts a partition's distinct ids below an offset. The repeats
// come last in each ten.
func (s *sequence) idsBefore(offset int64) int64 {
	place := offset - (min(max(offset, s.oldFrom), s.oldTo) - s.oldFrom)
	newInTen := 10 - s.RepeatsInTen
	return place/10*newInTen + min(place%10, newInTen)
}

// id returns the number of the record's id within its partition, and whether
// this is its first record.
func (s *sequence) id(partition int32, offset int64) (number int64, first bool) {
	earlier := s.idsBefore(offset)
	if s.idsBefore(offset+1) > earlier {
		return earlier, true
	}
	old := offset >= s.oldFrom && offset < s.oldTo
	chance, reach := random(partition, offset, 0), earlier
	if !old && (s.RecentOnly || chance&1 == 0) {
		reach = min(earlier, recentIDs)
	}
	return earlier - 1 - int64((chance>>1)%uint64(reach)), false
}

// devicesEach is the number of devices in one partition. They are updated in turn.
func (w *workload) devicesEach() int64 { return w.Devices / int64(w.Active) }

func (s *sequence) timestampMs(offset int64) int64 { return s.startMs + offset }

// appendKey appends a version 4 UUID whose last three digits are the partition,
// which lets the Kafka Streams job write to the partition that it read from.
func (s *sequence) appendKey(dst []byte, partition int32, offset int64) []byte {
	number, _ := s.id(partition, offset)
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], random(partition, number, 1))
	binary.BigEndian.PutUint64(id[8:], random(partition, number, 2))
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	id[14], id[15] = id[14]&0xf0|byte(partition>>8), byte(partition)
	for _, group := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		dst = append(hex.AppendEncode(dst, group), '-')
	}
	return hex.AppendEncode(dst, id[10:])
}

// valuePrefix is followed by the record's offset, so a repeat differs from
// the first record of its id.
const valuePrefix = `{"seq":`

func (s *sequence) appendValue(dst, key []byte, partition int32, offset int64) []byte {
	if s.Encoding != "" {
		return s.appendEncoded(dst, key, partition, offset)
	}
	if s.Packing.Codec != "" && offset >= s.Packing.From {
		return s.appendPacked(dst, offset)
	}
	const end = `"}`
	full, chance := len(dst)+s.ValueBytes-len(end), random(partition, offset, 3)
	dst = strconv.AppendInt(append(dst, valuePrefix...), offset, 10)
	dst = strconv.AppendUint(append(dst, `,"type":"order.created","customer":`...), chance%1_000_000, 10)
	dst = append(append(dst, `,"id":"`...), key...)
	if s.Devices > 0 {
		number, _ := s.id(partition, offset)
		dst = strconv.AppendUint(append(dst, `","device":"`...), random(partition, number%s.devicesEach(), 4), 16)
		dst = strconv.AppendInt(append(dst, `","version":"`...), number/s.devicesEach(), 10)
	}
	dst = strconv.AppendUint(append(dst, `","cents":`...), chance>>20%100_000, 10)
	dst = append(dst, `,"currency":"EUR","note":"`...)
	for len(dst) < full {
		chance = mix(chance)
		from := int(chance % uint64(len(prose)-phraseBytes))
		dst = append(dst, prose[from:from+min(phraseBytes, full-len(dst))]...)
	}
	return append(dst, end...)
}

// A note is made of phrases from prose, which compresses about as text does.
const phraseBytes = 128

var prose = func() (text []byte) {
	for n := uint64(0); len(text) < 1<<18; n++ {
		word := mix(mix(n) % (1 + mix(^n)%2000))
		for letters := 2 + word%7; letters > 0; letters-- {
			word /= 26
			text = append(text, 'a'+byte(word%26))
		}
		text = append(text, ' ')
	}
	return text
}()

// random gives a different number for each set of arguments, on up to 4,096 partitions.
func random(partition int32, number int64, purpose uint64) uint64 {
	return mix(purpose<<56 | uint64(partition)<<44 | uint64(number))
}

// mix is the bijection of the SplitMix64 generator.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
