package field

import (
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

// checkExpression fails if cel-go has had to recover from a panic, or if two runs differ.
func checkExpression(t *testing.T, e *expression, record stream.Record) string {
	if _, _, err := e.program.Eval(&evaluation{expression: e, record: &record}); err != nil && strings.HasPrefix(err.Error(), "internal error") {
		t.Fatal(err)
	}
	if _, err := e.compare(nil, &record); err != nil && !IsUnusable(err) {
		t.Fatal(err)
	}
	ids := Rule{{take: e.take}}
	got := idOf(ids, record)
	if again := idOf(ids, record); again != got || strings.HasPrefix(got, "wait: ") && !strings.Contains(string(record.Value), "wait") {
		t.Fatalf("got %q, then %q", got, again)
	}
	return got
}

func FuzzExpressionsMeanWhatTheirNamesDo(f *testing.F) {
	for _, each := range celCases {
		f.Add(each.source, each.value)
	}
	f.Fuzz(func(t *testing.T, source, value string) {
		e, err := compileExpression(source)
		if err != nil {
			return
		}
		if fields := Split([]string{"cel:" + source + "\n,key"}); len(fields) != 2 || fields[1] != "key" {
			t.Fatalf("it is split into %q", fields)
		}
		named, err := compileExpression(compactExpression(source))
		expect.NoError(t, err)
		if got, want := checkExpression(t, named, withEverything(value)), checkExpression(t, e, withEverything(value)); got != want {
			t.Fatalf("%s gives %q, want %q", compactExpression(source), got, want)
		}
	})
}

func FuzzExpressionsTakeAnyRecord(f *testing.F) {
	var compiled []*expression
	for i, each := range celCases {
		e, err := compileExpression(each.source)
		expect.NoError(f, err)
		compiled = append(compiled, e)
		f.Add(uint8(i), each.value)
	}
	inCEL, inJSON := rule(f, "cel:value.a"), rule(f, "json:a")
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		record := withEverything(value)
		checkExpression(t, compiled[int(which)%len(compiled)], record)
		got, err := inCEL.AppendID(nil, &record)
		want, wantErr := inJSON.AppendID(nil, &record)
		if string(got) != string(want) || (err == nil) != (wantErr == nil) {
			t.Fatalf("cel: gives %q, %v, and json: gives %q, %v", got, err, want, wantErr)
		}
	})
}

// Whatever is written as JSON must be JSON, and hold what a path finds in the payload.
func FuzzSchemasAreWrittenAsJSON(f *testing.F) {
	f.Add(true, shopProto, []byte("\x0a\x01A\x3a\x08\x0a\x01k\x12\x03\x0a\x01A\x32\x01B"))
	f.Add(true, `message M { optional string id = 1; repeated float f = 2; map<int32, M> m = 3; map<bool, double> d = 4; optional group G = 5 {} }`,
		[]byte("\x0a\x01A\x12\x04abcd\x1a\x02\x08\x01\x22\x00\x2b\x2c"))
	f.Add(false, recordSchema(`{"name":"id","type":"string"},{"name":"a","type":{"type":"map","values":["null","R","float"]}}`).Text, []byte("\x02A\x02\x02k\x04abcd\x00"))
	f.Fuzz(func(t *testing.T, isProto bool, schema string, body []byte) {
		whole, part := documentFormats.avro, idFormats.avro
		if isProto {
			whole, part = documentFormats.proto, idFormats.proto
		}
		plan, err := whole.compile([]string{schema}, []int{0}, nil)
		if err != nil {
			return
		}
		text, err := plan.find(body)
		if err != nil {
			if !IsUnusable(err) {
				t.Fatal(err)
			}
			return
		}
		got, err := findJSON(text, path{{"id", -1}})
		if err == errNotJSON { //nolint:errorlint // It is never wrapped.
			t.Fatalf("%q is not JSON", text)
		}
		if plan, planErr := part.compile([]string{schema}, []int{0}, path{{"id", -1}}); err == nil && planErr == nil {
			if want, err := plan.find(body); err == nil && !strings.HasPrefix(string(got.bytes), string(want)) { // A float gains a point.
				t.Fatalf("%q has the id %q, want %q", text, got.bytes, want)
			}
		}
	})
}
