package mark

import (
	"slices"
	"testing"

	"example.com/kafka-dedup/offsets"
)

func TestAForgottenIDIsHiddenOnlyUntilItHasExpired(t *testing.T) {
	const windowMs, stepMs, aheadMs = 1000, 100, 250
	for name, laterMs := range map[string]int64{"later edits are behind the clock": 0, "each is ahead of it": aheadMs} {
		m := New(Identity{}, offsets.Position{}, windowMs)
		// hidden has the forgotten clock for each clock at which the id may have passed again.
		hidden := map[int64]int64{}
		for now, ahead := int64(0), int64(aheadMs); now < 20*windowMs; now, ahead = now+stepMs, laterMs {
			m.Tick(now)
			m.NoteEdit(Edit{Kind: Forget, WallMs: now, IDs: 1}, now+ahead)
			hidden[now] = now + ahead
			for passed, forgotten := range hidden {
				if passed <= m.Disposable() && forgotten > m.Horizon() {
					t.Fatalf("%s: at %d, an entry of clock %d may go, and it hides one of clock %d", name, now, passed, forgotten)
				}
			}
			if now-m.Disposable() > 3*(windowMs+aheadMs) {
				t.Fatalf("%s: at %d, the store keeps all ids after %d", name, now, m.Disposable())
			}
		}
	}
}

// A command goes by its own count to tell whether its last piece was committed.
func TestTwoEditsAtOnceAreEachCountedWhole(t *testing.T) {
	m := New(Identity{}, offsets.Position{}, 1000)
	m.NoteEdit(Edit{Kind: Forget, WallMs: 1, IDs: 5, Unfinished: true}, 0)
	m.NoteEdit(Edit{Kind: Remember, WallMs: 2, IDs: 3}, 0)
	m.NoteEdit(Edit{Kind: Forget, WallMs: 1, IDs: 2}, 0)
	if want := []Edit{{Kind: Remember, WallMs: 2, IDs: 3}, {Kind: Forget, WallMs: 1, IDs: 7}}; !slices.Equal(m.Edits.Latest, want) {
		t.Errorf("the mark lists %+v, want %+v", m.Edits.Latest, want)
	}
}
