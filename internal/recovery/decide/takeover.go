package decide

import (
	"fmt"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// A pipeline's name is its group and its transactional ids, so under a new name
// it would look new, and send the whole input again. Only the output's headers
// show that another name has done the work.
//
// `dedup resolve` takes the other over by committing a copy of its mark.

// lastWriter returns the name under which the partition was last copied, going by
// the output's last header after a mark. Either may be nil.
func (f *Facts) lastWriter(known *mark.Mark, last *offsets.Provenance) (name string, _ error) {
	switch committed := f.Committed.Mark(); {
	case committed != nil && committed.Successor != "":
		return committed.Successor, nil
	case last != nil:
		return last.Pipeline, nil
	case known != nil:
		return f.Spec.Name, nil
	case f.Committed.TakesOver() != "":
		return f.Committed.TakesOver(), nil
	}
	answer, err := f.ask(Question{Kind: SiblingsWriter})
	return answer.Name, err
}

// checkName stops if another pipeline has copied the partition, unless an
// operator has said to take that one over.
func (f *Facts) checkName(writer string) error {
	if writer == f.Spec.Name || writer == f.Committed.TakesOver() { //rule:other-name-stops
		return nil
	}
	return mark.Resolvable(offsets.OtherPipeline, fmt.Sprintf("start again with the name %s", writer),
		fmt.Sprintf("continue from the position of %s, once that has stopped", writer),
		fmt.Sprintf("pipeline %s has copied this input to this output; under the new name %s, records would be sent again or left out", writer, f.Spec.Name))
}

// noteTakeover records in the resume point whose work it goes on with.
func (f *Facts) noteTakeover(resume *mark.Mark, writer string) {
	if writer != f.Spec.Name && writer != resume.Former {
		resume.Former, resume.FormerPartitions = writer, resume.Partitions
		resume.NoteResolution(mark.Resolution{Cause: offsets.OtherPipeline, WallMs: f.WallMs})
	}
}

// acceptTakeover returns the commit that ends the stop of checkName. The former
// pipeline must be fenced, and its last transaction repaired, before that is committed.
func (f *Facts) acceptTakeover(loss *Loss) (mark.Commit, error) {
	last, err := f.last(f.Output)
	if err != nil {
		return mark.Commit{}, err
	}
	if loss.Former, err = f.lastWriter(nil, last); err != nil {
		return mark.Commit{}, err
	}
	former, err := f.ask(Question{Kind: FormerCommit, Name: loss.Former})
	if err != nil {
		return mark.Commit{}, err
	}
	never, nothing := fmt.Sprintf("Pipeline %s must never run again", loss.Former), "nothing"
	if own := f.Committed.Mark(); own != nil && own.Unstarted {
		nothing = fmt.Sprintf("only the ids that were preloaded under the name %s", f.Spec.Name)
	}
	if m := former.Commit.Mark(); m != nil && f.canInherit(m) {
		m = f.withoutUnsureMarker(m)
		m.ClearSent()
		m.Former, m.FormerPartitions = loss.Former, m.Partitions
		m.Successor, m.Owner, m.Blocked, m.CommittedMs = "", "", "", f.WallMs
		m.NoteResolution(loss.Resolution)
		loss.GivesUp = fmt.Sprintf("%s: the pipeline goes on from input offset %d with the ids in the output. %s", nothing, m.Input, never)
		return m.Commit(), nil
	}
	if own := f.Committed.Mark(); own != nil && own.Successor != "" && (last == nil || last.Pipeline == f.Spec.Name) {
		// The successor has left no trace, so the takeover is undone.
		own.Successor = ""
		loss.GivesUp = fmt.Sprintf("nothing: the pipeline goes on from its own input offset %d. %s", own.Input, never)
		return own.Commit(), nil
	}
	entry := mark.Commit{Metadata: mark.TakeoverPrefix + loss.Former}
	loss.GivesUp = fmt.Sprintf("the position of %s, which is not recorded, so this partition begins where a new pipeline would. %s", loss.Former, never)
	if last != nil {
		entry.Offset = last.Offset + 1
		loss.GivesUp = fmt.Sprintf("what %s had resolved or found compacted, which is not recorded: the pipeline goes on from input offset %d "+
			"with the ids in the output. %s", loss.Former, entry.Offset, never)
	}
	return entry, nil
}

// canInherit reports whether another pipeline's mark is of these topics and this rule.
func (f *Facts) canInherit(m *mark.Mark) bool {
	now := m.MatchIDs(f.Identity)
	return !m.Reset && now.InputID == m.InputID && now.OutputID == m.OutputID && now.Rule == m.Rule
}
