package verify

import (
	"bytes"
	"strconv"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// This file finds the input record that a copy is of. The topic of that place is 0 if it
// is none of the inputs: a pipeline that merges may have had others.

// sourceOfOutput goes by an output record's header.
func (a *audit) sourceOfOutput(header *offsets.Provenance) (from place, ok bool) {
	if !a.isRouted() {
		return place{header.Offset, header.Partition, inputTopic}, true
	}
	from, ok = routedSource(header.Note)
	if name, _ := mark.InputInNote(header.Note); len(name) > 0 {
		from.topic = a.inputNamed(name)
	} else if input := a.inputBeforeMerge(from, header.Note); a.merges() {
		from.topic = input
	}
	return from, ok
}

// inputBeforeMerge tells by its epoch which input a record is from that was routed while there
// was only one. Without topic ids the epoch has changed since, so it may be from any.
func (a *audit) inputBeforeMerge(from place, note []byte) topicIndex {
	for _, input := range a.inputs {
		if s := a.sources[shard{from.partition, input}]; s != nil && s.via != nil && bytes.Contains(note, s.via) {
			return input
		}
	}
	for _, input := range a.inputs {
		if s := a.sources[shard{from.partition, input}]; s != nil {
			s.unnamedBelow = max(s.unnamedBelow, from.offset+1)
		}
	}
	return 0
}

// sourceOfSide also takes the value of a side record's source header, "TOPIC/PARTITION/OFFSET".
func (a *audit) sourceOfSide(header *offsets.Provenance, text []byte) (from place, ok bool) {
	if !a.isRouted() {
		return a.sourceOfOutput(header)
	}
	from, ok = routedSource(text)
	name, _, _ := bytes.Cut(text, []byte("/"))
	from.topic = a.inputNamed(name)
	return from, ok
}

func (a *audit) inputNamed(name []byte) topicIndex {
	for _, input := range a.inputs {
		if a.topics[input] == string(name) {
			return input
		}
	}
	return 0
}

// inputsIn returns the input that a note names, or all if it names none.
func (a *audit) inputsIn(note []byte) []topicIndex {
	if name, _ := mark.InputInNote(note); len(name) > 0 {
		return []topicIndex{a.inputNamed(name)}
	}
	return a.inputs
}

// routedSource reads the "PARTITION/OFFSET" at the end of a text, as a place in the first input.
func routedSource(text []byte) (_ place, ok bool) {
	slash := bytes.LastIndexByte(text, '/')
	if slash < 0 {
		return place{}, false
	}
	partition, badPartition := strconv.ParseUint(string(text[bytes.LastIndexAny(text[:slash], "/=")+1:slash]), 10, 31)
	offset, badOffset := strconv.ParseUint(string(text[slash+1:]), 10, 63)
	return place{int64(offset), int32(partition), inputTopic}, badPartition == nil && badOffset == nil
}
