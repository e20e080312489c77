package mark

import (
	"slices"

	"example.com/kafka-dedup/offsets"
)

// SentRange is a range of offsets in a destination.
type SentRange struct {
	Topic string
	// ID is the topic's id when the range was written.
	ID string
	offsets.Range
	// Guessed says that the mark gives only the end. The range is then the one
	// offset before it: if that holds a record, the record belongs to a commit.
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

// Side returns a side topic's entry, which the caller may change, or nil.
func (m *Mark) Side(topic string) *Side {
	i := slices.IndexFunc(m.Sides, func(side Side) bool { return side.Topic == topic })
	if i < 0 {
		return nil
	}
	m.Sides = slices.Clone(m.Sides)
	return &m.Sides[i]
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

// NoteReadable takes what is undecided in a destination while no batch is open.
// Readers have got to its start.
func (m *Mark) NoteReadable(topic string, undecided offsets.Range) {
	sent := m.sent(topic)
	*sent = &offsets.Range{Start: min(max((*sent).Start, undecided.Start), (*sent).End), End: (*sent).End}
	// Marker comes from counting offsets, where a skipped marker and that of a late
	// commit cancel out. From now on it is believed, so it must be there.
	if sent == &m.Sent && m.Sent.Empty() && undecided.End <= m.Output {
		m.Marker = false
	}
}

// ClearSent says that all that the mark stands for can be read, and that it
// does not know what a side topic has gained since.
func (m *Mark) ClearSent() {
	m.Sent, m.Resend, m.Sides = &offsets.Range{Start: m.Output, End: m.Output}, nil, slices.Clone(m.Sides)
	for i := range m.Sides {
		m.Sides[i].Sent = nil
	}
}

// certain returns the mark without a Marker that may have been skipped, in
// whose place the next batch's first record would lie. The mark may be nil.
//
// Once that offset is deleted the Marker is believed. Retention often ends just
// after a marker, and hardly ever after the first record of a transaction.
func (f *Facts) certain(m *Mark) *Mark {
	if m == nil || !m.Marker || m.Sent != nil && m.Sent.Empty() || f.Output.Start > m.Output || f.Output.End == m.Output+1 {
		return m
	}
	doubted := *m
	doubted.Marker = false
	return &doubted
}
