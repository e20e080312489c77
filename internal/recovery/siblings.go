package recovery

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/offsets"
)

// Every new partition looks at the others, so the look is bounded: the last
// offsets of the longest few.
const (
	siblingsRead   = 8
	siblingOffsets = 256
)

// siblingsWriter answers decide.SiblingsWriter. A partition that has
// passed nothing shows no header, but the former name has a position in it too.
func (p *Partition) siblingsWriter(ctx context.Context, identity mark.Identity) (string, error) {
	if p.hash == "" || identity.Partitions <= 1 {
		return p.Spec.Name, nil
	}
	commits, err := p.Cluster.LastCommits(ctx)
	if err != nil {
		return "", err
	}
	for _, number := range slices.Sorted(maps.Keys(commits)) {
		if m := commits[number].Mark(); m != nil {
			if m.Former == "" || p.Number >= m.FormerPartitions {
				return p.Spec.Name, nil
			}
			return m.Former, nil
		}
	}
	return p.writerOfOutput(ctx, identity.Partitions)
}

// writerOfOutput returns the name in the last header with this input and rule that
// it finds in the output, or else the pipeline's own.
func (p *Partition) writerOfOutput(ctx context.Context, inputPartitions int32) (string, error) {
	output, err := p.Cluster.Topic(ctx, p.Spec.Output)
	if err != nil {
		return "", err
	}
	numbers := make([]int32, min(inputPartitions, output.Partitions))
	for i := range numbers {
		numbers[i] = int32(i)
	}
	undecided, err := p.Cluster.Undecided(ctx, p.Spec.Output, numbers...)
	if err != nil {
		return "", err
	}
	slices.SortStableFunc(numbers, func(a, b int32) int { return cmp.Compare(undecided[b].Start, undecided[a].Start) })
	for _, number := range numbers[:min(len(numbers), siblingsRead)] {
		stable := undecided[number].Start
		if stable == 0 {
			break
		}
		bounds, err := p.Cluster.Bounds(ctx, p.Spec.Output, number)
		if err != nil {
			return "", err
		}
		sibling := Partition{Cluster: p.Cluster, Spec: p.Spec, Number: number, Log: p.Log, hash: p.hash}
		last, err := sibling.last(ctx, offsets.Range{Start: max(bounds.Start, stable-siblingOffsets), End: stable})
		if err != nil {
			return "", err
		} else if last != nil {
			return last.Pipeline, nil
		}
	}
	return p.Spec.Name, nil
}
