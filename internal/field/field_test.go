package field

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/stream"
)

func rule(t testing.TB, texts ...string) Rule {
	t.Helper()
	parsed, err := new(Parser).Rule(texts)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// A rule's name is hashed into every mark, so a change here stops running pipelines.
func TestEverySpellingOfARuleHasOneName(t *testing.T) {
	for want, spellings := range map[string][]string{
		"key":                   {"key", " KEY\r\n"},
		"value":                 {"Value"},
		"header:Trace:Id":       {"HEADER : Trace:Id "},
		"json:a.b[0].c":         {"json:a.b[0].c", "JSON: $.a.b[ 00 ].c", `json:.["a"].["b"].[0]["c"]`},
		"json:[1].$ref":         {"json:$[1].$ref"},
		"key-json:größe":        {`key-json:["gr\u00f6ße"]`},
		`"json:[\"a.b\"].c"`:    {`json:["a.b"].c`},
		`"header:\u00e9 and e"`: {"header:é and e"},
	} {
		for _, text := range spellings {
			if got := rule(t, text).String(); got != want {
				t.Errorf("%q is named %s, want %s", text, got, want)
			}
		}
	}
	if rule(t, "header:a", "key").String() == rule(t, "header:a key").String() {
		t.Error("two rules share a name")
	}
}

func TestBadFieldsAreRefusedWithAnExample(t *testing.T) {
	for _, text := range []string{
		"", "id", "key:a", "header", "header: ", "json", "json:", "json:a..b", "json:a.", "json:a[", "json:a[]", "json:a[-1]",
		"json:a[*]", "json:a[0]b", "json:a]", `json:"a"`, `json:['a']`, `json:["a"`, "json:a[99999999999]",
	} {
		if _, err := new(Parser).Rule([]string{"key", text}); err == nil || !strings.Contains(err.Error(), "order.") {
			t.Errorf("%q gives %v", text, err)
		}
	}
	if _, err := new(Parser).Rule(nil); err == nil {
		t.Error("a rule with no field was accepted")
	}
}

// The digests of these bytes are stored.
func TestAnIDIsItsPartsBehindTheirLengths(t *testing.T) {
	record := &stream.Record{Key: []byte(`{"k":1}`), Value: []byte(`{"v":"xy"}`), Headers: []stream.Header{
		{Name: []byte("h"), Value: []byte("first")}, {Name: []byte("h"), Value: []byte("last")}, {Name: []byte("H"), Value: []byte("other")},
	}}
	got, err := rule(t, "key", "value", "header:h", "json:v", "key-json:k").AppendID([]byte(">"), record)
	if want := ">\x07{\"k\":1}\x0a{\"v\":\"xy\"}\x04last\x02xy\x011"; err != nil || string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCompositePartsDoNotRunTogether(t *testing.T) {
	seen := map[string]bool{}
	for _, parts := range [][2]string{{"a#b", "c"}, {"a", "b#c"}, {"ab", "c"}, {"a", "bc"}, {"c", "ab"}, {"a\x01b", "c"}, {"a", "b\x01c"}} {
		id, err := rule(t, "key", "value").AppendID(nil, &stream.Record{Key: []byte(parts[0]), Value: []byte(parts[1])})
		if err != nil || seen[string(id)] {
			t.Errorf("%q gives %q, %v", parts, id, err)
		}
		seen[string(id)] = true
	}
}

func TestNullAbsentAndEmptyIDsAreNoIDs(t *testing.T) {
	records := []stream.Record{
		{}, {Key: []byte{}, Value: []byte{}}, {Headers: []stream.Header{{Name: []byte("id")}}},
		{Headers: []stream.Header{{Name: []byte("id"), Value: []byte{}}}},
	}
	expectAbsent := func(texts ...string) {
		for _, record := range records {
			if id, err := rule(t, texts...).AppendID(nil, &record); !errors.Is(err, ErrAbsent) {
				t.Errorf("%q of %+v gives %q, %v", texts, record, id, err)
			}
		}
	}
	for _, text := range []string{"key", "value", "header:id", "json:id", "key-json:id"} {
		expectAbsent(text)
	}
	records = nil
	for _, value := range []string{`{"id":null}`, `{"id":""}`, `{}`, `null`} {
		records = append(records, stream.Record{Key: []byte("k"), Value: []byte(value)})
	}
	expectAbsent("key", "json:id")
}

func FuzzPath(f *testing.F) {
	for _, seed := range []string{"a.b[0].c", `$["a.b"][""]`, ".[3]", "$", `[" a\n"].é`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parsePath(text)
		if err != nil {
			return
		}
		if again, err := parsePath(parsed.String()); err != nil || !slices.Equal(again, parsed) {
			t.Fatalf("%q is written %q, which gives %q, %v", text, parsed, again, err)
		}
	})
}
