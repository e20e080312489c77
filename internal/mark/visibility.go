package mark

import (
	"slices"

	"example.com/kafka-dedup/offsets"
)

// Visibility says how much of what is committed readers can see. They see a
// record only after the transaction marker that follows it, and Kafka can skip a
// marker (KAFKA-20734).
type Visibility struct {
	// Marker says that the commit's own marker lies at Output, unless Kafka has
	// skipped it. Once Sent is empty, it is known to be there.
	Marker bool `json:"marker,omitempty"`
	// Sent is the end of the output that is committed but not yet known to be
	// readable. Every record of the partition in it belongs to a commit. It is nil
	// in a mark of the first release.
	Sent *offsets.Range `json:"sent,omitempty"`
	// Own is nil if Sent is empty, or if an earlier release has written the mark.
	Own *Own `json:"own,omitempty"`
	// Resend replaces Sent for a stage that routes. It is the input offset from
	// which its records are not yet known to be readable.
	Resend *int64 `json:"resend,omitempty"`
}

// NextOutput is the first output offset at which a later record could lie.
func (m *Mark) NextOutput() int64 {
	if m.Marker {
		return m.Output + 1
	}
	return m.Output
}

// Reach moves the mark to an output offset below which nothing new lies.
func (m *Mark) Reach(output int64) {
	if output > m.Output {
		m.Output, m.Marker = output, false
	}
}

// Side is a side topic. Whatever it holds for input at or after the mark's
// position lies at or after End.
type Side struct {
	Topic string `json:"topic"`
	ID    string `json:"id"`
	End   int64  `json:"end"`
	// Base and Next are what End was at Holding.Base and Holding.Next.
	Base int64 `json:"base,omitempty"`
	Next int64 `json:"next,omitempty"`
	// Sent and Own are to this topic what those of Visibility are to the output.
	Sent *offsets.Range `json:"sent,omitempty"`
	Own  *Own           `json:"own,omitempty"`
}

// Is reports whether both entries are of one topic.
func (s Side) Is(other Side) bool { return s.Topic == other.Topic && SameTopic(s.ID, other.ID) }

// Side returns a side topic's entry, which the caller may change, or nil.
func (m *Mark) Side(topic string) *Side {
	i := slices.IndexFunc(m.Sides, func(side Side) bool { return side.Topic == topic })
	if i < 0 {
		return nil
	}
	m.Sides = slices.Clone(m.Sides)
	return &m.Sides[i]
}

// SentRange is the Sent of one destination.
type SentRange struct {
	Topic string
	// ID is the topic's id when the range was written.
	ID string
	offsets.Range
	// Guessed says that the mark is of the first release and gives only the end. The
	// range is then the last offset: if that holds a record, it belongs to a commit.
	Guessed bool
	// Own is nil if every record of the partition in the range must be taken for its own.
	Own *Own
	// Settled is an input offset. No record after the range is owed for earlier input.
	Settled int64
}

// Owns reports whether a record in the range, with this input offset in its header, may
// belong to a commit.
func (s SentRange) Owns(source int64) bool {
	return s.Own == nil || s.Own.Least <= source && source <= s.Own.Most //rule:own-sources
}

// SentRanges returns the Sent of each side topic, and last that of the output.
func (m *Mark) SentRanges(output string) (all []SentRange) {
	add := func(topic, id string, sent *offsets.Range, own *Own, end int64) {
		if sent != nil {
			all = append(all, SentRange{Topic: topic, ID: id, Range: *sent, Own: own, Settled: m.Oldest()})
		} else if m.Sent == nil {
			all = append(all, SentRange{Topic: topic, ID: id, Range: offsets.Range{Start: max(end-1, 0), End: end}, Guessed: true})
		}
	}
	if m.Reset {
		return nil
	}
	for _, side := range m.Sides {
		add(side.Topic, side.ID, side.Sent, side.Own, side.End)
	}
	add(output, m.OutputID, m.Sent, m.Own, m.Output)
	return all
}

// sent returns the places of a side topic's Sent and Own, or else those of the output's.
func (m *Mark) sent(topic string) (**offsets.Range, **Own) {
	if side := m.Side(topic); side != nil {
		return &side.Sent, &side.Own
	}
	return &m.Sent, &m.Own
}

// NoteSent says that the records of the next commit lie before end. batch describes
// them, apart from its From.
func (m *Mark) NoteSent(topic string, end int64, batch Own) {
	sent, own := m.sent(topic)
	if (*sent).Empty() {
		batch.From, *own = (*sent).Start, &batch
	} else if earlier := *own; earlier != nil {
		*own = &Own{earlier.From, min(earlier.Least, batch.Least), max(earlier.Most, batch.Most), batch.Last}
	}
	*sent = &offsets.Range{Start: (*sent).Start, End: end}
}

// NoteReadable takes a destination's offsets from the last stable one to the high
// watermark, read while no batch is open. Readers see all that lies before them.
func (m *Mark) NoteReadable(topic string, undecided offsets.Range) {
	all := m.NoteStable(topic, undecided.Start)
	// Marker was worked out by counting offsets, if at all, and a skipped marker and that
	// of a late commit cancel out in the count. With Sent empty it will be trusted, so
	// it now says whether the log has anything there.
	if all && m.Side(topic) == nil { //rule:marker-needs-room
		m.Marker = undecided.End > m.Output
	}
}

// NoteStable takes a destination's last stable offset, read while a batch may be open.
// It reports whether readers see all that the last commit covers.
func (m *Mark) NoteStable(topic string, stable int64) bool {
	sent, own := m.sent(topic)
	*sent = &offsets.Range{Start: min(max((*sent).Start, stable), (*sent).End), End: (*sent).End}
	if (*sent).Empty() {
		*own = nil
	}
	return (*sent).Empty()
}

// ClearSent says that readers see all that the mark covers, and that it does not
// know what a side topic has gained since.
func (m *Mark) ClearSent() {
	m.Sent, m.Own, m.Resend, m.Sides = &offsets.Range{Start: m.Output, End: m.Output}, nil, nil, slices.Clone(m.Sides)
	for i := range m.Sides {
		m.Sides[i].Sent, m.Sides[i].Own = nil, nil
	}
}
