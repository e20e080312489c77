package field

import (
	"math"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/test"
	"google.golang.org/protobuf/types/known/timestamppb"

	"example.com/kafka-dedup/internal/field/registry"
	"example.com/kafka-dedup/internal/testkit/registrytest"
	"example.com/kafka-dedup/stream"
)

func TestProtobufOfConfluentsSerializer(t *testing.T) {
	inner := &test.NestedMessage_InnerMessage{Id: "inner", Ids: []int32{5, 300, -1}}
	nested := &test.NestedMessage{
		UserId: &test.UserId{UserId: &test.UserId_OtherUserId{}}, ExperimentsActive: []string{"a", "b"}, Status: test.Status_INACTIVE,
		UpdatedAt: &timestamppb.Timestamp{Seconds: 99}, MapType: map[string]string{"x": "1", "y": "2"}, Inner: inner,
	}
	// Its schema refers to another.
	scalars := &test.DependencyMessage{TestMesssage: &test.TestMessage{
		TestString: "s", TestBool: true, TestBytes: []byte("b"), TestDouble: 2.5, TestFloat: 0.1, TestFixed32: math.MaxUint32, TestFixed64: 7,
		TestInt32: -1, TestInt64: math.MinInt64, TestSfixed32: -2, TestSfixed64: -3, TestSint32: -4, TestSint64: -5, TestUint64: math.MaxUint64,
	}}
	inEachPlace(t, func(_ *testing.T, c *confluent, prefix string) {
		type byPath = map[string]outcome
		for _, each := range []struct {
			message any
			within  string
			want    byPath
		}{
			{&test.Author{Name: "first"}, "", byPath{"name": "first", "id": ErrAbsent, "size": errNotInSchema}},
			{&test.Pizza{Size: "second"}, "", byPath{"size": "second"}},
			{inner, "", byPath{"id": "inner"}},
			{nested, "", byPath{
				"user_id.other_user_id": "0", "experiments_active[1]": "b", "status": "1", "updated_at.seconds": "99", "map_type.y": "2", "inner.ids[1]": "300",
				"inner.ids[2]": "-1", "inner.ids[3]": ErrAbsent, "map_type.z": ErrAbsent, "complex_type.one_id": ErrAbsent,
				"inner": errContainer, "inner.ids": errContainer, "status.x": errNotInSchema, "status[0]": errNotInSchema,
			}},
			{scalars, "test_messsage.test_", byPath{
				"string": "s", "bool": "true", "bytes": "b", "double": "2.5", "float": "0.1", "fixed32": "4294967295", "fixed64": "7", "int32": "-1",
				"int64": "-9223372036854775808", "sfixed32": "-2", "sfixed64": "-3", "sint32": "-4", "sint64": "-5", "uint64": "18446744073709551615",
			}},
		} {
			record := c.proto(each.message)
			for path, want := range each.want {
				c.expect(prefix+"proto:"+each.within+path, record, want)
			}
		}
	})
}

const shopProto = `syntax = "proto3"; package shop.v1;
import "validate/validate.proto"; import "shop/key.proto"; import "google/protobuf/wrappers.proto";
message Order {
  string id = 1 [(validate.rules).string.uuid = true];
  shop.Key key = 2;
  google.protobuf.StringValue wrapped = 3;
  oneof choice { string left = 4; string right = 5; }
  missing.Type elsewhere = 6;
  map<string, Line> lines = 7;
  message Line { string id = 1; }
  message Refund { string id = 2; }
}
message Other {}`

func shopFile(t testing.TB, text string) string {
	return writeFiles(t, "shop/v1/shop.proto", text, "shop/key.proto", `syntax = "proto3"; package shop; message Key { string a = 1; string b = 2; }`)
}

func TestProtobufFromAFile(t *testing.T) {
	schemas := Schemas{File: shopFile(t, "\uFEFF"+strings.ReplaceAll(shopProto, "\n", "\r\n")) + "#Order"}
	for name, test := range map[string]struct {
		path, body string
		want       outcome
	}{
		"the last scalar counts": {"id", "\x0a\x01A\x0a\x01B", "B"},
		"messages merge":         {"key.a", "\x12\x03\x0a\x01A\x0a\x01x\x12\x03\x12\x01B", "A"},
		"a oneof is cleared":     {"left", "\x22\x01A\x2a\x01B", ErrAbsent},
		"a wrapper":              {"wrapped.value", "\x1a\x03\x0a\x01A", "A"},
		"a message in a map":     {"lines.k.id", "\x3a\x08\x0a\x01k\x12\x03\x0a\x01A", "A"},
		"an unknown field":       {"id", "\xf8\x01\x05\x0a\x01A", "A"},
		"cut short":              {"id", "\x0a\x01A\x22\x05B", errNotProto},
		"another type":           {"id", "\x08\x01", errNotProto},
	} {
		record := stream.Record{Value: []byte(test.body)}
		if got := idOf(ruleOf(t, schemas, "proto:"+test.path), record); got != string(test.want) || string(record.Value) != test.body {
			t.Errorf("%s: got %q, and the record is now %q", name, got, record.Value)
		}
	}
}

func TestProtobufRuleChangesWithItsFieldAlone(t *testing.T) {
	nameAfter := func(old, replacement string) string {
		return ruleOf(t, Schemas{File: shopFile(t, strings.Replace(shopProto, old, replacement, 1)) + "#shop.v1.Order"}, "proto:id").String()
	}
	if same := nameAfter("", ""); same != nameAfter("right = 5", "right = 9") || same == nameAfter("id = 1", "id = 9") {
		t.Error("the rule's name does not follow the id's field")
	}
}

func TestFaultyFilesAreExplained(t *testing.T) {
	shop := shopFile(t, shopProto)
	for want, test := range map[string]struct{ file, field string }{
		"schema file for values": {"", "avro:id"},
		"schema file for keys":   {shop, "key-proto:id"},
		"no such file":           {shop + "x", "avro:id"},
		"must be JSON":           {shop, "avro:id"},
		"which of its messages":  {shop, "proto:id"},
		"Nothing is not defined": {shop + "#Nothing", "proto:id"},
		"missing.Type":           {shop + "#Order", "proto:elsewhere.id"},
		"no such field":          {shop + "#Order", "proto:nothing"},
		"syntax error":           {shopFile(t, "message {"), "proto:id"},
	} {
		if _, err := parserOf(t, Schemas{File: test.file}).Field(test.field); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gives %v, want %q", test, err, want)
		}
	}
}

// Order's nested messages are the map's entry, Line and Refund to one
// serializer, and Line and Refund to another.
func TestMessageIndexesAreNeverGuessed(t *testing.T) {
	c := newConfluent(t)
	c.Register("shop", registrytest.Schema{Type: registry.Protobuf, Text: shopProto})
	for indexes, want := range map[string]outcome{
		"\x04\x00\x00": "line", "\x04\x00\x04": "refund", "\x04\x00\x02": errNoMessage, "\x02\x08": errNoMessage, "\x01": errNoSchemaID,
	} {
		c.expect("proto:id", stream.Record{Value: []byte("\x00\x00\x00\x00\x01" + indexes + "\x0a\x04line\x12\x06refund")}, want)
	}
}

func FuzzProtobuf(f *testing.F) {
	for _, path := range []string{"id", "wrapped.value", "lines.k.id", "left"} {
		f.Add(shopProto, path, []byte("\x00\x00\x00\x00\x01\x00\x0a\x01A\x3a\x08\x0a\x01k\x12\x03\x0a\x01A"))
	}
	f.Fuzz(func(t *testing.T, schema, pathText string, framed []byte) {
		target, err := parsePath(pathText)
		size, indexes := readFrame(framed, registry.Protobuf, nil)
		if err != nil || size == 0 {
			return
		}
		plan, err := idFormats.proto.compile([]string{schema}, indexes, target)
		if err != nil {
			return
		}
		before := string(framed)
		if _, err := plan.find(framed[size:]); err != nil && !IsUnusable(err) || string(framed) != before {
			t.Fatalf("the error is %v, and the payload is now %q", err, framed)
		}
	})
}
