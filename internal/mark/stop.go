package mark

import (
	"cmp"
	"errors"
	"fmt"

	"example.com/kafka-dedup/offsets"
)

// StopIn returns the stop that an error holds, or nil.
func StopIn(err error) *offsets.Stop {
	stop, _ := errors.AsType[*offsets.Stop](err)
	return stop
}

// ResetWayOut is the last way out of a stop.
const ResetWayOut = "`dedup reset` to start the pipeline afresh, which forgets every id and may send the input again"

// Resolvable returns a stop that `dedup resolve` ends by doing what accept
// says. A non-empty undo is a way out that gives nothing up.
func Resolvable(cause offsets.Cause, undo, accept, detail string) *offsets.Stop {
	wayOut := "run `dedup resolve` to " + accept + ", or " + ResetWayOut
	if undo != "" {
		wayOut = undo + "; or " + wayOut
	}
	return &offsets.Stop{Cause: cause, Detail: detail, WayOut: wayOut}
}

// Unreadable returns the stop for stored data that this release cannot read.
func Unreadable(where string, err error) *offsets.Stop {
	return &offsets.Stop{
		Cause:  offsets.UnknownFormat,
		Detail: fmt.Sprintf("%s: %v", where, err),
		WayOut: "run the release of dedup that wrote it, or a later one; or run " + ResetWayOut,
	}
}

// TooLarge returns the stop for a commit whose metadata the brokers refuse.
// Every retry would bring the same mark.
func (c Commit) TooLarge() *offsets.Stop {
	return &offsets.Stop{
		Cause:  offsets.MarkTooLarge,
		Detail: fmt.Sprintf("the brokers refuse the %d characters of metadata of the commit at input offset %d", len(c.Metadata), c.Offset),
		WayOut: "raise offset.metadata.max.bytes on the brokers, to 16384 say, and start again",
	}
}

// Check stops a partition whose topics or id rule are not those of its mark.
func (m *Mark) Check(now Identity) error { return m.CheckRule(now, "") }

// CheckRule is Check for a caller that has the present rule in words.
func (m *Mark) CheckRule(now Identity, ruleName string) error {
	now = m.MatchIDs(now)
	at := fmt.Sprintf("the pipeline stood at input offset %d and output offset %d", m.Input, m.Output)
	switch {
	case now.InputID != m.InputID: //rule:new-input-stops
		return Resolvable(offsets.InputRecreated, "if you have named another input, or turned repartitioning on or off, undo that", "read the new input from its start",
			fmt.Sprintf("the input is not the topic it was (id %s, now %s); %s", m.InputID, now.InputID, at))
	case now.OutputID != m.OutputID: //rule:new-output-stops
		return Resolvable(offsets.OutputRecreated, "if you have named another output, undo that", "go on into the new output",
			fmt.Sprintf("the output is not the topic it was (id %s, now %s); %s", m.OutputID, now.OutputID, at))
	case now.Rule != m.Rule: //rule:new-rule-stops
		return Resolvable(offsets.RuleChanged, "start again with the earlier id rule", "go on with the new rule",
			fmt.Sprintf("the id rule was %s and is now %s, so remembered ids no longer match; %s",
				cmp.Or(m.RuleName, "one whose name was not recorded (hash "+m.Rule+")"), cmp.Or(ruleName, "another"), at))
	case now.Partitions != m.Partitions: //rule:growth-stops
		return m.grown(now, at)
	}
	return nil
}

// CheckSibling stops a partition that was added to the input after m, the mark
// of another one: it would pass ids that the others have seen.
func (m *Mark) CheckSibling(now Identity, partition int32) error {
	if m.InputID != m.MatchIDs(now).InputID || partition < m.Partitions || m.Partitions == now.Partitions { //rule:added-partition-stops
		return nil
	}
	return m.grown(now, "this partition is new, at input offset 0")
}

func (m *Mark) grown(now Identity, at string) *offsets.Stop {
	return Resolvable(offsets.PartitionsChanged, "", "go on with the new partitions (one run adds them to the output too, and moves the ids where it can)",
		fmt.Sprintf("the input had %d partitions and now has %d, so keys have moved; %s", m.Partitions, now.Partitions, at))
}
