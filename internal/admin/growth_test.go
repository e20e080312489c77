package admin

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	ckafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
)

func randomKeys(count int) (keys [][]byte) {
	random := rand.New(rand.NewPCG(1, 2))
	for range count {
		key := make([]byte, 1+random.IntN(40))
		for i := range key {
			key[i] = byte(random.Uint32())
		}
		keys = append(keys, key)
	}
	return keys
}

// placedBy returns where one of librdkafka's partitioners puts each key, for each partition count.
func placedBy(t *testing.T, partitioner string, keys [][]byte, counts []int32) map[int32][]int32 {
	cluster, err := ckafka.NewMockCluster(1)
	expect.NoError(t, err)
	defer cluster.Close()
	producer, err := ckafka.NewProducer(&ckafka.ConfigMap{"bootstrap.servers": cluster.BootstrapServers(), "partitioner": partitioner})
	expect.NoError(t, err)
	defer producer.Close()
	placed, reports := map[int32][]int32{}, make(chan ckafka.Event, len(keys))
	for _, count := range counts {
		topic := fmt.Sprint("of-", count)
		expect.NoError(t, cluster.CreateTopic(topic, int(count), 1))
		_, err := producer.GetMetadata(&topic, false, 60_000)
		expect.NoError(t, err)
		for i, key := range keys {
			to := ckafka.TopicPartition{Topic: &topic, Partition: ckafka.PartitionAny}
			expect.NoError(t, producer.Produce(&ckafka.Message{TopicPartition: to, Key: key, Opaque: i}, reports))
		}
		placed[count] = make([]int32, len(keys))
		for range keys {
			report := (<-reports).(*ckafka.Message)
			expect.NoError(t, report.TopicPartition.Error)
			placed[count][report.Opaque.(int)] = report.TopicPartition.Partition
		}
	}
	return placed
}

// numberedSources gives each partition one extent, which starts at its number.
func numberedSources(count int32) (sources []source) {
	for number := range count {
		m := mark.New(mark.Identity{}, offsets.Position{}, 1000)
		sources = append(sources, source{&m, extents{{int64(number), 1}}})
	}
	return sources
}

func TestIDsFollowTheKeysOfRealPartitioners(t *testing.T) {
	keys, counts := randomKeys(400), []int32{2, 3, 4, 6, 8, 9, 12}
	for partitioner, name := range map[string]string{"murmur2_random": "murmur2", "consistent_random": "CRC32", "fnv1a_random": "FNV-1a"} {
		placed := placedBy(t, partitioner, keys, counts)
		for i, from := range counts {
			for _, to := range counts[i+1:] {
				proof, stride := newKeyProof(from, to), gcd(from, to)
				for k, key := range keys {
					before, after := placed[from][k], placed[to][k]
					proof.see(key, before, true)
					proof.see(key, before, false)
					proof.see(key, after, false)
					given := gather(numberedSources(from), after, stride).ids
					if before != after && !slices.Contains(given, extent{int64(before), 1}) || len(given) > int(from/stride) {
						t.Fatalf("%s, %d to %d partitions: a key moves from %d to %d, which gets %v", partitioner, from, to, before, after, given)
					}
				}
				if got := proof.proved(); got != name {
					t.Errorf("%s, %d to %d partitions: the keys prove %q", partitioner, from, to, got)
				}
			}
		}
	}
}

func TestKeysThatProveNoPartitioner(t *testing.T) {
	keys := randomKeys(200)
	place := func(key []byte, count uint32) int32 { return int32(partitioners[0].hash(key) % count) }
	elsewhere := keys[slices.IndexFunc(keys, func(key []byte) bool { return place(key, 6) != place(key, 4) && place(key, 6) != place(key, 8) })]
	moved := keys[slices.IndexFunc(keys, func(key []byte) bool { return place(key, 8) != place(key, 4) })]
	seeAll := func(p *keyProof, keys [][]byte, judged bool) {
		for _, key := range keys {
			p.see(key, place(key, 4), judged)
		}
	}
	for name, see := range map[string]func(*keyProof){
		"too few":              func(p *keyProof) { seeAll(p, keys[:leastKeys-1], true) },
		"one key, often":       func(p *keyProof) { seeAll(p, slices.Repeat(keys[:1], 100), true) },
		"only unread ones":     func(p *keyProof) { seeAll(p, keys, false) },
		"one by a third count": func(p *keyProof) { seeAll(p, keys, true); p.see(elsewhere, place(elsewhere, 6), false) },
		"one read, by the new": func(p *keyProof) { seeAll(p, keys, true); p.see(moved, place(moved, 8), true) },
		"a partitioner of ranges": func(p *keyProof) {
			for _, key := range keys {
				p.see(key, int32(key[0]/64), true)
			}
		},
	} {
		proof := newKeyProof(4, 8)
		if see(proof); proof.proved() != "" {
			t.Errorf("%s: the keys prove %s", name, proof.proved())
		}
	}
}

func TestPartitionZeroIsFreedLast(t *testing.T) {
	if got := fmt.Sprint(inTurns([]int32{0, 1, 4}), inTurns([]int32{2, 3})); got != "[[1 4] [0]] [[2 3]]" {
		t.Errorf("the turns are %s", got)
	}
}

func TestMovedIDsKeepTheirWindow(t *testing.T) {
	sources := numberedSources(2)
	sources[0].mark.Tick(5000)
	sources[0].mark.Tick(5900)
	sources[1].mark.Tick(5800)
	added := mark.New(mark.Identity{}, offsets.Position{}, 1)
	added.Unstarted = true
	in := gather(sources, 2, 1)
	in.adopt(&added)
	if horizon := added.HorizonAt(0, 6100); horizon != 5100 {
		t.Errorf("at 6100, the ids up to %d have expired", horizon)
	}
}

func TestAPartitionThatIsBehindGetsNoLaterIDs(t *testing.T) {
	for name, c := range map[string]struct {
		added  bool
		fromMs int64
		// clock is the one that it adopts, and until that of the first id which it does not get.
		clock, until int64
	}{
		"an old one with a backlog":   {false, 100, 100, 1100},
		"an old one with new input":   {false, 6000, 5000, 7000},
		"a new one with late records": {true, 100, 5000, 6000},
		"one with no record":          {false, offsets.NoClock, 5000, mark.Forever},
	} {
		sources := numberedSources(2)
		sources[1].mark.Tick(5000)
		in, next, m := gather(sources, 0, 1), unread{fromMs: c.fromMs}, sources[0].mark
		in.meet(&next, m, c.added)
		if in.adopt(m); m.Clock != c.clock || m.FirstClock != c.clock || next.isBehind(c.until-1) || next.isBehind(c.until) != (c.until != mark.Forever) {
			t.Errorf("%s: it has %+v, and its next record is %+v", name, m.Time, next)
		}
	}
}

func TestUnreadInputIsJudgedForOneWindow(t *testing.T) {
	some := offsets.Range{End: 1}
	all := []unread{{left: some, fromMs: 700}, {fromMs: 100}, {left: some, fromMs: offsets.NoClock}, {left: some, fromMs: 500}}
	if limitMs, limited := judgedBefore(all, 1000, 1500); !limited || limitMs != 1500 {
		t.Errorf("input is judged up to %d (limited: %t)", limitMs, limited)
	}
	for _, windowMs := range []int64{1001, mark.Forever} {
		if limitMs, limited := judgedBefore(all, windowMs, 1500); limited {
			t.Errorf("with a window of %d, input is judged only up to %d", windowMs, limitMs)
		}
	}
}

func TestTheFileOfIDsGivesEachOnceInPiecesOfAnySize(t *testing.T) {
	file, err := newIDFile(&pipeline.Config{StateDir: t.TempDir()})
	expect.NoError(t, err)
	defer file.Close()
	var from extents
	var want []store.Entry
	for i, length := range []int{3, 5, 0, 1, 7} {
		ids := make([]store.Entry, length)
		for n := range ids {
			ids[n] = store.Entry{Digest: store.Sum(fmt.Append(nil, i, n)), Offset: []int64{7, store.Preloaded}[n%2], Clock: int64(n - 1)}
		}
		written, err := file.append(slices.Clone(ids))
		if expect.NoError(t, err); i == 1 {
			continue // Those of another partition.
		}
		for n := 0; n < length; n += 2 {
			ids[n].Offset = store.TakenIn
		}
		from, want = append(from, written), append(want, ids...)
	}
	for size := 1; size <= len(want)+1; size++ {
		var got []store.Entry
		for piece := (store.Piece{}); piece.Done < 1; got = append(got, piece.IDs...) {
			piece, err = file.read(from, piece.Next, size)
			if expect.NoError(t, err); len(piece.IDs) > size {
				t.Fatalf("a piece has %d ids, want at most %d", len(piece.IDs), size)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("pieces of %d give %v, want %v", size, got, want)
		}
	}
}
