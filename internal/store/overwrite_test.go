package store_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
)

func TestDiskFollowsTheIDsAndNotTheirUpdates(t *testing.T) {
	const ids, batch, updates = 3000, 1000, 40 * 3000
	for name, c := range map[string]struct{ windowMs, drift int64 }{
		"the same ids":            {mark.Forever, 0},
		"a short window":          {updates / 4, 0},
		"ids that come and leave": {updates / 10, 20},
	} {
		random, s, most := rand.New(rand.NewPCG(1, 0)), open(t, &memdb.Dir{}, roomy()), int64(0)
		for n := int64(0); n < updates; n++ {
			id := random.Int64N(ids) + n*c.drift/100
			s.Add(store.Entry{Digest: digest(id), Offset: n, Clock: n, Value: fmt.Sprint(n)})
			if n%batch < batch-1 {
				continue
			}
			must(t, s.Apply(markAt(n+1, n, c.windowMs)))
			must(t, s.Save())
			for s.AwaitMerges() {
				must(t, s.Maintain())
			}
			most = max(most, s.Count())
		}
		live := ids + min(c.windowMs, updates)*c.drift/100
		if most > live*5/2 {
			t.Errorf("%s: the store has had %d entries for %d ids", name, most, live)
		}
	}
}
