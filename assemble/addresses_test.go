package assemble

import (
	"math/rand/v2"
	"testing"

	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/memdb"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

func TestACachedAddressIsNeverOutOfDate(t *testing.T) {
	const limitBytes, steps = 100 * setBytes, 200_000
	random, ids := rand.New(rand.NewPCG(1, 2)), make([]store.Digest, 1500)
	for i := range ids {
		ids[i] = store.Digest{Hi: random.Uint64()}
		if i%10 == 1 {
			ids[i].Hi = ids[i-1].Hi ^ 1 // It has the same tag.
		}
	}
	ids[0].Hi = 0
	var cache addresses
	latest, owners, hits := map[store.Digest]store.Address{}, map[store.Address]store.Digest{}, 0
	for step := range store.Address(steps) {
		id := ids[random.IntN(len(ids))]
		if at, known := cache.get(id); known {
			if current, waits := latest[owners[at]]; !waits || current != at {
				t.Fatalf("step %d: address %d is out of date", step, at)
			}
			hits++
		}
		if at := step << 20; random.IntN(2) == 0 { // These outgrow a slot several times.
			cache.put(id, at, limitBytes)
			latest[id], owners[at] = at, id
		} else {
			cache.remove(id)
			delete(latest, id)
		}
	}
	if hits < steps/3 || len(cache.sets)*setBytes > limitBytes {
		t.Errorf("%d hits in %d sets", hits, len(cache.sets))
	}
}

func TestMessagesWhoseIDsShareATagStayApart(t *testing.T) {
	db, err := new(memdb.Dir).Open()
	expect.NoError(t, err)
	held, err := store.Open(db, store.NewMemory(0, 0).Share())
	expect.NoError(t, err)
	defer held.Close()
	p := newPending(held)
	for n := range int64(2) {
		p.add(&message{id: store.Digest{Lo: uint64(n)}, total: 2, first: n}, 0, &stream.Record{Offset: n})
	}
	expect.NoError(t, p.Keep())
	for n := range int64(3) {
		m, _, err := p.find(store.Digest{Lo: uint64(n)})
		if waits := n < 2; err != nil || (m != nil) != waits || waits && m.first != n {
			t.Errorf("id %d gives %+v, %v", n, m, err)
		}
	}
}
