package main

import (
	"testing"
	"time"

	"example.com/kafka-dedup/internal/stage"
)

func TestStartIsReadAsPeopleWriteIt(t *testing.T) {
	now := time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)
	yesterday := stage.Start{TimeMs: now.AddDate(0, 0, -1).UnixMilli()}
	aDayAgo := stage.Start{TimeMs: yesterday.TimeMs, Relative: true}
	for want, spellings := range map[stage.Start][]string{
		{}:             {"earliest", "Earliest"},
		{Latest: true}: {"latest", "LATEST"},
		{TimeMs: 1}:    {"1960-01-01"},
		aDayAgo:        {"1d", "24h ago", "-1d"},
		yesterday:      {"2026-03-01", "2026-03-01 00:00", "2026-03-01t00:00:00.000z", "2026-03-01T02:00:00+02:00"},
	} {
		for _, text := range spellings {
			if got, err := parseStart(text, now); got != want || err != nil {
				t.Errorf("%q gives %+v, %v; want %+v", text, got, err, want)
			}
		}
	}
	for _, text := range []string{"now", "0", "1772323200", "2026-13-01", "2026-03-03", "01/03/2026"} {
		if got, err := parseStart(text, now); err == nil {
			t.Errorf("%q gives %+v", text, got)
		}
	}
}
