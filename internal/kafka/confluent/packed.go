package confluent

import (
	"bytes"
	"encoding/binary"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/stream"
)

// compressors has one for each value of compression.type except zstd.
var compressors = sync.OnceValue(func() map[string]kgo.Compressor {
	all := map[string]kgo.Compressor{}
	for name, codec := range map[string]kgo.CompressionCodec{"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression()} {
		all[name], _ = kgo.DefaultCompressor(codec) // It fails only for an unknown codec.
	}
	return all
})

// zstdEncoder has the same window as librdkafka's, and also compresses text that has no
// repeats. The encoder of franz-go does neither.
var zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
	encoder, _ := zstd.NewWriter(nil, // It fails only for a wrong option.
		zstd.WithWindowSize(4<<20), zstd.WithAllLitEntropyCompression(true), zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true))
	return encoder
})

// PackedBytes implements kafka.Producer. A broker checks a batch as it arrives,
// and again if the topic has a compression of its own.
func (p *producer) PackedBytes(record *stream.Record, topic kafka.Config) (about, least int64) {
	const batchFraming = 61
	body := appendField(appendField(nil, record.Key), record.Value)
	for _, header := range record.Headers {
		body = appendField(appendField(body, header.Name), header.Value)
	}
	size := packedBytes(body, p.compression)
	if stored := topic["compression.type"]; stored != "" && stored != "producer" {
		size = max(size, packedBytes(body, stored))
	}
	// Another implementation or level of the codec may save a quarter more than
	// this one has, but not half of what is left.
	return batchFraming + size, batchFraming + size - min((int64(len(body))-size)/4, size/2)
}

func appendField(dst, field []byte) []byte {
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

func packedBytes(body []byte, codec string) int64 {
	packed := body
	if codec == "zstd" {
		packed = zstdEncoder().EncodeAll(body, nil)
	} else if compressor := compressors()[codec]; compressor != nil {
		packed, _ = compressor.Compress(new(bytes.Buffer), body)
	}
	return int64(min(len(packed), len(body)))
}
