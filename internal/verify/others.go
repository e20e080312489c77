package verify

import (
	"bytes"
	"cmp"
	"fmt"

	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/stream"
)

// maxNamedPipelines bounds how many other pipelines an audit names.
const maxNamedPipelines = 8

// visitEarlier takes note of a record from before the pipeline's origin.
func (r *outputReader) visitEarlier(record *stream.Record) error {
	if by := r.life.takeHeader(record, &r.header, r.Spec.Name); by == anotherProducer || by == damagedHeader {
		return nil
	}
	at := place{record.Offset, r.life.partition, outputTopic}
	// A reset starts afresh on purpose, whichever name did the job before.
	if r.header.Pipeline != r.Spec.Name && r.life.ResetMs == 0 {
		return r.otherPipeline(record, at)
	}
	if r.life.ResetMs == 0 {
		r.concedeRecord(at, forgottenByReset)
	}
	return r.addOther(record, event{writer: earlierSelf, at: at})
}

// otherPipeline takes note of a record that another pipeline wrote. Sharing an
// output is no fault, but two things show that both pipelines do the same job:
// a header with this input and id rule, or the same copy of one input record.
func (r *outputReader) otherPipeline(record *stream.Record, at place) error {
	header := &r.header
	r.doubt(at, r.whyOtherPipeline(header.Pipeline))
	from := place{header.Offset, header.Partition, inputTopic}
	if bytes.Contains(header.Note, []byte(";from=")) {
		from, _ = routedSource(header.Note)
	}
	if r.sources[from.partition] != nil {
		r.copies.add(written{source: from, at: at, print: r.fingerprint(record), byOther: true})
	}
	if header.Hash == r.life.hash && r.life.inputHasID {
		return r.addOther(record, event{writer: twin, source: from, at: at})
	}
	return r.addOther(record, event{writer: stranger, at: at})
}

func (r *outputReader) addOther(record *stream.Record, e event) error {
	if _, doubted := doubtOf(r.header.Note); doubted || !hasPassedID(r.header.Note) {
		return nil
	}
	r.hasOthers = true
	e.role, e.now, e.horizon = elsewhere, exactly(r.header.Clock), exactly(never)
	e.windowMs = r.life.Window(r.header.Offset).LengthMs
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

func (a *audit) whyOtherPipeline(name string) string {
	if a.pipelines[name] == "" && len(a.pipelines) < maxNamedPipelines {
		a.pipelines[name] = fmt.Sprintf(whyNamedPipeline, name)
	}
	return cmp.Or(a.pipelines[name], whyOtherPipelines)
}
