package statelog_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/statelog"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// topic is a partition of a state topic. Each record has one id, which is a letter.
type topic struct {
	t       *testing.T
	records []stream.Record
}

// write appends the entry that follows a mark, and returns the mark that would commit it.
func (p *topic) write(before mark.Mark, letters string) mark.Mark {
	writer := statelog.NewWriter("billing", 0, &before, statelog.Batch)
	for _, letter := range letters {
		expect.NoError(p.t, writer.Write([]store.Entry{{Offset: int64(letter)}}, 0, func(sent []stream.Record) error {
			record := sent[0]
			record.Offset, record.Value = int64(len(p.records)), bytes.Clone(record.Value)
			p.records = append(p.records, record)
			return nil
		}))
	}
	writer.Finish(&before.State, int64(len(p.records)))
	return before
}

func (p *topic) remove(offset int) { p.records = slices.Delete(p.records, offset, offset+1) }

func recovered(m mark.Mark) mark.Mark {
	m.State.NextEpoch(0)
	return m
}

// words is a Sink that keeps a word for each entry that counts.
type words struct {
	open      string
	confirmed []string
}

func (*words) Begin(statelog.Kind, *mark.Mark, int64) {}
func (w *words) Discard()                             { w.open = "" }

func (w *words) Add(ids []store.Entry) {
	for _, id := range ids {
		w.open += string(rune(id.Offset))
	}
}

func (w *words) Confirm(*mark.Mark) error {
	w.confirmed, w.open = append(w.confirmed, w.open), ""
	return nil
}

func TestWhichEntriesCount(t *testing.T) {
	// Each history returns the store's mark, or nil to read from the base, and the last commit's.
	type history func(p *topic, first mark.Mark) (stored *mark.Mark, last mark.Mark)
	for name, test := range map[string]struct {
		history history
		want    string
	}{
		"each that a later head or the commit names": {func(p *topic, m mark.Mark) (*mark.Mark, mark.Mark) {
			return nil, p.write(p.write(m, "ab"), "c")
		}, "ab c"},
		"only those after the store's last": {func(p *topic, m mark.Mark) (*mark.Mark, mark.Mark) {
			m = p.write(m, "ab")
			return &m, p.write(m, "c")
		}, "c"},
		"only those after the base": {func(p *topic, m mark.Mark) (*mark.Mark, mark.Mark) {
			m = p.write(m, "a")
			m.BeginRewrite()
			m = p.write(m, "b")
			m.State.FinishRewrite()
			return nil, m
		}, "b"},
		"not one whose offset was never committed": {func(p *topic, m mark.Mark) (*mark.Mark, mark.Mark) {
			p.write(m, "xy")
			return nil, p.write(recovered(m), "a")
		}, "a"},
		"not that of a former owner who writes late": {func(p *topic, m mark.Mark) (*mark.Mark, mark.Mark) {
			next := p.write(recovered(m), "a")
			p.write(m, "xy")
			return nil, p.write(next, "b")
		}, "a b"},
		"not that of another chain": {func(p *topic, m mark.Mark) (*mark.Mark, mark.Mark) {
			other := m
			other.BeginChain("state", "id", 0, 2000)
			m = p.write(m, "a")
			p.write(other, "xy")
			return nil, p.write(m, "b")
		}, "a b"},
		"not another producer's record": {func(p *topic, m mark.Mark) (*mark.Mark, mark.Mark) {
			m = p.write(m, "a")
			p.records = append(p.records, stream.Record{Offset: 1, Key: []byte("order-1")})
			return nil, p.write(m, "b")
		}, "a b"},
		"a missing entry is a gap": {func(p *topic, m mark.Mark) (*mark.Mark, mark.Mark) {
			defer p.remove(1)
			return nil, p.write(p.write(p.write(m, "a"), "b"), "c")
		}, "entry 2 is missing or incomplete before offset 2"},
		"so is a missing part": {func(p *topic, m mark.Mark) (*mark.Mark, mark.Mark) {
			defer p.remove(1)
			return nil, p.write(p.write(m, "abc"), "d")
		}, "entry 1 is missing or incomplete before offset 3"},
		"and a missing last record": {func(p *topic, m mark.Mark) (*mark.Mark, mark.Mark) {
			defer p.remove(1)
			return nil, p.write(m, "ab")
		}, "entry 1 is missing or incomplete before offset 2"},
		"a store's last entry may have been replaced": {func(p *topic, m mark.Mark) (*mark.Mark, mark.Mark) {
			return new(p.write(m, "x")), p.write(p.write(recovered(m), "a"), "b")
		}, statelog.ErrOtherBranch.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			first := mark.New(mark.Identity{}, offsets.Position{}, mark.Forever)
			first.BeginChain("state", "id", 0, 1000)
			p := &topic{t: t}
			stored, last := test.history(p, first)
			expect.Equal(t, "the result", p.follow(stored, &last), test.want)
		})
	}
}

// follow returns the entries that count, or the error.
func (p *topic) follow(stored, last *mark.Mark) string {
	var sink words
	follower, from := statelog.FollowFromBase(last, &sink), last.State.Base.End
	if stored != nil {
		follower, from = statelog.Follow(&stored.State, last, &sink), stored.State.End
	}
	for _, record := range p.records {
		if record.Offset >= from {
			if err := follower.Take(&record); err != nil {
				return err.Error()
			}
		}
	}
	if err := follower.Finish(); err != nil {
		return fmt.Sprint(err)
	}
	return strings.Join(sink.confirmed, " ")
}
