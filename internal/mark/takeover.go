package mark

import (
	"fmt"
	"strings"

	"example.com/kafka-dedup/offsets"
)

// A pipeline's name is its group and its transactional ids, so under a new name
// it would look new, and send the whole input again. Only the output's headers
// show that another name has done the work.
//
// `dedup resolve` takes the other over by committing a copy of its mark.

// takeoverPrefix and the former name are committed in place of a mark that the
// former group has lost. Recovery then goes by the headers.
const takeoverPrefix = "dedup takes over from "

// TakesOver returns the pipeline that the next run takes over, or "".
func (c Commit) TakesOver() string {
	if former, ok := strings.CutPrefix(c.Metadata, takeoverPrefix); ok {
		return former
	}
	if mark, err := Parse(c.Metadata); err == nil && mark.Owner == "" {
		return mark.Former
	}
	return ""
}

// HasNoPosition reports whether the entry says nothing of the partition's position.
func (c Commit) HasNoPosition() bool {
	return c.Metadata == "" || strings.HasPrefix(c.Metadata, takeoverPrefix)
}

func (c Commit) successor() string {
	if mark, err := Parse(c.Metadata); err == nil {
		return mark.Successor
	}
	return ""
}

// lastWriter returns the name under which the partition was last copied, going by
// the output's last header after a mark. Either may be nil.
func (f *Facts) lastWriter(known *Mark, last *offsets.Provenance) (name string, _ error) {
	switch {
	case f.Committed.successor() != "":
		return f.Committed.successor(), nil
	case last != nil:
		return last.Pipeline, nil
	case known != nil:
		return f.Name, nil
	case f.Committed.TakesOver() != "":
		return f.Committed.TakesOver(), nil
	}
	return f.SiblingsWriter()
}

// checkName stops if another pipeline has copied the partition, unless an
// operator has said to take that one over.
func (f *Facts) checkName(writer string) error {
	if writer == f.Name || writer == f.Committed.TakesOver() {
		return nil
	}
	return resolvable(offsets.OtherPipeline, fmt.Sprintf("start again with --name %s", writer),
		fmt.Sprintf("take %s over where it stands, once it has stopped", writer),
		fmt.Sprintf("pipeline %s has copied this input to this output; as %s, records would be sent again or left out", writer, f.Name))
}

// noteTakeover records in the resume point whose work it goes on with.
func (f *Facts) noteTakeover(resume *Mark, writer string) {
	if writer != f.Name && writer != resume.Former {
		resume.Former, resume.FormerPartitions = writer, resume.Partitions
		resume.note(Resolution{Cause: offsets.OtherPipeline, WallMs: f.WallMs})
	}
}

// acceptTakeover returns the entry that ends the stop of checkName. The former
// pipeline must be fenced and mended before that is committed.
func (f *Facts) acceptTakeover(c *Loss) (Commit, error) {
	last, err := f.Last(f.Output)
	if err != nil {
		return Commit{}, err
	}
	if c.Former, err = f.lastWriter(nil, last); err != nil {
		return Commit{}, err
	}
	entry, err := f.CommittedBy(c.Former)
	if err != nil {
		return Commit{}, err
	}
	never := fmt.Sprintf("Pipeline %s must never run again", c.Former)
	if mark, err := Parse(entry.Metadata); err == nil && f.canInherit(mark) {
		mark = f.certain(mark)
		mark.ClearSent()
		mark.Former, mark.FormerPartitions = c.Former, mark.Partitions
		mark.Successor, mark.Owner, mark.Blocked, mark.CommittedMs = "", "", "", f.WallMs
		mark.note(c.Resolution)
		c.GivesUp = fmt.Sprintf("nothing: the pipeline goes on from input offset %d with the ids in the output. %s", mark.Input, never)
		return mark.Commit(), nil
	}
	if own, err := Parse(f.Committed.Metadata); err == nil && own.Successor != "" && (last == nil || last.Pipeline == f.Name) {
		// The successor has left no trace, so the takeover is undone.
		own.Successor = ""
		c.GivesUp = fmt.Sprintf("nothing: the pipeline goes on from its own input offset %d. %s", own.Input, never)
		return own.Commit(), nil
	}
	entry = Commit{Metadata: takeoverPrefix + c.Former}
	c.GivesUp = fmt.Sprintf("the position of %s, which is not recorded, so this partition begins where --start-from says. %s", c.Former, never)
	if last != nil {
		entry.Offset = last.Offset + 1
		c.GivesUp = fmt.Sprintf("what %s had resolved or found compacted, which is not recorded: the pipeline goes on from input offset %d "+
			"with the ids in the output. %s", c.Former, entry.Offset, never)
	}
	return entry, nil
}

// canInherit reports whether another pipeline's mark is of these topics and this rule.
func (f *Facts) canInherit(mark *Mark) bool {
	now := mark.MatchIDs(f.Identity)
	return !mark.Reset && now.InputID == mark.InputID && now.OutputID == mark.OutputID && now.Rule == mark.Rule
}
