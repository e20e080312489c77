package verify

import (
	"bytes"
	"cmp"
	"fmt"

	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/stream"
)

// maxListedPipelines bounds how many other pipelines an audit lists by name.
const maxListedPipelines = 8

// readEarlierRecord takes note of a record from before the pipeline's origin.
func (r *outputReader) readEarlierRecord(record *stream.Record) error {
	if by := r.generation.takeHeader(record, &r.header, r.Spec.Name); by == anotherProducer || by == damagedHeader {
		return nil
	}
	at := place{record.Offset, r.generation.partition, outputTopic}
	// A reset forgets all earlier output on purpose, even if it was written under another name.
	if r.header.Pipeline != r.Spec.Name && r.generation.ResetMs == 0 {
		return r.otherPipeline(record, at)
	}
	if r.generation.ResetMs == 0 {
		r.acceptRecord(at, forgottenByReset)
	}
	return r.addOther(record, event{writer: beforeReset, at: at})
}

// otherPipeline takes note of a record that another pipeline wrote. Sharing an
// output is no fault, but two things show that both pipelines do the same job:
// a header with this input and id rule, or the same copy of one input record.
func (r *outputReader) otherPipeline(record *stream.Record, at place) error {
	header := &r.header
	r.cannotJudge(at, r.reasonForPipeline(header.Pipeline))
	from := place{header.Offset, header.Partition, inputTopic}
	if bytes.Contains(header.Note, []byte(";from=")) {
		from, _ = routedSource(header.Note)
	}
	for _, from.topic = range r.inputsIn(header.Note) {
		if r.sources[from.shard()] != nil {
			r.copies.add(written{source: from, at: at, print: r.fingerprint(record), byOther: true})
		}
	}
	if header.Hash == r.generation.hash && r.generation.inputHasID {
		return r.addOther(record, event{writer: sameJob, source: from, at: at})
	}
	return r.addOther(record, event{writer: otherJob, at: at})
}

func (r *outputReader) addOther(record *stream.Record, e event) error {
	if _, doubted := doubtOf(r.header.Note); doubted || !hasPassedID(r.header.Note) {
		return nil
	}
	r.hasOthers = true
	e.role, e.now, e.horizon = elsewhere, exactly(r.header.Clock), exactly(never)
	e.windowMs = r.generation.Window(r.header.Offset).LengthMs
	usable, err := r.identify(record, &e)
	if usable && rulesOf(r.header.Note) == changelogRules {
		var change stage.Change
		change, err = r.readChange(record, e.at)
		e.digest, _ = r.changeDigest(&change)
		usable = err == nil && hasOwnID(&change)
	}
	if usable {
		r.events.add(e)
	}
	if lacksSchema(err) {
		return nil
	}
	return err
}

func (a *audit) reasonForPipeline(name string) string {
	if a.pipelines[name] == "" && len(a.pipelines) < maxListedPipelines {
		a.pipelines[name] = fmt.Sprintf(whyOtherPipeline, name)
	}
	return cmp.Or(a.pipelines[name], whyMorePipelines)
}
