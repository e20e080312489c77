package field

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

func valued(value string) stream.Record { return stream.Record{Value: []byte(value)} }

// The digests of these forms are stored.
func TestContentIgnoresOrderSpellingAndNamedFields(t *testing.T) {
	ids := rule(t, `content-except: sentAt, meta.retry ,items.retry,["a,b"]`)
	large := func(order string) string { return fmt.Sprintf(order, `"a":"`+strings.Repeat("x", 5000)+`"`, `"b":1`) }
	for want, values := range map[outcome][]string{
		`{"a":1,"b":[2,"é"]}`:                        {`{"a":1,"b":[2,"é"]}`, "\uFEFF{ \"b\" : [ 2, \"\\u00e9\" ],\r\n\"sentAt\":{\"x\":[]}, \"\\u0061\":1,\"a,b\":0}"},
		`{"meta":{"sentAt":1}}`:                      {`{"meta":{"retry":2,"sentAt":1}}`},
		`{"items":[{"n":1},{}]}`:                     {`{"items":[{"retry":1,"n":1},{"retry":2}]}`},
		`{"a":"\",\"b\":\"\\"}`:                      {`{"a":"\u0022,\"b\":\"\u005c"}`},
		`[7,7.0,"7",null,[]]`:                        {`[7, 7.0, "7", null, [ ]]`},
		outcome(idOf(ids, valued(large(`{%s,%s}`)))): {large(`{%[2]s, %[1]s}`)},
		ErrAbsent:   {``, `{}`, `null`, `{"sentAt":1}`},
		errRepeated: {`{"x":{"a":1,"a":1}}`},
		errTooDeep:  {nested(maxDepth + 1)},
		errNotJSON:  notJSON,
	} {
		for _, value := range values {
			if got := idOf(ids, valued(value)); got != string(want) {
				t.Errorf("%.80q gives %.80q, want %.80q", value, got, want)
			}
		}
	}
	if idOf(ids, valued(large(`{%s,%s}`))) == idOf(ids, valued(large(`{%s,%s0}`))) {
		t.Error("two large objects share an id")
	}
}

func TestContentRuleHasOneName(t *testing.T) {
	if a, b := rule(t, "content-except:b,a.x"), rule(t, "Content-Except: $.a.x , b,b"); a.String() != b.String() || a.String() == rule(t, "content").String() {
		t.Errorf("the names are %v and %v", a, b)
	}
	for _, text := range []string{"content:a", "content-except", "content-except:a,", "content-except:a[0].b"} {
		if _, err := new(Parser).Field(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestTypedIDIsThatOfTheRecord(t *testing.T) {
	event := change1(`"op":"u"`, `"lsn":5`)
	converted := string(structured("k", postgresEvent("c", 5, "null", 1)).Value)
	for _, test := range []struct {
		ids   Identifier
		value string
		typed []string
	}{
		{rule(t, "key", "json:id"), `{"id":7}`, []string{"k", "7"}},
		{rule(t, "content-except:t"), `{"a":1,"b":2,"t":3}`, []string{`{"b":2, "a":1}`}},
		{CloudEvents{}, `{"specversion":"1.0","id":"1","source":"/s"}`, []string{"/s", "1"}},
		{new(Parser).Debezium(), event, []string{"k", event}},
		{new(Parser).Debezium(), "", []string{"k", "null"}},
		{CloudEvents{}, converted, []string{"k", converted}},
		{extend(t, CloudEvents{}, "json:n"), `{"specversion":"1.0","id":"1","source":"/s","n":7}`, []string{"/s", "1", "7"}},
		{extend(t, new(Parser).Debezium(), "json:after.v"), event, []string{"k", event, "x"}},
		{extend(t, new(Parser).Debezium(), "json:after.v"), "", []string{"k", "null", "x"}},
	} {
		var id ID
		expect.NoError(t, test.ids.Identify(&stream.Record{Key: []byte("k"), Value: []byte(test.value)}, &id))
		if typed, err := test.ids.Typed(test.typed); err != nil || !bytes.Equal(typed, id.Bytes) {
			t.Errorf("%v: typed is %q, %v; want %q", test.ids, typed, err, id.Bytes)
		}
		if _, err := test.ids.Typed(append(test.typed, "more")); err == nil {
			t.Errorf("%v takes a part too many", test.ids)
		}
	}
}

// FuzzContent has encoding/json write the text again, in its own order and spelling.
func FuzzContent(f *testing.F) {
	for _, test := range jsonCases {
		f.Add([]byte(test.payload))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		content, err := canonicalJSON(text, nil)
		if errors.Is(err, errTooDeep) || errors.Is(err, errRepeated) {
			return
		}
		if json.Valid(withoutNonFinite(text)) != (err == nil) {
			t.Fatalf("the error is %v", err)
		}
		if err != nil || content.widened || !utf8.Valid(content.bytes) || len(text) > maxPlainObjectBytes {
			return
		}
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		var value any
		expect.NoError(t, decoder.Decode(&value))
		rewritten, err := json.Marshal(value)
		expect.NoError(t, err)
		if again, err := canonicalJSON(rewritten, nil); err != nil || !bytes.Equal(again.bytes, content.bytes) {
			t.Fatalf("%q and then %q, %v", content.bytes, again.bytes, err)
		}
	})
}
