package units

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// checkParser takes the texts that give a value, and those that give an error with some words in it.
func checkParser[T any](t *testing.T, parse func(string) (T, error), good map[string]T, bad map[string][]string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %v, %v; want %v", text, got, err, want)
		}
	}
	for words, texts := range bad {
		for _, text := range texts {
			if got, err := parse(text); !strings.Contains(fmt.Sprint(err), words) {
				t.Errorf("%q gives %v, %v; want an error with %q", text, got, err, words)
			}
		}
	}
}

func TestParseDuration(t *testing.T) {
	checkParser(t, ParseDuration, map[string]time.Duration{
		"0": 0, "0s": 0, "90s": 90 * time.Second, "1d12h": 36 * time.Hour, " 1 D 12 H\r\n": 36 * time.Hour, "2w": 14 * day,
		"1.5d": 36 * time.Hour, ".5h": 30 * time.Minute, "+5ms": 5 * time.Millisecond, "3µs": 3000, "106751d": 106751 * day,
	}, map[string][]string{
		"write 30s, 30m": {"30"},
		"negative":       {"-1s", " -7d"},
		"too long":       {"106752d", "99999999999999999999s", "15000w15000w", "9223372036854775807ns"},
		"such as 90s":    {"", "d", "1y", "1h30", "1.5", "1,5h", "1 2h", "1h-5m", "1month", "forever"},
	})
}

func TestParseWindow(t *testing.T) {
	checkParser(t, ParseWindow, map[string]time.Duration{" Forever ": Forever, "7d": 7 * day}, map[string][]string{"forever": {"never", "-1"}})
}

func TestParseSize(t *testing.T) {
	checkParser(t, ParseSize, map[string]int64{
		"0": 0, "4096": 4096, "10B": 10, "1GiB": 1 << 30, " 1\tgib ": 1 << 30, "256MB": 256e6, "1.5Gi": 3 << 29, "2k": 2000, "7EiB": 7 << 60,
	}, map[string][]string{
		"such as 512MiB": {"", "GiB", "-1", "1,5GiB", "1 2MB", "1XB", "1e3", "1.2.3"},
		"too large":      {"8EiB", "100EB", "9223372036854775808"},
	})
}

func TestParsePartitions(t *testing.T) {
	checkParser(t, ParsePartitions, map[string][]int32{
		"0": {0}, "0,3-5": {0, 3, 4, 5}, " 5 , 1 - 3,2,2-2 ": {1, 2, 3, 5}, "999999": {999999},
	}, map[string][]string{
		"from 0 to 999999": {"", "-1", "1,,2", "1-", "1-2-3", "a", "1 2", "0-1000000", "4294967296"},
		"backwards":        {"5-3"},
	})
}

func TestFormats(t *testing.T) {
	for _, test := range [][2]string{
		{FormatDuration(0), "0s"}, {FormatDuration(7 * day), "7d"}, {FormatDuration(90 * time.Second), "1m30s"},
		{FormatDuration(day + time.Millisecond), "1d1ms"}, {FormatDuration(time.Hour), "1h"}, {FormatDuration(Forever), "forever"},
		{FormatSize(512), "512 B"}, {FormatSize(3 << 29), "1.5 GiB"}, {FormatSize(-2048), "-2.0 KiB"},
		{FormatPartitions(nil), ""}, {FormatPartitions([]int32{5, 0, 4, 3, 3}), "0,3-5"},
	} {
		if test[0] != test[1] {
			t.Errorf("got %q, want %q", test[0], test[1])
		}
	}
}

func FuzzWindow(f *testing.F) {
	for _, seed := range []string{"1d12h", "forever", "1.5w 3µs", "106751d23h47m16.854775806s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		window, err := ParseWindow(text)
		if standard, refused := time.ParseDuration(text); refused == nil && standard > 0 && standard < Forever && window != standard {
			t.Fatalf("%q gives %v, %v; Go reads %v", text, window, err, standard)
		}
		if again, err := ParseWindow(FormatDuration(window)); err != nil || again != window {
			t.Fatalf("%q gives %v, and then %v, %v", text, window, again, err)
		}
	})
}

func FuzzSize(f *testing.F) {
	f.Add("1.5 GiB")
	f.Add("9223372036854775807")
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseSize(text)
		if size < 0 {
			t.Fatalf("%q gives %d, %v", text, size, err)
		}
		if again, err := ParseSize(FormatSize(size)); size < 7<<60 && (err != nil || max(again-size, size-again) > size/10) {
			t.Fatalf("%q gives %d, and then %d, %v", text, size, again, err)
		}
	})
}

func FuzzPartitions(f *testing.F) {
	f.Add("0,3-5, 4 - 9")
	f.Fuzz(func(t *testing.T, text string) {
		partitions, err := ParsePartitions(text)
		if err != nil {
			return
		}
		if again, err := ParsePartitions(FormatPartitions(partitions)); err != nil || !slices.Equal(again, partitions) {
			t.Fatalf("%q does not survive formatting: %v", text, err)
		}
	})
}

func TestAnMThatMayMeanMonths(t *testing.T) {
	for text, want := range map[string]bool{
		"1M": true, " 1.5 M ": true, "+6M": true, "1M15d": true, "-1M": true, "1M ago": true,
		"1m": false, "1H30M": false, "1M30S": false, "5MS": false, "5Ms": false, "7D": false, "forever": false,
	} {
		if MayMeanMonths(text) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}
