package mark

import (
	"encoding/json"
	"strings"
)

// Commit is what the consumer group stores for one input partition. Its metadata
// is a mark, unless another program has written it.
type Commit struct {
	// Offset is negative if the group has none.
	Offset   int64
	Metadata string
	// OtherID says that the commit was made under the partition's other transactional id than
	// the reader's. Only AsRead sets it.
	OtherID bool
}

// byTopicPrefix comes before all metadata of a pipeline that may have several inputs, whose
// partitions have other transactional ids. A release that would not fence those refuses it.
const byTopicPrefix = markPrefix + "4 "

// AsWritten returns the commit as the group stores it.
func (c Commit) AsWritten(byTopic bool) Commit {
	if c.OtherID = false; byTopic && c.Metadata != "" {
		c.Metadata = byTopicPrefix + c.Metadata
	}
	return c
}

// AsRead is the inverse of AsWritten, for a commit that was written with either value.
func (c Commit) AsRead(byTopic bool) Commit {
	var written bool
	c.Metadata, written = strings.CutPrefix(c.Metadata, byTopicPrefix)
	c.OtherID = written != byTopic && (strings.HasPrefix(c.Metadata, markPrefix) || strings.HasPrefix(c.Metadata, TakeoverPrefix))
	return c
}

// Commit returns the offset and metadata that commit the mark.
func (m *Mark) Commit() Commit { return Commit{Offset: m.Oldest(), Metadata: m.String()} }

// sharing is what version 2 adds to a mark. It is no field of Mark, so it never
// reaches a store, and no later commit can copy it by accident.
type sharing struct {
	Shared string `json:"shared"`
}

// CommitNaming is Commit for a partition that a shared producer may write to from
// now on. With the name "" it is Commit.
func (m *Mark) CommitNaming(shared string) Commit {
	if shared == "" {
		return m.Commit()
	}
	text, _ := json.Marshal(struct { // Strings and numbers cannot fail.
		sharing
		*Mark
	}{sharing{shared}, m})
	return Commit{Offset: m.Oldest(), Metadata: m.text(sharedVersion, text)}
}

// Shared returns the name of the shared producer that the partition's next owner
// must fence, or "".
func (c Commit) Shared() string {
	var named sharing
	if prefix, body, _ := strings.Cut(strings.TrimPrefix(c.Metadata, byTopicPrefix), " "); prefix == markPrefix+sharedVersion || prefix == markPrefix+stateVersion {
		_ = unmarshalBody(strings.TrimPrefix(prefix, markPrefix), body, &named) // Parse reports a malformed mark, which stops the partition.
	}
	return named.Shared
}

// Mark returns the commit's mark, or nil if it has none that can be read.
func (c Commit) Mark() *Mark {
	m, _ := Parse(c.Metadata)
	return m
}

// TakeoverPrefix and a former name are committed in place of a mark that the
// former pipeline's group has lost. Recovery then goes by the output's headers.
const TakeoverPrefix = "dedup takes over from "

// TakesOver returns the pipeline that the next run takes over, or "".
func (c Commit) TakesOver() string {
	if former, ok := strings.CutPrefix(c.Metadata, TakeoverPrefix); ok {
		return former
	}
	if m := c.Mark(); m != nil && m.Owner == "" {
		return m.Former
	}
	return ""
}

// HasNoPosition reports whether the commit says nothing of where the partition stands.
func (c Commit) HasNoPosition() bool {
	return c.Metadata == "" || strings.HasPrefix(c.Metadata, TakeoverPrefix)
}
