package store_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/offsets"
)

const modelIDs = 3000

// model drives a store at random, beside a plain list of what was added.
type model struct {
	t      *testing.T
	random *rand.Rand
	dir    directory
	share  *store.Share
	store  *store.Store

	digests []store.Digest
	log     []store.Entry
	// mark covers the whole log. The store must reopen at one of applied,
	// which starts with the last mark known to be saved.
	mark    mark.Mark
	applied []mark.Mark
	reached map[string]bool
	// values says that most entries get one.
	values bool
}

func TestStoreAgreesWithAModel(t *testing.T) {
	digests := make([]store.Digest, modelIDs)
	for id := range digests {
		digests[id] = digest(int64(id))
	}
	onEachBackEnd(t, func(t *testing.T, fresh func() directory) {
		reached := map[string]bool{}
		for seed := range uint64(6) {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				start := markAt(0, offsets.NoClock, []int64{mark.Forever, 60_000, 5_000}[seed%3])
				start.FirstClock = offsets.NoClock
				m := &model{
					t: t, random: rand.New(rand.NewPCG(seed, 0)), dir: fresh(), digests: digests, reached: reached, values: seed >= 3,
					share: store.NewMemory(0, []int64{plenty, 2000}[seed%2]).Share(), mark: start, applied: []mark.Mark{start},
				}
				m.store = open(t, m.dir, m.share)
				for step := range 200 {
					if m.step(); step%5 == 4 {
						m.check()
					}
				}
			})
		}
		for _, branch := range []string{"second merge", "fold", "expiry", "lost tail", "shadowed"} {
			if !reached[branch] {
				t.Errorf("no seed reached: %s", branch)
			}
		}
	})
}

func (m *model) step() {
	switch choice := m.random.IntN(100); {
	case choice < 55:
		m.add()
		if m.random.IntN(6) == 0 {
			return
		}
		must(m.t, m.store.Apply(m.mark))
		m.applied = append(m.applied, m.mark)
	case choice < 60:
		m.store.Rollback()
		m.rewind(len(m.applied) - 1)
	case choice < 86:
		must(m.t, m.store.Save())
		m.rewind(len(m.applied) - 1)
		m.applied = m.applied[len(m.applied)-1:]
	case choice < 95:
		m.store.Rollback()
		m.rewind(len(m.applied) - 1)
		m.store.AwaitMerges()
		must(m.t, m.store.Maintain())
	case choice < 96:
		m.mark.SetWindow(m.mark.Window(m.mark.Input).LengthMs/4*3 + m.random.Int64N(10_000))
	default:
		m.crash()
	}
}

func (m *model) add() {
	for range []int{0, 1, 30, 30, 200, 1100}[m.random.IntN(6)] {
		// The first records have no timestamp.
		if m.mark.Input > 50 {
			m.mark.Tick(max(m.mark.Clock, 1_700_000_000_000) + m.random.Int64N(10))
		}
		entry := store.Entry{Digest: m.digests[m.random.IntN(modelIDs)], Offset: m.mark.Input, Clock: m.mark.Clock}
		if m.values && m.random.IntN(4) > 0 {
			entry.Value = strings.Repeat(fmt.Sprint(m.mark.Input), 1+m.random.IntN(50)*m.random.IntN(2))
		}
		m.mark.Input += 1 + m.random.Int64N(3)
		m.store.Add(entry)
		m.log = append(m.log, entry)
		if got, ok := m.store.Recent(entry.Digest); !ok || got != entry {
			m.t.Fatalf("Recent gives %+v after adding %+v", got, entry)
		}
	}
}

func (m *model) rewind(to int) {
	m.mark, m.applied = m.applied[to], m.applied[:to+1]
	m.log = slices.DeleteFunc(m.log, func(entry store.Entry) bool { return entry.Offset >= m.mark.Input })
}

func (m *model) crash() {
	m.store.Close()
	m.store = open(m.t, m.dir, m.share)
	at := slices.IndexFunc(m.applied, func(mark mark.Mark) bool {
		return reflect.DeepEqual(&mark, m.store.Mark()) || m.store.Mark() == nil && mark.Input == 0
	})
	if at < 0 {
		m.t.Fatalf("reopened at %v, which was never applied or is older than the last save", m.store.Mark())
	}
	m.reach("lost tail", at < len(m.applied)-1)
	m.rewind(at)
	m.applied = m.applied[at:]
	m.check()
}

func (m *model) check() {
	newest := make(map[store.Digest]store.Entry, modelIDs)
	for _, entry := range m.log {
		newest[entry.Digest] = entry
	}
	found := make([]store.Entry, modelIDs)
	must(m.t, m.store.Lookup(m.digests, found))
	horizon := m.applied[len(m.applied)-1].Horizon()
	for id, got := range found {
		want, added := newest[m.digests[id]]
		missing := got.Offset == store.NotFound
		expired := added && want.Clock <= horizon && (missing || got.Clock <= horizon)
		if !expired && (added && got != want || !added && !missing) {
			m.t.Fatalf("id %d gives %+v, want %+v (added: %t, horizon %d)", id, got, want, added, horizon)
		}
		if expired && missing {
			m.reach("expiry", true)
		}
	}
	shape := m.store.Shape()
	m.reach("second merge", shape.TopLevel >= 2)
	m.reach("fold", shape.Folded)
	m.reach("shadowed", shape.Runs > 1 && len(newest) < len(m.log))
}

func (m *model) reach(branch string, reached bool) { m.reached[branch] = m.reached[branch] || reached }
