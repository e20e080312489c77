package mark

import (
	"math"
	"strings"
	"testing"

	"example.com/kafka-dedup/offsets"
)

func TestThinningOnlyDelaysAReadingTimeAndNotByMuch(t *testing.T) {
	const heldMs, commitMs = 300_000, 100
	mark := Mark{Holding: Holding{On: true}}
	for commit := int64(1); commit < 4*heldMs/commitMs; commit++ {
		mark.Input = commit
		mark.NoteRead(commit * commitMs)
		oldest := mark.Holding.From
		if delayMs := mark.ReadBy(oldest) - (oldest+1)*commitMs; delayMs < 0 || delayMs > heldMs/10 {
			t.Fatalf("offset %d counts as read %d ms later than it was", oldest, delayMs)
		}
		for mark.ReadBy(mark.Holding.From)+heldMs <= commit*commitMs {
			mark.Holding.From++
		}
	}
}

func TestAFullMarkFitsInACommit(t *testing.T) {
	const offset, timeMs = 999_999_999_999, 4_000_000_000_000
	at, id := offsets.Position{Input: offset, Output: offset}, strings.Repeat("i", 22)
	own := &Own{offset, offset, offset + 100_000_000, math.MaxUint32}
	side := Side{strings.Repeat("t", 100), id, offset, offset, offset, &offsets.Range{Start: offset, End: offset}, own}
	mark := Mark{
		Identity: Identity{id, id, id, math.MaxInt16}, Position: at, Lineage: Lineage{Origin: at, Generation: timeMs}, Coverage: Coverage{Replayable: at},
		Visibility: Visibility{Sent: side.Sent, Own: own},
		Sides:      []Side{side, side}, Owner: strings.Repeat("o", 90), CommittedMs: timeMs, Time: Time{timeMs, timeMs, []Window{{}}},
		Holding: Holding{On: true, Held: Held{offset, timeMs, timeMs, offset}, Base: Base{at, timeMs}, Next: Base{at, timeMs}},
	}
	for i := range int64(100) {
		mark.Input++
		mark.NoteRead(timeMs + i)
		mark.SetWindow(1_000_000_000 + i)
		mark.Resolved = append(mark.Resolved[:min(len(mark.Resolved), MaxResolutions-1)], Resolution{Cause: offsets.SourceChanged, WallMs: timeMs, Skipped: offsets.Range{Start: offset, End: offset}})
	}
	if size := len(mark.CommitNaming(strings.Repeat("s", 20)).Metadata); size > 4096 {
		t.Errorf("the mark has %d characters", size)
	}
}

func FuzzHeldNote(f *testing.F) {
	f.Add(AppendReleased((&Held{From: 7, Clock: -1}).AppendNote(nil), []byte("9")))
	f.Fuzz(func(t *testing.T, note []byte) {
		if held, ok := HeldBefore(&offsets.Provenance{Note: note}); ok {
			if again, ok := HeldBefore(&offsets.Provenance{Note: held.AppendNote(nil)}); !ok || again != held {
				t.Errorf("%q says %+v, and then %+v", note, held, again)
			}
		}
	})
}
