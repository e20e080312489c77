package soak

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestJudgeNamesEachKindOfFault(t *testing.T) {
	const sent = 1000
	w := workload{1, partitions}
	// The right output is found the plain way, not as the judge finds it.
	var right, repeats []*kgo.Record
	seen := map[string]bool{}
	for i := range partitions * sent {
		record := w.record(int32(i/sent), int64(i%sent))
		if record.Key != nil && seen[string(record.Key)] {
			repeats = append(repeats, record)
		} else {
			right, seen[string(record.Key)] = append(right, record), true
		}
	}
	if share := 100 * len(repeats) / (partitions * sent); share < 17 || share > 23 {
		t.Errorf("%d%% of the records are repeats, want about 20%%", share)
	}
	changed := *right[5]
	changed.Key = []byte("other")
	for name, test := range map[string]struct {
		output []*kgo.Record
		want   verdict
	}{
		"exact":        {right, verdict{}},
		"a gap":        {slices.Concat(right[:5], right[7:]), verdict{lost: 2}},
		"no tail":      {right[:len(right)-1], verdict{lost: 1}},
		"a replay":     {slices.Concat(right[:7], right[5:]), verdict{repeated: 2}},
		"a duplicate":  {slices.Concat(right[:1], repeats[:1], right[1:]), verdict{repeated: 1}},
		"a swap":       {slices.Concat(right[:5], right[6:7], right[5:6], right[7:]), verdict{reordered: 1}},
		"an other key": {slices.Concat(right[:5], []*kgo.Record{&changed}, right[6:]), verdict{changed: 1, lost: 1}},
	} {
		judge := newJudge(w)
		for _, record := range test.output {
			judge.accept(record)
		}
		test.want.read = int64(len(test.output))
		if got, _ := judge.conclude(sent); got != test.want || got.clean() != (name == "exact") {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestGrowthIsNoticed(t *testing.T) {
	before := usage{100 << 20, 60, 40, 100}
	if before.outgrownBy(usage{110 << 20, 63, 41, 104}, true) {
		t.Error("noise was taken for growth")
	}
	for _, after := range []usage{{200 << 20, 60, 40, 100}, {100 << 20, 90, 40, 100}, {100 << 20, 70, 50, 100}, {100 << 20, 60, 40, 140}} {
		if !before.outgrownBy(after, true) {
			t.Errorf("%v after %v was not taken for growth", after, before)
		}
	}
}
