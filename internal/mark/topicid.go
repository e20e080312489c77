package mark

import (
	"cmp"
	"fmt"
	"hash/crc32"

	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// noTopicID is what a broker without topic ids gives every topic: sixteen zero
// bytes, in base64.
const noTopicID = "AAAAAAAAAAAAAAAAAAAAAA"

// NoTopicID reports whether an id says nothing about its topic.
func NoTopicID(id string) bool { return id == noTopicID }

// SameTopic reports whether two ids may be those of one topic.
func SameTopic(a, b string) bool {
	return a == b || a != "" && b != "" && (NoTopicID(a) || NoTopicID(b))
}

// Is reports whether both entries are of one topic.
func (s Side) Is(other Side) bool { return s.Topic == other.Topic && SameTopic(s.ID, other.ID) }

// MatchIDs returns now with the mark's ids for the topics that may be the
// mark's. Brokers can begin, or cease, to give ids while a pipeline runs.
func (m *Mark) MatchIDs(now Identity) Identity {
	recognise := func(kept, actual, now string) string {
		if NoTopicID(now) || NoTopicID(kept) && cmp.Or(actual, now) == now {
			return kept
		}
		return now
	}
	now.InputID, now.OutputID = recognise(m.InputID, m.Actual[0], now.InputID), recognise(m.OutputID, m.Actual[1], now.OutputID)
	return now
}

// NoteIDs keeps the first real ids of topics that had none. The mark has passed Check.
func (m *Mark) NoteIDs(now Identity) {
	for i, ids := range [...][2]string{{m.InputID, now.InputID}, {m.OutputID, now.OutputID}} {
		if NoTopicID(ids[0]) && !NoTopicID(ids[1]) {
			m.Actual[i] = ids[1]
		}
	}
}

// Sample tells the record at an input offset from most others.
type Sample struct {
	Offset int64 `json:"offset"`
	// Sum is never 0.
	Sum uint32 `json:"sum"`
}

// SampleOf returns the sample of a record that lies, or lay, at an input offset.
func SampleOf(record *stream.Record, offset int64) Sample {
	return Sample{offset, crc32.Update(crc32.ChecksumIEEE(record.Key), crc32.IEEETable, record.Value) | 1}
}

// Hashes returns what the headers of this identity may have as their hash.
func (id Identity) Hashes() [2]string {
	without := id
	without.InputID = noTopicID
	return [2]string{id.Hash(), without.Hash()}
}

// identityOf returns the identity under which the partition has been writing,
// as a mark or else a header shows it. Either may be nil.
func (f *Facts) identityOf(known *Mark, last *offsets.Provenance) Identity {
	identity := f.Identity
	if known != nil {
		return known.MatchIDs(identity)
	}
	if last != nil && last.Hash == identity.Hashes()[1] {
		identity.InputID = noTopicID
	}
	return identity
}

// checkSameInput looks for other signs of a recreated input where ids cannot tell.
func (f *Facts) checkSameInput(resume *Mark) error {
	if !NoTopicID(f.Identity.InputID) && (!NoTopicID(resume.InputID) || resume.Actual[0] != "") {
		return nil
	}
	stop := func(sign string, offset int64) error {
		return resolvable(offsets.InputRecreated, "", "read the new input from its start",
			fmt.Sprintf("the input is not the topic it was: the brokers gave it no id, but "+sign+"; the pipeline stood at input offset %d", offset, resume.Input))
	}
	// Deleting a topic deletes the offsets in it.
	if f.Committed.Offset < 0 && resume.Input > f.Input.End {
		return stop("the group's offset is gone and it ends at offset %d", f.Input.End)
	}
	offset, err := f.Replaced(resume)
	if err == nil && offset >= 0 {
		return stop("it has another record at offset %d", offset)
	}
	return err
}
