package resume

import (
	"fmt"
	"strings"

	"example.com/kafka-dedup/offsets"
)

// A pipeline's name is its group and its transactional ids, so under a new name
// it would look new, and send the whole input again. Only the output's headers
// show that another name has done the work.

// takeoverPrefix and the former name are the metadata that `dedup resolve`
// commits. That is no mark, so recovery goes by the headers, as it does when the
// group's offsets are lost.
const takeoverPrefix = "dedup takes over from "

// TakesOver returns the pipeline that the next run takes over, or "".
func (c Committed) TakesOver() string {
	if former, ok := strings.CutPrefix(c.Metadata, takeoverPrefix); ok {
		return former
	}
	return ""
}

// checkName stops if another pipeline wrote the output's last record, which may
// be nil, unless an operator has said to take that one over.
func (f *Facts) checkName(last *offsets.Provenance) error {
	if last == nil || last.Pipeline == f.Name || f.Committed.TakesOver() == last.Pipeline {
		return nil
	}
	return resolvable(offsets.OtherPipeline, fmt.Sprintf("start again with --name %s", last.Pipeline),
		fmt.Sprintf("take %s over where it stands, once it has stopped", last.Pipeline),
		fmt.Sprintf("pipeline %s has copied this input to this output, up to input offset %d; as %s, those records would be sent again",
			last.Pipeline, last.Offset, f.Name))
}

// noteTakeover records in the resume point whose work it goes on with.
func (f *Facts) noteTakeover(resume *Mark, last *offsets.Provenance) {
	if last.Pipeline != f.Name {
		resume.Former, resume.Tallies = last.Pipeline, nil
		resume.note(Resolution{Cause: offsets.OtherPipeline, WallMs: f.WallMs})
	}
}

// acceptTakeover returns the entry that ends the stop of checkName.
func (f *Facts) acceptTakeover(c *Concession) (Committed, error) {
	last, err := f.Last(f.Output)
	if err != nil || last == nil {
		return f.Committed, err
	}
	c.Former = last.Pipeline
	c.GivesUp = fmt.Sprintf("nothing: the pipeline goes on after input offset %d with the ids in the output. Pipeline %s must never run again",
		last.Offset, last.Pipeline)
	return Committed{Offset: last.Offset + 1, Metadata: takeoverPrefix + last.Pipeline}, nil
}
