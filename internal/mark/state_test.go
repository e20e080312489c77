package mark

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"example.com/kafka-dedup/offsets"
)

func TestAMarkWithAStateTopicHasALaterFormat(t *testing.T) {
	m := New(Identity{}, offsets.Position{}, 1000)
	m.BeginChain("state", "id", 7, 1000)
	for _, shared := range []string{"", "producer"} {
		commit := m.CommitNaming(shared)
		if !strings.HasPrefix(commit.Metadata, "dedup/3 ") || commit.Shared() != shared || !reflect.DeepEqual(commit.Mark(), &m) {
			t.Errorf("with the shared producer %q, the commit has %s", shared, commit.Metadata)
		}
	}
}

// largestWithState has every part that a dedup stage's mark can have, and the longest history.
// Its numbers and names are random, so it packs worse than any real one.
func largestWithState() Mark {
	random := rand.New(rand.NewPCG(1, 0))
	offset, timeMs := func() int64 { return random.Int64N(1e12) }, func() int64 { return random.Int64N(4e12) }
	name := func(length int) string {
		letters := make([]byte, length)
		for i := range letters {
			letters[i] = 'a' + byte(random.IntN(26))
		}
		return string(letters)
	}
	at := func() offsets.Position { return offsets.Position{Input: offset(), Output: offset()} }
	span := func() *offsets.Range { return &offsets.Range{Start: offset(), End: offset()} }
	own := func() *Own { return &Own{offset(), offset(), offset(), random.Uint32()} }
	side := func() Side { return Side{Topic: name(249), ID: name(22), End: offset(), Sent: span(), Own: own()} }
	point := func() Point { return Point{offset(), offset(), offset(), timeMs()} }
	m := Mark{
		Identity: Identity{name(22), name(22), name(16), 30_000}, Position: at(), Visibility: Visibility{Marker: true, Sent: span(), Own: own()},
		Lineage:  Lineage{Origin: at(), Generation: timeMs(), Learned: Learned{*span(), timeMs()}},
		Coverage: Coverage{Replayable: at(), Compacted: offset(), InputCompacted: offset()},
		Sides:    []Side{side(), side()}, Owner: name(90), CommittedMs: timeMs(), Time: Time{Clock: timeMs(), FirstClock: timeMs()},
		State: State{
			Topic: name(249), ID: name(22), Chain: timeMs(), Epoch: timeMs(), Last: Link{timeMs(), offset(), 1000}, End: offset(), Written: offset(),
			Base: point(), Whole: true, Rewrite: &Rewrite{point(), random.Uint64()}, Damaged: offset(), Behind: &Behind{at(), true, timeMs()}, Guard: AgainstCompaction,
		},
	}
	m.SetRuleName(name(1000))
	for range maxWindows {
		m.Windows = append(m.Windows, Window{offset(), timeMs(), timeMs()})
	}
	for range max(maxSteps, maxTallies, MaxEdits, MaxResolutions) {
		m.State.Steps, m.Tallies = append(m.State.Steps, point()), append(m.Tallies, Tally{offset(), timeMs(), offset()})
		m.NoteEdit(Edit{Kind: Forget, WallMs: timeMs(), IDs: offset(), Unfinished: true}, 4e12)
		m.NoteResolution(Resolution{Cause: offsets.SourceChanged, WallMs: timeMs(), Skipped: *span()})
	}
	m.Edits.Shadows = []Shadow{{timeMs(), timeMs()}, {timeMs(), timeMs()}}
	return m
}

func TestAFullMarkWithAStateTopicFitsInACommit(t *testing.T) {
	m, shared := largestWithState(), strings.Repeat("s", 20)
	commit := m.CommitNaming(shared)
	if size := len(commit.Metadata); size > 4096 {
		t.Errorf("the mark has %d characters", size)
	}
	if !reflect.DeepEqual(commit.Mark(), &m) || commit.Shared() != shared {
		t.Errorf("it reads back as %+v, with the shared producer %q", commit.Mark(), commit.Shared())
	}
	if _, err := Parse(commit.Metadata[:len(commit.Metadata)-10]); err == nil {
		t.Error("a packed mark that was cut short is taken")
	}
}
