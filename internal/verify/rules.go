package verify

import (
	"bytes"
	"math"
	"slices"
	"sort"

	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/offsets"
)

// rules says which rules a record was judged by.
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

// doubtOf returns the reason why a record passed in doubt, if it did. A reason that
// this release does not know is returned as stage.DoubtReasons.
func doubtOf(note []byte) (reason stage.Doubt, doubted bool) {
	_, text, doubted := bytes.Cut(note, []byte(stage.DoubtNote))
	text, _, _ = bytes.Cut(text, []byte(";"))
	for doubted && reason < stage.DoubtReasons && reason.String() != string(text) {
		reason++
	}
	return reason, doubted
}

// ruleRange is a range of input in which every record passed by the same rules. A dropped
// record leaves no note, so it is taken to have the rules of the records around it.
type ruleRange struct {
	offsets.Range
	rules rules
}

// notePass extends the ranges to a record that passed.
func (g *generation) notePass(offset int64, by rules) {
	last := len(g.ruleRanges) - 1
	switch {
	case last >= 0 && offset < g.ruleRanges[last].End: // It is out of order, and reported as that.
	case last >= 0 && g.ruleRanges[last].rules == by:
		g.ruleRanges[last].End = offset + 1
	default:
		g.ruleRanges = append(g.ruleRanges, ruleRange{offsets.Range{Start: offset, End: offset + 1}, by})
	}
}

// extendRuleRanges extends the first range backwards and the last forwards, where that is certain.
func (g *generation) extendRuleRanges() {
	if len(g.ruleRanges) == 0 {
		g.ruleRanges = []ruleRange{{rules: idRules}}
	}
	if g.Learned.Empty() && !g.inherited && !g.outputDeleted && !g.hasHoles() {
		g.ruleRanges[0].Start = 0 // There was nothing to repeat.
	}
	// Only the changelog rules leave Changes in a mark.
	if last := &g.ruleRanges[len(g.ruleRanges)-1]; (last.rules == changelogRules) == (g.Changes != "") {
		last.End = math.MaxInt64
	}
	// Once the changelog rules have been used, a later range of the id rules proves nothing:
	// the changelog rules may have come back between two of its passes, and only dropped.
	if first := slices.IndexFunc(g.ruleRanges, func(e ruleRange) bool { return e.rules == changelogRules }); first >= 0 {
		later := slices.DeleteFunc(g.ruleRanges[first:], func(e ruleRange) bool { return e.rules == idRules })
		g.ruleRanges = g.ruleRanges[:first+len(later)]
	}
}

// rulesAt returns the rules for a record that did not pass.
func (g *generation) rulesAt(offset int64) rules {
	i := sort.Search(len(g.ruleRanges), func(i int) bool { return g.ruleRanges[i].End > offset })
	if i < len(g.ruleRanges) && g.ruleRanges[i].Start <= offset {
		return g.ruleRanges[i].rules
	}
	return eitherRules
}

// withoutChangelogRules returns the parts of a range that are not known to be under those rules.
func (g *generation) withoutChangelogRules(within offsets.Range) (parts []offsets.Range) {
	for _, e := range g.ruleRanges {
		if e.rules == changelogRules {
			parts = append(parts, offsets.Range{Start: within.Start, End: min(e.Start, within.End)})
			within.Start = max(within.Start, e.End)
		}
	}
	return append(parts, within)
}
