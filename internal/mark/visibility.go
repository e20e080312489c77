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
	// Sent is to this topic what Visibility.Sent is to the output.
	Sent *offsets.Range `json:"sent,omitempty"`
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
}

// SentRanges returns the Sent of each side topic, and last that of the output.
func (m *Mark) SentRanges(output string) (all []SentRange) {
	add := func(topic, id string, sent *offsets.Range, end int64) {
		if sent != nil {
			all = append(all, SentRange{topic, id, *sent, false})
		} else if m.Sent == nil {
			all = append(all, SentRange{topic, id, offsets.Range{Start: max(end-1, 0), End: end}, true})
		}
	}
	if m.Reset {
		return nil
	}
	for _, side := range m.Sides {
		add(side.Topic, side.ID, side.Sent, side.End)
	}
	add(output, m.OutputID, m.Sent, m.Output)
	return all
}

// sent returns the place of a side topic's Sent, or else that of the output's.
func (m *Mark) sent(topic string) **offsets.Range {
	if side := m.Side(topic); side != nil {
		return &side.Sent
	}
	return &m.Sent
}

// NoteSent says that the records of the next commit lie before end.
func (m *Mark) NoteSent(topic string, end int64) {
	sent := m.sent(topic)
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
	sent := m.sent(topic)
	*sent = &offsets.Range{Start: min(max((*sent).Start, stable), (*sent).End), End: (*sent).End}
	return (*sent).Empty()
}

// ClearSent says that readers see all that the mark covers, and that it does not
// know what a side topic has gained since.
func (m *Mark) ClearSent() {
	m.Sent, m.Resend, m.Sides = &offsets.Range{Start: m.Output, End: m.Output}, nil, slices.Clone(m.Sides)
	for i := range m.Sides {
		m.Sides[i].Sent = nil
	}
}
