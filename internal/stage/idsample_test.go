package stage

import (
	"math/rand/v2"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
)

func TestScatterIsFoundLateInABoundedSample(t *testing.T) {
	spec, random := &Spec{IDSample: &IDSample{}}, rand.New(rand.NewPCG(1, 0))
	here, there := NewEffects(spec, 0, &mark.Mark{}), NewEffects(spec, 1, &mark.Mark{})
	sendTwice := func(ids int64, again *Effects) (found int64) {
		for offset := range ids {
			digest := store.Digest{Hi: random.Uint64(), Lo: random.Uint64()}
			here.Saw(digest, offset)
			again.Saw(digest, offset+1)
		}
		found, _ = spec.IDSample.Found()
		return found
	}
	if found := sendTwice(20_000_000, here); found != 0 {
		t.Errorf("%d repeats within a partition were taken for scattered", found)
	}
	if size := len(spec.IDSample.places); size > sampleIDs {
		t.Errorf("the sample holds %d ids", size)
	}
	if found := sendTwice(100_000, there); found < 50 || found > 200 {
		t.Errorf("found %d of 100,000 scattered ids, want about one in 1,024", found)
	}
}
