package main

import (
	"fmt"
	"math"
	"slices"
)

// measure is a column, and the way to get its figure from a trial.
type measure struct {
	name     string
	decimals int
	of       func(*result) float64
}

// extra reads a figure that a step has left, and is NaN if there is none.
func extra(key string) func(*result) float64 {
	return func(r *result) float64 {
		if value, ok := r.Extra[key]; ok {
			return value
		}
		return math.NaN()
	}
}

// roundsTable gives each figure of the results of trials as the median and the
// range of its own rounds. Below come the ratios of all contenders to Kafka
// Streams, blank if that did not run, and of the first to each of the others.
func roundsTable(name, title, method string, results []*result, measures ...measure) *table {
	t := &table{Name: name, Title: title}
	for _, m := range measures {
		t.Columns = append(t.Columns, column{m.name, m.decimals})
	}
	streams := &result{Contender: streamsName}
	if i := slices.IndexFunc(results, func(r *result) bool { return r.Contender == streamsName }); i >= 0 {
		streams = results[i]
	}
	var stolen float64
	for _, r := range results {
		t.Rows = append(t.Rows, spreadRow(r.Contender, measures, len(r.rounds), func(m measure, round int) float64 { return m.of(r.rounds[round]) }))
		if r != streams {
			t.Ratios = append(t.Ratios, ratioRow(r, streams, measures))
		}
		for _, round := range r.rounds {
			stolen = max(stolen, round.StolenShare, round.Extra[spanStolen])
		}
	}
	for _, r := range results[1:] {
		if r != streams {
			t.Ratios = append(t.Ratios, ratioRow(results[0], r, measures))
		}
	}
	t.Method = fmt.Sprintf("%s Rounds: %d. Each figure is their median, with their range in brackets; a ratio is taken within each round. "+
		"The hypervisor took at most %.0f%% of the CPU.", method, len(results[0].rounds), 100*stolen)
	return t
}

// ratioRow pairs the trials of one round, between which the machine has drifted least.
func ratioRow(r, reference *result, measures []measure) row {
	return spreadRow(r.Contender+" ÷ "+reference.Contender, measures, len(reference.rounds), func(m measure, round int) float64 {
		return m.of(r.rounds[round]) / m.of(reference.rounds[round])
	})
}

// spreadRow leaves a figure blank unless every round has it.
func spreadRow(label string, measures []measure, rounds int, value func(m measure, round int) float64) row {
	r := row{Label: label}
	for _, m := range measures {
		values := make([]float64, rounds)
		for round := range values {
			values[round] = value(m, round)
		}
		if rounds == 0 || slices.ContainsFunc(values, math.IsNaN) {
			values = []float64{math.NaN()}
		}
		r.Figures = append(r.Figures, figure(median(values)))
		if rounds > 1 {
			r.Ranges = append(r.Ranges, [2]figure{figure(slices.Min(values)), figure(slices.Max(values))})
		}
	}
	return r
}

// median needs at least one value.
func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
