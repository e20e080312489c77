package mark

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"hash/crc32"
	"strings"

	"example.com/kafka-dedup/stream"
)

// Identity is the topics and the id rule that a partition's state belongs to.
// With any other, the state is meaningless.
type Identity struct {
	InputID  string `json:"inputId"`
	OutputID string `json:"outputId"`
	// Rule is the RuleHash of the id rule.
	Rule string `json:"rule"`
	// Partitions is the input's partition count.
	Partitions int32 `json:"partitions"`
}

// Evidence helps to notice and to explain a change of identity.
type Evidence struct {
	// RuleName is the start of the rule in words, for the stop when it changes.
	RuleName string `json:"ruleName,omitempty"`
	// Actual has the ids of the input and the output, if the brokers gave none when
	// Identity was made. Headers depend on Identity, so it cannot take them itself.
	Actual [2]string `json:"actualIds,omitzero"`
	// LastRead shows a recreated input while the brokers give no ids.
	LastRead Sample `json:"lastRead,omitzero"`
}

// maxRuleName bounds RuleName, for the sake of the commit's metadata.
const maxRuleName = 120

// SetRuleName keeps the start of the rule's name.
func (e *Evidence) SetRuleName(rule string) {
	if len(rule) > maxRuleName {
		rule = strings.ToValidUTF8(rule[:maxRuleName], "") + "..."
	}
	e.RuleName = rule
}

// RuleHash shortens the name of an id rule for an Identity.
func RuleHash(name string) string { return shortHash(name, 8) }

// Hash is the value of Provenance.Hash under this identity.
func (id Identity) Hash() string { return shortHash(id.InputID+"\x00"+id.Rule, 5) }

// Hashes returns both values that the headers of this identity may have: they
// may have been written while the brokers gave no ids.
func (id Identity) Hashes() [2]string { return [2]string{id.Hash(), id.WithoutInputID().Hash()} }

// WithoutInputID returns the identity as it is on brokers that give no ids.
func (id Identity) WithoutInputID() Identity {
	id.InputID = noTopicID
	return id
}

func shortHash(text string, size int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:size])
}

// noTopicID is what a broker without topic ids gives every topic: sixteen zero
// bytes, in base64.
const noTopicID = "AAAAAAAAAAAAAAAAAAAAAA"

// NoTopicID reports whether an id says nothing about its topic.
func NoTopicID(id string) bool { return id == noTopicID }

// SameTopic reports whether two ids may be those of one topic.
func SameTopic(a, b string) bool {
	return a == b || a != "" && b != "" && (NoTopicID(a) || NoTopicID(b))
}

// MatchIDs returns now, with the mark's id for each topic that may be the
// mark's. Brokers can begin, or cease, to give ids while a pipeline runs.
func (m *Mark) MatchIDs(now Identity) Identity {
	match := func(kept, actual, now string) string {
		if NoTopicID(now) || NoTopicID(kept) && cmp.Or(actual, now) == now {
			return kept
		}
		return now
	}
	now.InputID, now.OutputID = match(m.InputID, m.Actual[0], now.InputID), match(m.OutputID, m.Actual[1], now.OutputID)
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

// Grow takes on the input's partition count.
func (m *Mark) Grow(partitions int32) {
	if m.Added == 0 && partitions > m.Partitions {
		m.Added = m.Partitions
	}
	m.Partitions = partitions
}

// Sample tells the record at an input offset from most others.
type Sample struct {
	Offset int64 `json:"offset"`
	// Sum is 0 only in the zero Sample.
	Sum uint32 `json:"sum"`
}

// SampleOf returns the sample of a record that lies, or lay, at an input offset.
func SampleOf(record *stream.Record, offset int64) Sample {
	return Sample{offset, crc32.Update(crc32.ChecksumIEEE(record.Key), crc32.IEEETable, record.Value) | 1}
}
