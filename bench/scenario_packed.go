package main

import (
	"bytes"
	"context"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// packing describes values that are one byte over and over.
type packing struct {
	Codec string `json:"codec"`
	// BatchBytes is the size of a batch before it is compressed.
	BatchBytes int32 `json:"batch_bytes"`
	// From is the offset before which the values are ordinary ones.
	From int64 `json:"from"`
}

var codecs = map[string]kgo.CompressionCodec{
	"": kgo.Lz4Compression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
}

func (s *sequence) appendPacked(dst []byte, offset int64) []byte {
	full := len(dst) + s.ValueBytes
	dst = append(strconv.AppendInt(append(dst, valuePrefix...), offset, 10), ',')
	return append(dst, bytes.Repeat([]byte{' '}, full-len(dst))...)
}

// packed unpacks 800 MB, whatever the standard size. The rebuild reads them again as lz4.
func packed(ctx context.Context, b *bench) ([]*table, error) {
	const budgetMiB, records = 256, 80_000
	t := budgetTable("packed", budgetMiB, records)
	for _, shape := range []struct {
		name       string
		partitions int32
		packing    packing
	}{
		{"zstd", 1, packing{"zstd", 1 << 20, 0}},
		{"gzip", 1, packing{"gzip", 1 << 20, 0}},
		{"lz4", 1, packing{"lz4", 1 << 20, 0}},
		{"zstd after ordinary records, 4 partitions", 4, packing{"zstd", 1 << 20, records / 40}},
		{"zstd, 48 partitions", 48, packing{"zstd", 1 << 20, 0}},
		{"zstd in batches of 16 MiB, 16 partitions", 16, packing{"zstd", 16 << 20, 0}},
	} {
		w := workload{Records: records, Partitions: shape.partitions, Active: shape.partitions, ValueBytes: 10_000, Packing: shape.packing}
		r, err := b.trial(ctx, dedup(memoryFlag(budgetMiB)...).named(shape.name), w, loseDisk)
		if err != nil {
			return []*table{t}, err
		}
		t.addPeaks(r, budgetMiB)
	}
	return []*table{t}, nil
}
