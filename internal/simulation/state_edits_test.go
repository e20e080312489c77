package simulation

import (
	"fmt"
	"slices"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

var editReaches = []string{
	"edit finished", "edit left half done", "edit before the first run", "id forgotten", "span forgotten", "id preloaded",
	"waiting while a command changes the partition's ids", stopped(offsets.StateLost),
}

// command is one run of `dedup forget` or `dedup remember`.
type command struct {
	kind mark.EditKind
	// keys has those of each piece.
	keys [][]string
	// span, unless empty, has the clocks of the ids to forget instead.
	span offsets.Range
	// firstInput is where its first piece was committed, or -1.
	firstInput int64
	// next is the piece that its next commit has, or nil.
	next *piece
	// succeeded says that it has told the operator so.
	succeeded bool
}

// piece is what one commit of a command asks for.
type piece struct {
	*command
	ids   []string
	clock int64
	last  bool
	// markLost says that the group lost its offsets before the command had succeeded.
	markLost bool
}

// edits is what the commands of a history have done.
type edits struct {
	// sent has the piece that went with a commit's metadata, and pieces those that were committed.
	sent   map[string]*piece
	pieces map[*mark.Mark]*piece
}

// editable is a workload whose ids have the names that idName gives.
type editable interface {
	plain() *dedupWorkload
	idRule() dedup.Rule
	editKinds() []mark.EditKind
}

func (d *dedupWorkload) plain() *dedupWorkload { return d }
func (d *dedupWorkload) idRule() dedup.Rule    { return dedup.Fields("key") }
func (d *dedupWorkload) editKinds() []mark.EditKind {
	return []mark.EditKind{mark.Forget, mark.Remember}
}

func (w *world) digestOf(name string) store.Digest {
	rule, record := dedup.Fields("key"), stream.Record{Key: []byte(name), Value: fmt.Appendf(nil, `{"id":%q}`, name)}
	if e, ok := w.workload.(editable); ok {
		rule = e.idRule()
	}
	var id field.ID
	w.fail(stage.Unseal(dedup.New(rule, dedup.Options{})).IDs.Identify(&record, &id))
	return store.Sum(id.Bytes)
}

// startEdit uses a machine of its own.
func (s *stateTopic) startEdit() bool {
	e, ok := s.workload.(editable)
	if !ok || slices.ContainsFunc(s.processes, func(p *process) bool { return p.edit != nil }) {
		return false
	}
	d := e.plain()
	c := &command{kind: pick(s.world, e.editKinds()...), keys: make([][]string, 1+s.random.IntN(3)), firstInput: -1}
	for i := range c.keys {
		for range 1 + s.random.IntN(1+d.ids/4) {
			c.keys[i] = append(c.keys[i], idName(s.random.IntN(d.ids)))
		}
	}
	if m := s.history.lastMark(); c.kind == mark.Forget && m != nil && m.Clock > 0 && s.oneIn(2) {
		c.keys, c.span.End = nil, m.Clock+100-100*s.random.Int64N(5)
		c.span.Start = c.span.End - pick[int64](s.world, 300, 5000)
	}
	s.notes.trace("an operator runs %s %v %v", c.kind, c.keys, c.span)
	if len(s.history.marks) == 0 || s.oneIn(3) {
		for len(s.processes) > 0 {
			s.crash(s.processes[0])
		}
	}
	s.launch(&process{machine: &machine{disk: newDisk()}, edit: c})
	return true
}

func (p *process) runEdit(state *recovery.Partition) *offsets.Stop {
	c, w := p.edit, p.world
	_, err := p.task.Edit(p.ctx, task.Edit{Kind: c.kind, WallMs: wallMs(), Piece: func(ids *store.Store, cursor uint64) (store.Piece, error) {
		if p.isDead() {
			return store.Piece{}, errInjected
		}
		if !ids.Mark().State.Whole {
			// The next commit changes no id. A piece that would is asked for again, once the chain is whole.
			defer func() { c.next = nil }()
		}
		if !c.span.Empty() {
			return c.walkSpan(w, &state.Spec.Judging, ids, cursor)
		}
		// This clock never falls, and may be ahead of the partition's.
		c.next = &piece{command: c, ids: c.keys[cursor], clock: max(ids.Mark().Clock, w.workload.(editable).plain().eventMs)}
		made := store.Piece{Next: cursor + 1, Done: float64(cursor+1) / float64(len(c.keys))}
		for _, key := range c.next.ids {
			made.IDs = append(made.IDs, store.Entry{Digest: w.digestOf(key), Offset: store.Preloaded, Clock: c.next.clock})
		}
		return made, nil
	}})
	if c.succeeded = err == nil; c.succeeded {
		w.notes.count("edit finished")
	}
	_ = state.Close() // The store is thrown away.
	return mark.StopIn(err)
}

func (c *command) walkSpan(w *world, judging *stage.Judging, ids *store.Store, cursor uint64) (store.Piece, error) {
	made, err := ids.Walk(cursor, 1, ids.Mark().Horizon())
	if err != nil {
		return made, err
	}
	made.IDs = slices.DeleteFunc(made.IDs, func(id store.Entry) bool { return !c.spans(id.Clock) || !judging.MayDrop(id.Value) })
	c.next = &piece{command: c, last: made.Done == 1}
	for i := range w.workload.(editable).plain().ids {
		if digest := w.digestOf(idName(i)); slices.ContainsFunc(made.IDs, func(id store.Entry) bool { return id.Digest == digest }) {
			c.next.ids = append(c.next.ids, idName(i))
		}
	}
	return made, nil
}

func (c *command) spans(clock int64) bool { return c.span.Start <= clock && clock < c.span.End }

func (e *edits) noteOffset(c *command, commit mark.Commit) {
	if e.sent == nil {
		e.sent, e.pieces = map[string]*piece{}, map[*mark.Mark]*piece{}
	}
	if c.next != nil {
		e.sent[commit.Metadata], c.next = c.next, nil
	}
}

func (s *stateTopic) noteEdit(commit mark.Commit, m *mark.Mark) {
	if p := s.sent[commit.Metadata]; p != nil {
		if s.pieces[m] = p; p.firstInput < 0 {
			p.firstInput = m.Input
		}
		delete(s.sent, commit.Metadata)
		s.notes.trace("  %s %v at clock %d", p.kind, p.ids, p.clock)
	}
}

func (e *edits) noteMarkLost() {
	for _, p := range e.pieces {
		p.markLost = p.markLost || !p.succeeded
	}
}

// beginEdits obeys the edits that came before the first run, and returns the later marks.
// Of those it leaves out any whose input was judged again, since it was lost.
func (m *dedupModel) beginEdits(h *history) (marks []*mark.Mark) {
	if m.state == nil || len(m.state.pieces) == 0 {
		return h.marks[slices.Index(h.marks, h.origin()):]
	}
	m.unsure = map[string]bool{}
	for _, at := range h.marks {
		if p := m.state.pieces[at]; p != nil {
			if !p.succeeded {
				m.notes.count("edit left half done")
			}
			for _, id := range p.ids {
				// With the mark and the topic both gone, nothing shows that there was an edit.
				m.unsure[id] = m.unsure[id] || m.loose || p.markLost || h.markLost && m.state.mayLackIDs()
			}
		}
		if at.Unstarted {
			m.windowMs = at.Window(at.Input).LengthMs // The first run has yet to choose its own.
			m.obey(at)
			continue
		}
		marks = append(slices.DeleteFunc(marks, func(earlier *mark.Mark) bool { return earlier.Input > at.Input }), at)
	}
	return marks
}

// obey does what the operator has asked for with a commit, if anything.
func (m *dedupModel) obey(at *mark.Mark) {
	if m.state == nil || m.state.pieces[at] == nil {
		return
	}
	if at.Unstarted {
		m.notes.count("edit before the first run")
	}
	p := m.state.pieces[at]
	for _, id := range p.ids {
		switch record := (stream.Record{Key: []byte(id)}); {
		case p.kind == mark.Forget:
			if m.remembers(record, m.clock) {
				m.notes.count("id forgotten")
			}
			delete(m.passedAt, id)
		case p.kind == mark.Remember && !m.remembers(record, max(m.clock, p.clock)):
			m.notes.count("id preloaded")
			m.passedAt[id] = p.clock
		}
	}
	if !p.span.Empty() {
		m.fail(m.checkSpan(p, at))
	}
}

// checkSpan compares what the command has found in its store with the model's ids.
func (m *dedupModel) checkSpan(p *piece, at *mark.Mark) error {
	if !p.last || p.firstInput != at.Input || m.history.markLost {
		return nil
	}
	m.notes.count("span forgotten")
	for id, clock := range m.passedAt {
		// An id from before the first clock has none of its own.
		if p.spans(clock) && clock > at.FirstClock && m.remembers(stream.Record{Key: []byte(id)}, m.clock) && !m.unsure[id] {
			return fmt.Errorf("%s passed at clock %d, and was not forgotten with the span %v", id, clock, p.span)
		}
	}
	return nil
}
