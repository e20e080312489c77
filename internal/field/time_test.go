package field

import (
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	const noon = 1_893_499_200_000
	for text, want := range map[string]int64{
		"1893499200": noon, "1893499200.001": noon + 1, " 1893499200123\r\n": noon + 123, "1.8934992e9": noon,
		"1893499200123999": noon + 123, "1893499200123999999": noon + 123, "0": 0, "1e300": maxTimeMs,
		"2030-01-01T12:00:00Z": noon, "2030-01-01t13:00:00.25+01:00": noon + 250, "2030-01-01 12:00:00z": noon,
	} {
		if got, err := parseTime([]byte(text), 0); got != want || err != nil {
			t.Errorf("%q is %d, %v; want %d", text, got, err, want)
		}
	}
	if got, _ := parseTime([]byte("5000"), time.Millisecond); got != 5000 {
		t.Errorf("5000 ms is %d", got)
	}
	for _, text := range []string{"", "soon", "NaN", "Inf", "-5", "2030-01-01", "2030-01-01T12:00:00", "1969-12-31T23:59:59Z"} {
		if got, err := parseTime([]byte(text), 0); err == nil {
			t.Errorf("%q is %d", text, got)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	f.Add([]byte("1893499200.5"))
	f.Add([]byte("2030-01-01T12:00:00Z"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if got, err := parseTime(text, 0); err == nil && (got < 0 || got > maxTimeMs) {
			t.Errorf("%q is %d", text, got)
		}
	})
}
