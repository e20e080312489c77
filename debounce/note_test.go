package debounce

import (
	"testing"

	"example.com/kafka-dedup/internal/store"
)

const sampleNote = "17/AAAAAAAAAAEAAAAAAAAAAg"

func TestTheNoteKeepsItsFormat(t *testing.T) {
	if got := string(appendNote(nil, &arrival{id: store.Digest{Hi: 1, Lo: 2}, offset: 17})); got != sampleNote {
		t.Errorf("the note is %q", got)
	}
	for _, note := range []string{"", "17", "17/AAAA", "-1/AAAAAAAAAAEAAAAAAAAAAg", "x/AAAAAAAAAAEAAAAAAAAAAg"} {
		if _, _, err := parseNote([]byte(note)); err == nil {
			t.Errorf("%q was read", note)
		}
	}
}

func FuzzParseNote(f *testing.F) {
	f.Add([]byte(sampleNote))
	f.Fuzz(func(t *testing.T, note []byte) {
		offset, id, err := parseNote(note)
		if err != nil {
			return
		}
		if again, same, err := parseNote(appendNote(nil, &arrival{id: id, offset: offset})); err != nil || again != offset || same != id {
			t.Errorf("%q does not survive being written again", note)
		}
	})
}
