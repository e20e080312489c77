package mark

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"example.com/kafka-dedup/offsets"
)

const markVersion = 1

// Identity is what a partition's state means nothing without.
type Identity struct {
	InputID  string `json:"inputId"`
	OutputID string `json:"outputId"`
	// Rule is the RuleHash of the id rule.
	Rule string `json:"rule"`
	// Partitions is the input's partition count.
	Partitions int32 `json:"partitions"`
}

// RuleHash shortens the name of an id rule for an Identity.
func RuleHash(name string) string { return shortHash(name, 8) }

// Hash is the value of Provenance.Hash under this identity.
func (id Identity) Hash() string { return shortHash(id.InputID+"\x00"+id.Rule, 5) }

func shortHash(text string, size int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:size])
}

// Learned is input that is judged without emitting anything, with the wall
// clock standing at WallMs.
type Learned struct {
	offsets.Range
	WallMs int64 `json:"wall"`
}

// Side is a side topic. Whatever it holds for input at or after the mark's
// lies at or after End.
type Side struct {
	Topic string `json:"topic"`
	ID    string `json:"id"`
	End   int64  `json:"end"`
	// Base and Next are its End at the commits of those names in a Holding.
	Base int64 `json:"base,omitempty"`
	Next int64 `json:"next,omitempty"`
	// Sent is as the mark's own.
	Sent *offsets.Range `json:"sent,omitempty"`
}

// Mark describes a partition at one moment: the input before Input has been
// judged, and all that it gave lies in the output before Output. Each commit
// carries one as its metadata, and each store holds the one that it reflects.
type Mark struct {
	Identity
	offsets.Position
	// RuleName is the start of the rule in words, for the stop when it changes.
	RuleName string `json:"ruleName,omitempty"`
	// Actual has the ids of the input and the output, where Identity has those of
	// a broker that gave none. Headers depend on Identity, so it stays.
	Actual [2]string `json:"actualIds,omitzero"`
	// LastRead stands in for the input's id while the brokers give none.
	LastRead Sample `json:"lastRead,omitzero"`
	// Origin is where this life of the pipeline began.
	Origin offsets.Position `json:"origin"`
	// Generation tells apart lives with one origin. It is 0 where it is not known.
	Generation int64 `json:"life,omitempty"`
	// Rebased changes when input offsets start to mean other records.
	Rebased int64 `json:"rebased,omitempty"`
	// Added is the lowest partition that the input has gained in this life, or 0.
	Added int32 `json:"added,omitempty"`
	// Learned is the input just before the origin whose ids count as seen.
	Learned Learned `json:"learned,omitzero"`
	// Replayable is the position from which judging the input again gives the
	// ids that the output holds.
	Replayable offsets.Position `json:"faithful,omitzero"`
	// Forgotten is the output offset below which deleted ids were given up.
	Forgotten int64 `json:"forgiven,omitempty"`
	// Compacted and InputCompacted are the offsets below which the output and the
	// input may have holes, since they were compacted for a time.
	Compacted      int64 `json:"compacted,omitempty"`
	InputCompacted int64 `json:"inputCompacted,omitempty"`
	// Tallies let a rebuild notice holes in the output that nobody saw being made.
	Tallies []Tally `json:"tallies,omitempty"`
	// Marker says that the commit's own marker follows Output, unless Kafka has
	// skipped it. That it has not is known once Sent is empty.
	Marker bool `json:"marker,omitempty"`
	// Sent is the end of the output that is committed but not yet known to be
	// readable. Every record of the partition in it belongs to a commit. It is nil
	// in a mark of the first release. Like the slices, it is not changed in place.
	Sent *offsets.Range `json:"sent,omitempty"`
	// Resend is for a router what Sent is for others: the input offset from which
	// its records are not yet known to be readable.
	Resend *int64 `json:"resend,omitempty"`
	// Clock is the partition clock and FirstClock the first value that it
	// had, in milliseconds since 1970, or NoClock. FirstClock alone is NoClock
	// while a replay has yet to find it.
	Clock      int64 `json:"clock"`
	FirstClock int64 `json:"firstClock"`
	// Windows is never empty. It and the other slices are replaced, not
	// changed in place.
	Windows []Window `json:"windows"`
	// Sides are the side topics that the next transaction may write to.
	Sides []Side `json:"sides,omitempty"`
	// Seen is how far the second stage of a repartitioned pipeline has got in
	// each partition of the real input.
	Seen string `json:"seen,omitempty"`
	// Changes is what the rules for a changelog carry from one batch to the next.
	// Recovery may move the position past it, so it must name its own offsets.
	Changes string `json:"changes,omitempty"`
	// Holding is zero unless the stage holds records back.
	Holding Holding `json:"holding,omitzero"`
	// Resolved lists the latest stops that an operator has accepted.
	Resolved []Resolution `json:"resolved,omitempty"`
	// Blocked is the cause of a stop at the record at Input.
	Blocked offsets.Cause `json:"blocked,omitempty"`
	// Reset makes the next start a new life. Nothing else in the mark counts.
	Reset bool `json:"reset,omitempty"`
	// ResetMs is the wall time of the reset with which this life began, or 0.
	ResetMs int64 `json:"resetAt,omitempty"`
	// Former is the name of the pipeline that this one has taken over, if any, and
	// FormerPartitions the number of input partitions that it had.
	Former           string `json:"former,omitempty"`
	FormerPartitions int32  `json:"formerPartitions,omitempty"`
	// Successor is the name of the pipeline that has taken this one over, if any.
	Successor string `json:"successor,omitempty"`
	// Owner names the recovery that led to this commit; no two share a name.
	Owner string `json:"owner,omitempty"`
	// CommittedMs is the wall time of the commit.
	CommittedMs int64 `json:"committed,omitempty"`
}

// SameGeneration reports whether both marks index one history.
func (m *Mark) SameGeneration(other *Mark) bool {
	return m.InputID == other.InputID && m.OutputID == other.OutputID && m.Rule == other.Rule &&
		m.Origin.Output == other.Origin.Output && m.Generation == other.Generation
}

// NextOutput is the first output offset at which a later record could lie.
func (m *Mark) NextOutput() int64 {
	if m.Marker {
		return m.Output + 1
	}
	return m.Output
}

const markPrefix = "dedup/"

// ErrNotMark reports metadata that something other than dedup wrote.
var ErrNotMark = errors.New("not a dedup mark")

// String encodes the mark as "dedup/1 " and a JSON object.
func (m *Mark) String() string {
	text, _ := json.Marshal(m) // Strings and numbers cannot fail.
	return fmt.Sprintf("%s%d %s", markPrefix, markVersion, text)
}

// Commit returns what a commit of the mark makes the group's entry.
func (m *Mark) Commit() Commit { return Commit{Offset: m.Oldest(), Metadata: m.String()} }

// Parse is the inverse of String.
func Parse(text string) (*Mark, error) {
	rest, ok := strings.CutPrefix(text, markPrefix)
	if !ok {
		return nil, ErrNotMark
	}
	version, body, _ := strings.Cut(rest, " ")
	if version != fmt.Sprint(markVersion) {
		return nil, fmt.Errorf("the mark has format %.20q and this release reads format %d", version, markVersion)
	}
	var mark Mark
	if err := json.Unmarshal([]byte(body), &mark); err != nil {
		return nil, fmt.Errorf("the mark is malformed: %w", err)
	}
	if len(mark.Windows) == 0 {
		return nil, errors.New("the mark is malformed: it has no window")
	}
	return &mark, nil
}
