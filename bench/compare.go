package main

import (
	"cmp"
	"context"
	"slices"
)

// trials gives the contenders the same trial in turn, for -rounds rounds, so
// that a machine whose speed drifts treats them alike. It returns each one's
// trial with the median rate; of an even number, the slower of the middle two.
func (b *bench) trials(ctx context.Context, contenders []contender, w workload, steps ...step) ([]*result, error) {
	all := make([][]*result, len(contenders))
	for range b.rounds {
		for i, c := range contenders {
			taken := steps
			if !c.deduplicates {
				taken = nil // The steps are about a store.
			}
			r, err := b.trial(ctx, c, w, taken...)
			if err != nil {
				return nil, err
			}
			all[i] = append(all[i], r)
		}
	}
	medians := make([]*result, len(all))
	for i, rounds := range all {
		medians[i] = medianRound(rounds)
	}
	return medians, nil
}

func medianRound(rounds []*result) *result {
	sorted := slices.SortedFunc(slices.Values(rounds), func(a, b *result) int { return cmp.Compare(a.rate(), b.rate()) })
	median := sorted[(len(sorted)-1)/2]
	median.rounds = rounds
	return median
}

// baselines are the contenders' trials on the standard workload, which all
// scenarios share. They include the recoveries if a chosen scenario reads them.
func (b *bench) baselines(ctx context.Context, contenders ...contender) ([]*result, error) {
	var steps []step
	if slices.ContainsFunc(b.scenarios, func(s scenario) bool { return s.needs == recoveries }) {
		steps = []step{restartAfterKill, stopCleanly, loseDisk}
	}
	missing := slices.DeleteFunc(slices.Clone(contenders), func(c contender) bool { return b.known[c.name] != nil })
	results, err := b.trials(ctx, missing, b.standard(), steps...)
	if err != nil {
		return nil, err
	}
	for _, r := range results {
		b.known[r.Contender] = r
	}
	baselines := make([]*result, len(contenders))
	for i, c := range contenders {
		baselines[i] = b.known[c.name]
	}
	return baselines, nil
}

// baseline is that of dedup with default settings.
func (b *bench) baseline(ctx context.Context) (*result, error) {
	results, err := b.baselines(ctx, dedup())
	if err != nil {
		return nil, err
	}
	return results[0], nil
}
