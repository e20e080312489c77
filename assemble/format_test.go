package assemble

import (
	"slices"
	"testing"

	"example.com/kafka-dedup/internal/store"
)

func TestAResultKeepsItsFormat(t *testing.T) {
	const words = "AgSgnAHQDwYAAg"
	want, came := finished{id: store.Digest{Hi: 1, Lo: 2}, total: MaxParts, decided: 1 << 40, atMs: 1000, partial: true}, []int64{0, 1, 128}
	if got := string(want.appendNote(nil, came)); got != words {
		t.Errorf("the words are %q", got)
	}
	if got, gotCame, err := parseNote([]byte(words), want.decided); got != want || !slices.Equal(gotCame, came) || err != nil {
		t.Errorf("the words say %+v, %v, %v", got, gotCame, err)
	}
	if got := finishedOf(want.entry()); got != want {
		t.Errorf("the entry says %+v", got)
	}
}

func TestParseCount(t *testing.T) {
	for _, text := range []string{"12", " 012\r\n", "+12", "\x00\x00\x00\x0c", "\x00\x00\x00\x00\x00\x00\x00\x0c"} {
		if got, ok := parseCount([]byte(text)); got != 12 || !ok {
			t.Errorf("%q is %d", text, got)
		}
	}
	for _, text := range []string{"1.5", "one", "1/2", "\x00\x0c", "99999999999999999999"} {
		if got, ok := parseCount([]byte(text)); ok {
			t.Errorf("%q is %d", text, got)
		}
	}
}

func FuzzParsers(f *testing.F) {
	f.Add([]byte("AgSgnAHQDwYAAg"))
	f.Fuzz(func(t *testing.T, text []byte) {
		parseCount(text)
		_, _ = readMessage(text) // It must only not panic.
		if result, came, err := parseNote(text, 0); err == nil {
			if again, _, err := parseNote(result.appendNote(nil, came), 0); again != result || err != nil {
				t.Errorf("%q says %+v, and then %+v, %v", text, result, again, err)
			}
		}
	})
}
