package admin

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"hash/fnv"
	"math"
	"slices"
	"sync"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/stream"
)

// If producers put a key on partition hash(key) mod n, then its old and its new partition are
// equal modulo the greatest common divisor of the two counts. This file finds out whether they do.

const (
	// sampleOffsets are read before a partition's position.
	sampleOffsets = 64
	// leastKeys would fit a hash by chance less than once in 4 billion times.
	leastKeys = 32
)

type partitioner struct {
	name string
	hash func(key []byte) uint32
}

// partitioners are the defaults of Java, librdkafka and Sarama, and Sarama's other way with the sign.
var partitioners = []partitioner{
	{"murmur2", func(key []byte) uint32 { return murmur2(key) & math.MaxInt32 }},
	{"CRC32", crc32.ChecksumIEEE},
	{"FNV-1a", func(key []byte) uint32 { hash := fnv1a(key); return min(hash, -hash) }},
	{"FNV-1a", func(key []byte) uint32 { return fnv1a(key) & math.MaxInt32 }},
}

// keyProof narrows down the partitioners that fit every key.
type keyProof struct {
	from, to int32
	fitting  []partitioner
	// judged has the checksums of some keys that the pipeline has read.
	judged map[uint32]bool
}

func newKeyProof(from, to int32) *keyProof {
	return &keyProof{from, to, slices.Clone(partitioners), map[uint32]bool{}}
}

// see takes a record's key. One that is unread may have been placed by either count.
func (p *keyProof) see(key []byte, partition int32, judged bool) {
	if len(key) == 0 {
		return // It has no id.
	}
	p.fitting = slices.DeleteFunc(p.fitting, func(candidate partitioner) bool {
		hash := candidate.hash(key)
		return hash%uint32(p.from) != uint32(partition) && (judged || hash%uint32(p.to) != uint32(partition)) //rule:every-key-fits
	})
	if judged && len(p.judged) < leastKeys {
		p.judged[crc32.ChecksumIEEE(key)] = true
	}
}

// proved returns the partitioner's name, or "".
func (p *keyProof) proved() string {
	if len(p.judged) < leastKeys { //rule:enough-keys
		return ""
	}
	if len(p.fitting) == 0 {
		return ""
	}
	return p.fitting[0].name
}

// findStride leaves the stride at 1 unless the id is the key and the keys prove a partitioner.
// It reads every unread key, since the input may have had a third partition count meanwhile.
func (g *Growth) findStride(ctx context.Context) error {
	stride, pending := gcd(g.From, g.To), g.only(g.isPending)
	grewTwice := slices.ContainsFunc(pending, func(n int32) bool { return g.countOf(n) != g.From })
	if stride == 1 || grewTwice || g.session.Config.Rule != "key" {
		return nil
	}
	proof := newKeyProof(g.From, g.To)
	var seeing sync.Mutex
	err := g.each(ctx, pipeline.RebuildsAtOnce, pending, func(ctx context.Context, number int32) error {
		input, err := g.session.Cluster.Bounds(ctx, g.Topic, number)
		if err != nil {
			return err
		}
		position := input.Start
		if m := g.marks[number]; m != nil {
			position = min(m.Input, input.End)
		}
		input.Start = max(input.Start, position-sampleOffsets)
		return g.scanInput(ctx, number, input, func(record *stream.Record) error {
			seeing.Lock()
			defer seeing.Unlock()
			if proof.see(record.Key, number, record.Offset < position); len(proof.fitting) == 0 {
				return kafka.ErrEnough
			}
			return nil
		})
	})
	if g.Partitioner = proof.proved(); g.Partitioner != "" {
		g.stride = stride
	}
	return err
}

func gcd(a, b int32) int32 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func fnv1a(key []byte) uint32 {
	hash := fnv.New32a()
	hash.Write(key)
	return hash.Sum32()
}

// murmur2 is MurmurHash2 with Kafka's seed. The Kafka client has it, but does not export it.
func murmur2(key []byte) uint32 {
	const seed, factor = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := binary.LittleEndian.Uint32(key) * factor
		hash = hash*factor ^ (word^word>>24)*factor
	}
	if len(key) > 0 {
		var last [4]byte
		copy(last[:], key)
		hash = (hash ^ binary.LittleEndian.Uint32(last[:])) * factor
	}
	hash = (hash ^ hash>>13) * factor
	return hash ^ hash>>15
}
