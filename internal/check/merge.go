package check

import (
	"context"

	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage/repartition"
)

// This file has the checks for inputs that merge.

func (r *Report) checkMerge(inputs topics) {
	names, partitions := []string{}, map[string]int32{}
	for _, t := range inputs {
		names, partitions[t.name] = append(names, t.name), t.Partitions
	}
	if err := repartition.CheckMerge(names, partitions); err != nil {
		r.add(Fault, "partitions", "change the inputs", "%v", err)
	}
}

// checkMergedIDs is CheckIDs for each input, since each may have another format. It sizes the
// stores for inputs that share no id.
func (r *Report) checkMergedIDs(ctx context.Context, first *pipeline.Session, sampling Sampling) {
	inputs := first.Config.AllInputs()
	sampling.Records, sampling.PlacedFrom = max(sampling.Records/int64(len(inputs)), 1), nil
	r.Samples = map[string]*Sample{}
	for _, input := range inputs {
		s, err := first.Beside(ctx, first.Config.For(input), false)
		if err != nil {
			r.unchecked("sample", err)
			continue
		}
		one := Report{state: r.state}
		sampling.Cluster, sampling.Spec, sampling.Partitions = s.Cluster, &s.Config.Spec, s.All()
		sampling.Committed = r.committed[input]
		one.CheckIDs(ctx, sampling)
		for _, finding := range one.Findings {
			finding.Found = "input " + input + ": " + finding.Found
			r.Findings = append(r.Findings, finding)
		}
		if r.storeBytes += one.storeBytes; one.Sample != nil {
			r.Samples[input] = one.Sample
		}
	}
}
