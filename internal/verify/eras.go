package verify

import (
	"bytes"
	"math"
	"slices"
	"sort"

	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
)

// rules are those by which a record was judged.
type rules uint8

const (
	// idRules go by the id alone.
	idRules rules = iota
	changelogRules
	// eitherRules is for a dropped record where the rules changed.
	eitherRules
)

// rulesOf reads the note of a record that passed.
func rulesOf(note []byte) rules {
	if _, doubted := doubtOf(note); doubted || bytes.HasPrefix(note, []byte(stage.ChangeNote)) {
		return changelogRules
	}
	return idRules
}

// doubtOf returns the reason why a record passed in doubt, if it did. One that
// this release does not know is pipeline.DoubtReasons.
func doubtOf(note []byte) (reason stage.Doubt, doubted bool) {
	_, text, doubted := bytes.Cut(note, []byte(stage.DoubtNote))
	text, _, _ = bytes.Cut(text, []byte(";"))
	for doubted && reason < stage.DoubtReasons && reason.String() != string(text) {
		reason++
	}
	return reason, doubted
}

// era is a stretch of input in which all that passed did so by the same rules. A
// dropped record leaves no note, so its rules are those of the records around it.
type era struct {
	offsets.Range
	rules rules
}

// notePass extends the eras to a record that passed.
func (l *life) notePass(offset int64, by rules) {
	last := len(l.eras) - 1
	switch {
	case last >= 0 && offset < l.eras[last].End: // It is out of order, and reported as that.
	case last >= 0 && l.eras[last].rules == by:
		l.eras[last].End = offset + 1
	default:
		l.eras = append(l.eras, era{offsets.Range{Start: offset, End: offset + 1}, by})
	}
}

// closeEras extends the first era and the last as far as is sure.
func (l *life) closeEras() {
	if len(l.eras) == 0 {
		l.eras = []era{{rules: idRules}}
	}
	if l.Learned.Empty() && !l.inherited && !l.outputDeleted {
		l.eras[0].Start = 0 // There was nothing to repeat.
	}
	// Only the changelog rules leave Changes in a mark.
	if last := &l.eras[len(l.eras)-1]; (last.rules == changelogRules) == (l.Changes != "") {
		last.End = math.MaxInt64
	}
	// Those rules may have come back between two later passes, and only dropped.
	if first := slices.IndexFunc(l.eras, func(e era) bool { return e.rules == changelogRules }); first >= 0 {
		later := slices.DeleteFunc(l.eras[first:], func(e era) bool { return e.rules == idRules })
		l.eras = l.eras[:first+len(later)]
	}
}

// rulesAt returns the rules for a record that did not pass.
func (l *life) rulesAt(offset int64) rules {
	i := sort.Search(len(l.eras), func(i int) bool { return l.eras[i].End > offset })
	if i < len(l.eras) && l.eras[i].Start <= offset {
		return l.eras[i].rules
	}
	return eitherRules
}

// withoutChangelogRules returns the parts of a range that no era of those rules covers.
func (l *life) withoutChangelogRules(within offsets.Range) (parts []offsets.Range) {
	for _, e := range l.eras {
		if e.rules == changelogRules {
			parts = append(parts, offsets.Range{Start: within.Start, End: min(e.Start, within.End)})
			within.Start = max(within.Start, e.End)
		}
	}
	return append(parts, within)
}
