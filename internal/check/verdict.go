package check

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
)

// Verdict is what the pipeline would make of one record of a file.
type Verdict struct {
	Place
	ID []string `json:"id,omitempty"`
	// Kind is passes, duplicate, no-id, bad, late, in-doubt, kept or superseded.
	Kind string `json:"verdict"`
	// Fate is output, dropped, dead-letter or stop.
	Fate string `json:"fate"`
	// Of is a duplicate's original, or the record that supersedes this one.
	Of  *Place `json:"of,omitempty"`
	Why string `json:"why,omitempty"`
}

// The kinds of verdict.
const (
	passes, duplicate, noID, bad, late, inDoubt = "passes", "duplicate", "no-id", "bad", "late", "in-doubt"
	kept, superseded                            = "kept", "superseded"
)

// The fates of a record.
const toOutput, dropped, toDeadLetters, stopping = "output", "dropped", "dead-letter", "stop"

func (o *outcome) fate() string {
	switch {
	case o.stops:
		return stopping
	case o.sent:
		return toOutput
	case o.DeadLetters > 0:
		return toDeadLetters
	}
	return dropped
}

// verdict takes a record that is held for superseded, until it is released.
func (s *sampler) verdict(at spot, j *judged) Verdict {
	v := Verdict{Place: s.place(at), Kind: passes, Fate: j.fate()}
	if j.noID == nil {
		v.ID = s.shownID()
	}
	switch doubt := slices.Index(j.Doubts[:], 1); {
	case j.Bad > 0 && j.noID != nil:
		v.Kind, v.Why = noID, cmp.Or(s.explainer.Found(field.Failing(s.Spec.IDs, j.record), j.record), j.noID.Error())
	case j.Bad > 0 && j.failed != nil:
		v.Kind, v.Why = bad, strings.TrimSuffix(j.fault.Error()+"; "+s.explainer.Found(j.failed.field, j.record), "; ")
	case j.Bad > 0:
		v.Kind, v.Why = bad, fmt.Sprint(j.Reason)
	case s.Spec.Holds():
		if v.Kind = superseded; j.Duplicates > 0 {
			s.Verdicts[j.before.passed.offset].Of = new(v.Place)
		}
	case doubt >= 0:
		v.Kind, v.Why = inDoubt, stage.Doubt(doubt).String()
	case j.Late > 0:
		v.Kind = late
	case j.Duplicates > 0:
		if v.Kind = duplicate; j.before.hasPassed {
			v.Of = new(s.place(j.before.passed))
		}
	}
	return v
}

// String leaves out the fate where it goes without saying.
func (v Verdict) String() string {
	text := strings.ReplaceAll(v.Kind, "-", " ")
	switch {
	case v.Kind == bad:
		text = "bad record"
	case v.Of != nil && v.Kind == superseded:
		text += " by " + v.Of.String()
	case v.Of != nil:
		text += " of " + v.Of.String()
	}
	switch {
	case v.Kind == passes || v.Kind == kept || v.Fate == dropped && v.Kind != late:
	case v.Fate == toOutput:
		text += ", forwarded"
	case v.Fate == stopping:
		text += ", stops the partition"
	default:
		text += ", " + strings.Replace(v.Fate, toDeadLetters, "dead-lettered", 1)
	}
	if v.Why != "" {
		text += ": " + printable(v.Why)
	}
	return text
}

// printVerdicts lets a long id push its own verdict aside, and not those of all records.
func printVerdicts(out io.Writer, verdicts []Verdict) {
	const widestID = 42
	placeWidth, idWidth := len(verdicts[len(verdicts)-1].Place.String()), 1
	for _, v := range verdicts {
		idWidth = max(idWidth, min(utf8.RuneCountInString(quote(v.ID)), widestID))
	}
	for _, v := range verdicts {
		fmt.Fprintf(out, "%-*v  %-*s  %v\n", placeWidth, v.Place, idWidth, cmp.Or(quote(v.ID), "-"), v)
	}
	fmt.Fprintln(out)
}
