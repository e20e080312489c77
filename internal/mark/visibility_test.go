package mark

import (
	"testing"

	"example.com/kafka-dedup/offsets"
)

func TestAMarkerIsBelievedOnlyIfTheOutputHasRoomForIt(t *testing.T) {
	for _, c := range []struct {
		name      string
		undecided offsets.Range
		settled   int64
	}{
		{"the marker follows", offsets.Range{Start: 78, End: 78}, 78},
		{"the marker is still due", offsets.Range{Start: 63, End: 77}, 78},
		{"a late commit wrote it before the end was taken", offsets.Range{Start: 77, End: 77}, 77},
	} {
		mark := Mark{Position: offsets.Position{Output: 77}, Visibility: Visibility{Marker: true, Sent: &offsets.Range{Start: 63, End: 77}}}
		if mark.NoteReadable("out", c.undecided); mark.NextOutput() != c.settled {
			t.Errorf("%s: the next record could lie at %d, want %d", c.name, mark.NextOutput(), c.settled)
		}
	}
}
