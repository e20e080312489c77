package field

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	avro "github.com/confluentinc/confluent-avro-go/v2"

	"example.com/kafka-dedup/internal/testkit/expect"
)

// fuzzSchemas have every Avro type between them.
var fuzzSchemas = []string{
	orderSchema,
	`"string"`,
	`["null","boolean","long","float","double","bytes",{"type":"enum","name":"E","symbols":["A","B"]},{"type":"fixed","name":"F","size":3}]`,
	`{"type":"array","items":{"type":"map","values":{"type":"array","items":"int"}}}`,
	`{"type":"map","values":["null","string",{"type":"record","name":"P","fields":[{"name":"a","type":"int"},{"name":"b","type":"string"}]}]}`,
	recordSchema(`{"name":"day","type":{"type":"int","logicalType":"date"}},
		{"name":"at","type":["null",{"type":"long","logicalType":"timestamp-micros"}]},
		{"name":"sum","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
		{"name":"took","type":{"type":"fixed","name":"D","size":12,"logicalType":"duration"}}`).Text,
	// These values have a constant size, so the walker skips them in one step.
	recordSchema(`{"name":"none","type":"null"}, {"name":"nulls","type":{"type":"array","items":"null"}},
		{"name":"point","type":{"type":"record","name":"geo.Point","fields":[{"name":"x","type":"float"},{"name":"ok","type":"boolean"}]}},
		{"name":"points","type":{"type":"array","items":"geo.Point"}},
		{"name":"empty","type":{"type":"map","values":{"type":"record","name":"Empty","fields":[]}}}, {"name":"id","type":"long"}`).Text,
	recordSchema(`{"name":"next","type":["null","R"]}, {"name":"id","type":"string"}, {"name":"children","type":{"type":"array","items":"R"}}`).Text,
}

var fuzzKeys = []string{"a", "b"}

// FuzzAvroAgainstLibrary checks that the walker finds the same value at every
// path as the library's decoder, in any body that the library decodes.
func FuzzAvroAgainstLibrary(f *testing.F) {
	schemas := make([]avro.Schema, len(fuzzSchemas))
	paths, plans := make([][]path, len(schemas)), make([][]plan, len(schemas))
	random := rand.New(rand.NewPCG(1, 2))
	for i, text := range fuzzSchemas {
		// An id is the value beneath a logical type, and an int is read as a long.
		plain := strings.NewReplacer(`"logicalType"`, `"unused"`, `"int"`, `"long"`).Replace(text)
		var err error
		schemas[i], err = avro.ParseWithCache(plain, "", new(avro.SchemaCache))
		expect.NoError(f, err)
		paths[i] = pathsIn(schemas[i], nil)
		for _, target := range paths[i] {
			plan, err := idFormats.avro.compile([]string{text}, nil, target)
			expect.NoError(f, err)
			plans[i] = append(plans[i], plan)
		}
		for range 30 {
			body := appendRandomAvro(nil, schemas[i], random, 0)
			if _, size := decodeAvro(schemas[i], body); size != len(body) {
				f.Fatalf("the library does not decode the seed %q of schema %d", body, i)
			}
			f.Add(uint8(i), body)
		}
	}
	f.Fuzz(func(t *testing.T, number uint8, body []byte) {
		i := int(number) % len(schemas)
		value, size := decodeAvro(schemas[i], body)
		for j, plan := range plans[i] {
			if _, err := plan.find(body); err != nil && !IsUnusable(err) || err == nil && size >= 0 && size < len(body) {
				t.Fatalf("%v: the whole body gives the error %v", paths[i][j], err)
			}
			if size < 0 {
				continue
			}
			got, err := plan.find(body[:size]) // The library ignores bytes after the value.
			switch {
			case errors.Is(err, errTooDeep) && size >= maxDepth/2:
			case errors.Is(err, errNotAvro) && hasVarint(body, 5): // The library cuts an enum's number to 32 bits.
			case errors.Is(err, errNotAvro), errors.Is(err, errTooDeep), string(got) != textAt(schemas[i], value, paths[i][j]):
				t.Fatalf("%v: the walker gives %q, %v; the library decodes %#v", paths[i][j], got, err, value)
			}
		}
	})
}

var boundedAvro = avro.Config{MaxByteSliceSize: 1 << 12, MaxSliceAllocSize: 1 << 8}.Freeze()

// decodeAvro returns the library's value and how many bytes it took, or -1.
func decodeAvro(schema avro.Schema, body []byte) (value any, size int) {
	if hasVarint(body, 10) {
		return nil, -1 // Such a number can overflow in the library, even as an array's length.
	}
	source := bytes.NewReader(body)
	reader := avro.NewReader(source, 1, avro.WithReaderConfig(boundedAvro))
	if reader.ReadVal(schema, &value); reader.Error != nil {
		return nil, -1
	}
	return value, len(body) - source.Len()
}

// hasVarint reports whether the body may hold a number of at least size bytes.
func hasVarint(body []byte, size int) bool {
	run := 0
	return slices.ContainsFunc(body, func(b byte) bool {
		run = (run + 1) * int(b>>7)
		return run == size-1
	})
}

// pathsIn lists the paths of up to three steps, with a few indexes and map keys.
func pathsIn(schema avro.Schema, prefix path) []path {
	paths := []path{prefix}
	if len(prefix) == 3 {
		return paths
	}
	add := func(child avro.Schema, next step) {
		paths = append(paths, pathsIn(child, append(slices.Clip(prefix), next))...)
	}
	switch schema := schema.(type) {
	case *avro.RefSchema:
		return pathsIn(schema.Schema(), prefix)
	case *avro.UnionSchema:
		for _, branch := range schema.Types() {
			paths = append(paths, pathsIn(branch, prefix)[1:]...)
		}
	case *avro.RecordSchema:
		for _, field := range schema.Fields() {
			add(field.Type(), step{field.Name(), -1})
		}
	case *avro.ArraySchema:
		add(schema.Items(), step{index: 0})
		add(schema.Items(), step{index: 2})
	case *avro.MapSchema:
		for _, key := range fuzzKeys {
			add(schema.Values(), step{key, -1})
		}
	}
	return paths
}

// textAt returns the id at a path in the library's value, or "" if there is none.
func textAt(schema avro.Schema, value any, target path) string {
	members, _ := value.(object)
	switch schema := schema.(type) {
	case *avro.RefSchema:
		return textAt(schema.Schema(), value, target)
	case *avro.UnionSchema:
		for name, inner := range members { // The library wraps some branches in a map from their name.
			branch, _ := schema.Types().Get(name)
			return textAt(branch, inner, target)
		}
	case *avro.RecordSchema:
		for _, field := range schema.Fields() {
			if len(target) > 0 && field.Name() == target[0].name {
				return textAt(field.Type(), members[field.Name()], target[1:])
			}
		}
		return ""
	case *avro.ArraySchema:
		if items, _ := value.([]any); len(target) > 0 && target[0].index < len(items) {
			return textAt(schema.Items(), items[target[0].index], target[1:])
		}
		return ""
	case *avro.MapSchema:
		if len(target) > 0 {
			return textAt(schema.Values(), members[target[0].name], target[1:])
		}
		return ""
	}
	if len(target) > 0 {
		return ""
	}
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Bool, reflect.Int64, reflect.String:
		return fmt.Sprint(value)
	case reflect.Float32, reflect.Float64:
		return strconv.FormatFloat(v.Float(), 'f', -1, v.Type().Bits())
	case reflect.Slice, reflect.Array:
		return fmt.Sprintf("%s", value)
	}
	return ""
}

// appendRandomAvro appends a valid value. Unlike the library's encoder, it mixes
// blocks with and without a size, and repeats map keys.
func appendRandomAvro(dst []byte, schema avro.Schema, random *rand.Rand, depth int) []byte {
	appendBlocks := func(appendItem func([]byte) []byte) []byte {
		for range random.IntN(max(1, 4-depth)) {
			var items []byte
			count := 1 + random.Int64N(2)
			for range count {
				items = appendItem(items)
			}
			if random.IntN(2) == 0 {
				dst = binary.AppendVarint(dst, count)
			} else {
				dst = binary.AppendVarint(binary.AppendVarint(dst, -count), int64(len(items)))
			}
			dst = append(dst, items...)
		}
		return append(dst, 0)
	}
	appendLetters := func(dst []byte, count int) []byte {
		for range count {
			dst = append(dst, 'A'+byte(random.IntN(26)))
		}
		return dst
	}
	switch schema := schema.(type) {
	case *avro.RefSchema:
		return appendRandomAvro(dst, schema.Schema(), random, depth)
	case *avro.UnionSchema:
		branch := random.IntN(len(schema.Types()))
		return appendRandomAvro(binary.AppendVarint(dst, int64(branch)), schema.Types()[branch], random, depth)
	case *avro.RecordSchema:
		for _, field := range schema.Fields() {
			dst = appendRandomAvro(dst, field.Type(), random, depth+1)
		}
		return dst
	case *avro.ArraySchema:
		return appendBlocks(func(dst []byte) []byte { return appendRandomAvro(dst, schema.Items(), random, depth+1) })
	case *avro.MapSchema:
		return appendBlocks(func(dst []byte) []byte {
			key := fuzzKeys[random.IntN(len(fuzzKeys))]
			return appendRandomAvro(append(binary.AppendVarint(dst, int64(len(key))), key...), schema.Values(), random, depth+1)
		})
	case *avro.EnumSchema:
		return binary.AppendVarint(dst, int64(random.IntN(len(schema.Symbols()))))
	case *avro.FixedSchema:
		return appendLetters(dst, schema.Size())
	}
	switch schema.Type() {
	case avro.Null:
		return dst
	case avro.Boolean:
		return append(dst, byte(random.IntN(2)))
	case avro.Long:
		return binary.AppendVarint(dst, int64(random.Uint64())>>(2+random.IntN(62)))
	case avro.Float:
		return appendLetters(dst, 4)
	case avro.Double:
		return appendLetters(dst, 8)
	default:
		size := random.IntN(4)
		return appendLetters(binary.AppendVarint(dst, int64(size)), size)
	}
}
