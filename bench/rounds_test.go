package main

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestEachFigureHasItsMedianRangeAndRatio(t *testing.T) {
	rounds := func(name string, values ...float64) *result {
		r := &result{Contender: name}
		for _, value := range values {
			r.rounds = append(r.rounds, &result{Extra: map[string]float64{"x": value}})
		}
		return r
	}
	ours, peer := rounds("dedup", 30, 10, 20), rounds(streamsName, 10, 20, 5)
	for want, results := range map[string][]*result{
		"| dedup | 20 (10–30) | – |":                       {ours, peer},
		"| dedup ÷ Kafka Streams | 3.00 (0.50–4.00) | – |": {ours, peer},
		"| dedup ÷ Kafka Streams | – | – |":                {ours},
		"| dedup ÷ other | 2.00 (1.00–3.00) | – |":         {ours, rounds("other", 10, 10, 10), peer},
	} {
		got := roundsTable("", "", "", results, measure{"x", 0, extra("x")}, measure{"missing", 0, extra("y")})
		if _, err := json.Marshal(got); err != nil || !strings.Contains(got.markdown(), want) {
			t.Errorf("want %q and no error, got %v and\n%s", want, err, got.markdown())
		}
	}
}
