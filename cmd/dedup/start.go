package main

import (
	"fmt"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/stage"
)

// timeLayouts are RFC 3339 and its shorter forms, which are read as UTC.
var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

// parseStart reads earliest, latest, a time, a date, or how long before now.
func parseStart(text string, now time.Time) (stage.Start, error) {
	word := strings.ToLower(text)
	if word == "earliest" || word == "latest" {
		return stage.Start{Latest: word == "latest"}, nil
	}
	if ago, err := units.ParseDuration(strings.TrimPrefix(strings.TrimSuffix(word, "ago"), "-")); err == nil && word != "0" {
		start := startAt(now.Add(-ago))
		start.Relative = true
		return start, nil
	}
	for _, layout := range timeLayouts {
		at, err := time.Parse(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1))
		if err != nil {
			continue
		}
		if at.After(now) {
			return stage.Start{}, fmt.Errorf("%s lies in the future (a time without a zone is UTC); to skip all that is there, use latest", text)
		}
		return startAt(at), nil
	}
	return stage.Start{}, fmt.Errorf("%q is not a start: use earliest, latest, a time (2026-03-01T09:00:00Z), a date, or how long ago (12h)", text)
}

func startAt(at time.Time) stage.Start { return stage.Start{TimeMs: max(at.UnixMilli(), 1)} }
