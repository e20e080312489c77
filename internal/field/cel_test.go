package field

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"cel.dev/cel-go/common/types/ref"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/test"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/registrytest"
	"example.com/kafka-dedup/stream"
)

// withEverything is a record with a key and headers.
func withEverything(value string) stream.Record {
	record := keyed(`{"ID":7}`, value)
	for _, header := range [][2]string{{"x", "old"}, {"x", "New"}, {"raw", "\xffA"}} {
		record.Headers = append(record.Headers, stream.Header{Name: []byte(header[0]), Value: []byte(header[1])})
	}
	return record
}

const huge = "123456789012345678901234567890"

// celCases pin results, whose digests are stored.
var celCases = []struct {
	source, value string
	want          outcome
}{
	{"key", "", `{"ID":7}`},
	{"key.lowerAscii()", "", `{"id":7}`},
	{"json(key).ID", "", "7"},
	{"headers['x'] + headers.x.upperAscii()", "", "NewNEW"},
	{"headers[?'y'].orValue(key)", "", `{"ID":7}`},
	{"headers['y']", "", ErrAbsent},
	{"key != null ? key : value.id", "", `{"ID":7}`},

	{"value.order.items[1].`a-b`", "\uFEFF" + `{"order":{"items":[0,{"a-b":"\u00e9"}]}}`, "é"},
	{"value.id", "\x00\x00\x00\x00\x01" + `{"id":true}`, "true"},
	{"value[0]", `[1]`, "1"},
	{"value.?id.orValue(value.old)", `{"old":"o"}`, "o"},
	{"value.?id.orValue(value.old)", `{"id":"i"}`, "i"},
	{"value.?id.or(value.?old)", `{}`, ErrAbsent},
	{"[?value.?id, ?value.?old].filter(x, x != null)[0]", `{"id":null,"old":"o"}`, "o"},
	{"has(value.id) ? value.id : value.old", `{"old":"o"}`, "o"},
	{"value.?line.orValue('none')", `{}`, "none"},
	{"value.?a.optMap(a, a.trim())", `{"a":" b "}`, "b"},
	{"value.email.trim().lowerAscii()", `{"email":" Ann@X.Org "}`, "ann@x.org"},
	{"json(value.data).uuid", `{"at":1,"data":"{\"uuid\":\"u1\"}"}`, "u1"},
	{"json(base64.decode(value.data)).id", `{"data":"eyJpZCI6N30="}`, "7"},
	{"base64.decodeUrl(value.a) + bytes(base64.encodeUrl(b'\\xff'))", `{"a":"Pz8_"}`, "???_w=="},
	{"value.split(',')[2]", "a,b,c,d\r\n", "c"},
	{"value.trim().split(',')[2]", "a,b,c\r\n", "c"},
	{"value.split(',')[0]", "17", "17"},
	{"value.split(',')[1]", "[1,2,3]", "2"},
	{"string(value)", `{"a": 1}`, `{"a": 1}`},
	{"json(value).a", `{"a": 1}`, "1"},
	{"value", "plain", "plain"},
	{"value", "\x00\x00\x00\x00\x01123", "\x00\x00\x00\x00\x01123"},
	{"value.matches('^[a-z]+$') && 2 in [1, 2.0]", "abc", "true"},
	{"'%s/%d/%.1f'.format([value.a, value.b, value.c])", `{"a":` + huge + `,"b":2,"c":2.54}`, huge + "/2/2.5"},

	{"value.n", `{"n":` + huge + `}`, huge},
	{"string(value.n) + '/' + string(value.m)", `{"n":9007199254740993,"m":-` + huge + `}`, "9007199254740993/-" + huge},
	{"string(value.n)", `{"n":0.10000000000000000001}`, "0.10000000000000000001"},
	{"value.n", `{"n":7.0}`, "7.0"},
	{"value.n", `{"n":1e999999}`, "1e999999"},
	{"value.n + 1", `{"n":1e999999}`, errLongNumber},
	{"value.n + 1", `{"n":9223372036854775807}`, "9223372036854775808"},
	{"-value.n / 1000 % 1000", `{"n":` + huge + `}`, "-567"},
	{"int(value.n * 100.0)", `{"n":0.29}`, "29"},
	{"value.n / 2.0", `{"n":3}`, "1.5"},
	{"value.n / 3", `{"n":1.0}`, outcome("0." + strings.Repeat("3", 50))},
	{"double(value.n)", `{"n":7.00}`, "7"},
	{"double(value.n)", `{"n":"7.00"}`, "7"},
	{"double(value.n)", `{"n":9007199254740993}`, "9007199254740993"},
	{"int(value.n)", `{"n":"00` + huge + `"}`, huge},
	{"uint(value.n) + 1u", `{"n":18446744073709551615}`, "18446744073709551616"},
	{"value.n == 9007199254740992.0 || value.n <= 9007199254740992.0", `{"n":9007199254740993}`, "false"},
	{"value.a == value.b && type(value.a.x[0]) == double", `{"a":{"x":[1.0],"y":2},"b":{"y":2,"x":[1]}}`, "true"},

	{"timestamp(value.at) + duration('1h')", `{"at":"2026-03-29T01:30:00.5+01:00"}`, "2026-03-29T01:30:00.5Z"},
	{"timestamp(value.at / 1000)", `{"at":1700000000123}`, "2023-11-14T22:13:20Z"},
	{"timestamp(value.at).getHours('+02:00')", `{"at":0}`, "2"},

	{"timestamp(value.day + 'T' + value.time + 'Z')", `{"day":"2026-01-02","time":"03:04:05"}`, "2026-01-02T03:04:05Z"},
	{"json.encode(value.items.map(item, item.sku))", `{"items":[{"sku":"a"},{"sku":1}]}`, `["a",1]`},
	{"value.map(name, name).join()", `{"c":1,"a":2,"b":3}`, "abc"},
	{"headers.map(key, key).join() + {'z':1,'y':2,'w':3}.map(value, value).join()", "", "rawxwyz"},
	{"json.encode([value, b'a', {2: null}])", `{"b":1.50, "a":"\u000a"}`, `[{"a":"\u000a","b":1.50},"YQ==",{"2":null}]`},

	{"headers.raw.lowerAscii()", "", "\xffa"},
	{"value.a.upperAscii()", `{"a":"\ud800a"}`, "\xed\xa0\x80A"},
	{"value.a.substring(0, 1)", `{"a":"\ud800a"}`, errNotUTF8},
	{"headers.raw.reverse()", "", errNotUTF8},
	{"value.a", `{"a":1,"\u0061":2}`, errRepeated},
	{"value.a == 1 || true", `{"a":1,"a":2}`, errRepeated},
	{"size(value)", `{"a":1,"a":2}`, errRepeated},
	{"value.b", `{"a":1,"a":2,"b":3}`, "3"},
	{"value.?id.orValue('none')", `{"id":1`, errNotJSON},
	{"value.id", "\x00\x00\x00\x00\x01\x02a", errNeedsRegistry},
	{"value.id", `{"id":null}`, ErrAbsent},
	{"value.id", `{"id":""}`, ErrAbsent},
	{"value.id", `{"id":[]}`, errContainer},
	{"string(value.id)", `{"id":NaN}`, errNonFinite},
	{"json(value.a).id", `{"a":"secret"}`, errInnerNotJSON},
	{"value.split(',')[2]", "secret", errNoItem},
	{"value[value.a]", `{"a":"secret"}`, errNoKey},
	{"value.a.trim()", `{}`, `the expression asks for the field "a", which is not there`},
	{"int(value.a)", `{"a":"secret"}`, "in the expression, int() fails for this record's string"},
	{"value.a + value.b", `{"a":"secret","b":null}`, "in the expression, the operator + fails for this record's string and null"},
	{"value.a.map(x, x)[0]", `{"a":1}`, "in the expression, a loop fails for this record's int"},
}

func TestExpressions(t *testing.T) {
	for _, each := range celCases {
		if got := idOf(rule(t, "cel:"+each.source), withEverything(each.value)); got != string(each.want) {
			t.Errorf("%s of %q gives %q, want %q", each.source, each.value, got, each.want)
		}
	}
}

func TestFaultyExpressionsAreExplained(t *testing.T) {
	for source, want := range map[string]string{
		"":                                 "the expression is missing",
		"value.a +":                        "at column 10: the expression ends too soon",
		"'é' + vaule.id":                   `at column 7 ("vaule.id"): undeclared reference to 'vaule'`,
		"value.a +\n  now()":               `at line 2, column 6 ("()"): undeclared reference to 'now'`,
		"headers[x]":                       `at column 9 ("x]"): undeclared reference to 'x'; an expression sees key, value and headers`,
		"value.email.toLowerCase()":        "write lowerAscii()",
		"now()":                            "has no clock",
		"value.a.frob()":                   "no such function",
		"value.event-id":                   "write value['event-id']",
		"value.a ?? value.b":               "orValue(value.b)",
		"key || value.b":                   "orValue(value.b)",
		"key.id":                           "as in json(key).id",
		"key + 1":                          "write string(...) around it",
		"value.a,value.b":                  "as in cel:value.a,cel:value.b",
		"value.a \x1b[2J":                  "'?'",
		"[value.a, value.b]":               "a field of its own",
		"'value.id'":                       "the same for every record",
		"key.matches('(')":                 "at column 13",
		"key.matches(value.a)":             "must be written out",
		"timestamp(key).getHours('Local')": `at column 25 ("'Local')"): a time zone must be`,
		"timestamp(key).getDate(value.z)":  "a time zone must be",
		"google.protobuf.Any{}":            "cannot make a message",
		strings.Repeat("key+", 2000):       "longer than 4096 bytes",
	} {
		if _, err := new(Parser).Rule([]string{"cel:" + source}); err == nil || !strings.Contains(err.Error(), want) || strings.ContainsAny(err.Error(), "\n\x1b") {
			t.Errorf("%.40q gives %q, want %q", source, err, want)
		}
	}
	total, err := new(Parser).Field("cel:3")
	expect.NoError(t, err)
	if text, err := total.Take(new(stream.Record)); string(text) != "3" || err != nil {
		t.Errorf("a constant that is no id gives %q, %v", text, err)
	}
}

func TestEverySpellingOfAnExpressionHasOneName(t *testing.T) {
	for want, spellings := range map[string][]string{
		"cel:value.split(',')[2]":       {"cel:value.split(',')[2]", " CEL : value . split( \",\" )\r\n\t[ 2 ] // the third"},
		`"cel:key in['a  b','//']"`:     {"cel: key  in [ 'a  b', \"//\" ]"},
		`"cel:key+\"'\"+r'\\'+'''a'''"`: {`cel:key + "'" + r'\' + '''a'''`},
	} {
		for _, text := range spellings {
			if got := rule(t, text).String(); got != want {
				t.Errorf("%q is named %s, want %s", text, got, want)
			}
		}
	}
}

func TestTheCostOfAnExpressionIsBounded(t *testing.T) {
	record := keyed(strings.Repeat("a", 100_000), `{"l":[`+strings.Repeat("1,", 2000)+`1]}`)
	doubled := "[key]" + strings.Repeat(".map(x, {'a':x,'b':x})", 40)
	for _, source := range []string{
		"size(value.l.filter(a, size(value.l.filter(b, false)) > 0))",
		"value.l.exists(a, value.l.exists(b, value.l.exists(c, false))) || true",
		"size(value.l.map(x, {key: 1}))",
		"size(value.l.map(x, value.l + value.l))",
		"key.replace('a', key)",
		"key.split('').join(key)",
		"key.indexOf(key.substring(50000) + 'b')",
		"key.matches('(a?){1000}b')",
		"[key]" + strings.Repeat(".map(x, x + x)", 40) + "[0]",
		"json.encode(" + doubled + ")",
		doubled + " == " + doubled,
	} {
		e, err := compileExpression(source)
		expect.NoError(t, err)
		const left = 4 << 20 // The whole budget would make the test slow.
		run := evaluation{expression: e, record: &record, spent: baseBudget - left}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err = run.evaluate(func(ref.Val) error { return nil })
		runtime.ReadMemStats(&after)
		if made := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, errTooCostly) || made > 10*left {
			t.Errorf("%.60s gives %v after allocating %d MiB", source, err, made>>20)
		}
	}
}

func TestALargeRecordIsWithinTheBudget(t *testing.T) {
	record := keyed("k", `{"shop":"s","items":[`+strings.Repeat(`{"sku":"abcdefgh","count":12,"note":"some words"},`, 20_000)+`{"sku":"z"}]}`)
	if got := idOf(rule(t, "cel:size(value.items.map(i, value.shop + i.sku).join(','))"), record); got != "200002" {
		t.Errorf("got %s", got)
	}
}

func TestExpressionsReadAvroAndProtobuf(t *testing.T) {
	for _, inHeader := range []bool{false, true} {
		c := newConfluent(t)
		c.inHeader = inHeader
		c.expect("cel:string(value)", c.avro(registrytest.Schema{Text: orderSchema}, &object{
			"paid": true, "weight": float32(0.1), "price": 2.0, "state": "DONE", "hash": [2]byte{'"', 0xff}, "lines": []any{object{"sku": "a"}},
			"tags": object{"y": int64(9007199254740993)}, "gift": object{"shop.Line": object{"sku": "c"}}, "note": nil, "raw": []byte("r"), "id": "A", "count": 0,
		}), `{"paid":true,"weight":0.1,"price":2.0,"state":"DONE","hash":"\"`+"\xff"+`","lines":[{"sku":"a"}],"tags":{"y":9007199254740993},"gift":{"sku":"c"},"note":null,"raw":"r","id":"A","count":0}`)
		text := "Plain"
		c.expect("cel:value.lowerAscii()", c.avro(registrytest.Schema{Text: `"string"`}, &text), "plain")
		c.expect("cel:string(value)", c.proto(&test.NestedMessage{
			Status: test.Status_INACTIVE, MapType: map[string]string{"y": "", "x": "1"}, Inner: &test.NestedMessage_InnerMessage{Id: "i", Ids: []int32{5, -1}},
		}), `{"experiments_active":[],"status":1,"map_type":{"x":"1","y":""},"inner":{"id":"i","ids":[5,-1]}}`)
		c.expect("cel:value.test_uint64", c.proto(&test.TestMessage{TestUint64: 1<<64 - 1}), "18446744073709551615")
	}
	c := newConfluent(t)
	c.Register("json", registrytest.Schema{Type: "JSON", Text: "{}"})
	c.expect("cel:value.id", keyed("k", "\x00\x00\x00\x00\x01"+`{"id":1}`), "1")
	c.expect("cel:value.id", keyed("k", `{"id":2}`), "2")
}

func TestAnExpressionWaitsForItsSchema(t *testing.T) {
	c, record := newConfluent(t), keyed("k", "\x00\x00\x00\x00\x63\x02")
	const text = "cel:value.id == 1 || true"
	var id ID
	if err := c.rule(text).Identify(&record, &id); err == nil || IsUnusable(err) || !id.Registry {
		t.Errorf("an unknown schema gives %v", err)
	}
	if err := ruleOf(t, Schemas{Registry: c.url, UnknownIsBad: true}, text).Identify(&record, &id); !errors.Is(err, ErrUnknownSchema) {
		t.Errorf("an unknown schema that is bad gives %v", err)
	}
	c.expect("cel:key", record, "k")
}

func TestAnExpressionReadsASchemaFile(t *testing.T) {
	ruleFor := func(schema string) Rule {
		return ruleOf(t, Schemas{File: shopFile(t, schema) + "#Order"}, "cel:value.key.a.lowerAscii()")
	}
	avro := ruleOf(t, Schemas{File: writeFiles(t, "r.avsc", recordSchema(`{"name":"id","type":"int"}`).Text)}, "cel:value.id + 1")
	if got := idOf(ruleFor(shopProto), keyed("k", "\x12\x03\x0a\x01A")) + idOf(avro, keyed("k", "\x0e")); got != "a8" {
		t.Errorf("got %s", got)
	}
	union := recordSchema(`{"name":"e","type":[{"type":"record","name":"Made","fields":[]},{"type":"record","name":"shop.Gone","fields":[]}]}`)
	if got := idOf(ruleOf(t, Schemas{File: writeFiles(t, "r.avsc", union.Text)}, "cel:value.e['@type']"), keyed("k", "\x02")); got != "shop.Gone" {
		t.Errorf("a union's branch is %s", got)
	}
	counts := Schemas{File: writeFiles(t, "m.proto", `syntax = "proto3"; message M { map<int32, int32> counts = 1; }`)}
	if got := idOf(ruleOf(t, counts, "cel:value.counts['7']"), keyed("k", "\x0a\x04\x08\x07\x10\x02")); got != "2" {
		t.Errorf("a map with integer keys gives %s", got)
	}
	if name := ruleFor(shopProto).String(); name != ruleFor(shopProto+"\n// A remark.").String() || name == ruleFor(strings.Replace(shopProto, "key = 2", "key = 9", 1)).String() {
		t.Errorf("the name %s does not follow the schema", name)
	}
}

func TestComparedExpressions(t *testing.T) {
	groups := eachAlone(withValues("", `{"a":null}`, `{"a":""}`, `{"a":7}`, `{"a":"7"}`, `{"a":[]}`, `{"a":{}}`, `{"a":[1,2]}`, `{"a":["1,2"]}`,
		`{"a":0.1}`, `{"a":0.10000000000000000001}`, `{"a":"\ud800"}`, `{"a":"\ud801"}`)...)
	groups = append(groups, withValues(`{}`, `{"b":1}`), withValues(`{"a":{"x":1,"y":"é"}}`, `{"a":{"y":"\u00e9", "x":1}}`))
	expectAlike(t, comparedOf(t, Schemas{}, "cel:value.a"), append(groups, []stream.Record{{}})...)
	expectAlike(t, comparedOf(t, Schemas{}, "cel:[value.?a]"), groups[1:]...)
	if _, err := comparedOf(t, Schemas{}, "cel:[value.a, value.b]").Append(nil, &withValues(`{"a":1}`)[0]); !IsUnusable(err) {
		t.Errorf("a failure that could hide a change gives %v", err)
	}
}

func TestExpressionsInARule(t *testing.T) {
	ids, err := new(Parser).Extend(CloudEvents{}, []string{"cel:value.data.lowerAscii()"})
	expect.NoError(t, err)
	typed, err := ids.Typed([]string{"s", "1", "a"})
	expect.NoError(t, err)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			var id ID
			record := keyed("k", `{"specversion":"1.0","type":"t","source":"s","id":"1","data":"A"}`)
			if err := ids.Identify(&record, &id); err != nil || string(id.Bytes) != string(typed) {
				t.Errorf("the id is %q, %v; typed, it is %q", id.Bytes, err, typed)
			}
		})
	}
	group.Wait()
}

func TestCoverageOfExpressions(t *testing.T) {
	for text, want := range map[string]string{
		"cel:json(key).id": "false false 0", "cel:string(value)": "false false 0", "cel:value.a + string(value)": "false false 0",
		"cel:value.lsn": "false true 0", "value,cel:headers.lsn": "true true 1", "cel:key.split('').map(value, value.a)[0]": "false false 0",
	} {
		c := CoverageOf(rule(t, text))
		if got := fmt.Sprint(c.Value, c.Position, len(c.Place)); got != want {
			t.Errorf("%s covers %s, want %s", text, got, want)
		}
	}
}
