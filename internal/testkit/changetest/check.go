package changetest

import (
	"fmt"
	"maps"
)

// table is what a sink holds.
type table map[string]string

func (t table) apply(record Sent) {
	switch {
	case record.Op == 't':
		clear(t)
	case record.Row == "":
		delete(t, string(record.Key))
	default:
		t[string(record.Key)] = record.Row
	}
}

// Check compares a sink on the output with one on the input wherever a replay has
// ended, and requires every change to pass when it is first sent. passed says
// whether a record of the input, by its index, is in the output.
func Check(input []Sent, passed func(int) bool) error {
	onInput, onOutput := table{}, table{}
	// erased has the keys whose last record in the output is a tombstone, and holed
	// those that compaction has touched since that record.
	erased, holed := map[string]bool{}, map[string]bool{}
	for i, record := range input {
		key := string(record.Key)
		if record.Removed {
			holed[key] = true
			continue
		}
		onInput.apply(record)
		switch {
		case passed(i):
			onOutput.apply(record)
			erased[key], holed[key] = record.Op == 0, false
		case record.Op == 0 && erased[key]:
			// A replayed tombstone that followed a new delete has stood in for its own.
		case holed[key] && onOutput[key] == record.Row:
			// Of x, y, x at one position, compaction has left x, x.
		case record.First:
			return fmt.Errorf("LOST: record %d is a new change", i)
		}
		if record.Ended && !maps.Equal(onInput, onOutput) {
			return fmt.Errorf("WRONG SINK: after record %d it holds %v, but on the input %v", i, onOutput, onInput)
		}
	}
	return nil
}

// CheckNoRepeat requires that no change has passed twice.
func CheckNoRepeat(input []Sent, passed func(int) bool) error {
	for i, record := range input {
		if !record.First && passed(i) {
			return fmt.Errorf("REPEATED: record %d is part of an ordinary replay", i)
		}
	}
	return nil
}

// String shows a record in a few letters; a replayed one has a plus.
func (s Sent) String() string {
	text := fmt.Sprintf("%s=%s", s.Key, s.Value)
	if s.Removed {
		text = "(removed) " + text
	}
	if !s.First {
		text = "+" + text
	}
	return text
}
