package field

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
)

func nested(depth int) string {
	return `{"id":1,"x":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
}

var jsonCases = []struct {
	path, payload, id string
	err               error
}{
	{"id", `{"id":"a"}`, "a", nil},
	{"id", " {\r\n\t\"x\" : [ {\"id\":2}, \"}\" ] , \"id\" : \"a\" }\r\n", "a", nil},
	{"a.b[1].c", `{"c":0,"a":{"b":[{"c":1},{"c":2},{"c":3}]}}`, "2", nil},
	{"[0][1]", `[[1,2],[3,4]]`, "2", nil},
	{`["a.b"]`, `{"a":{"b":1},"a.b":2}`, "2", nil},
	{`[""]`, `{"":1}`, "1", nil},
	{"id", "\uFEFF" + `{"id":1}`, "1", nil},
	{"id", "\x00\x00\x00\x01{" + `{"id":1}`, "1", nil},
	{"id", "\x00\x00\x00\x00\x07\uFEFF" + `{"id":1}`, "1", nil},

	{"id", `{"\u0069d":"\u00e9\/\ud83d\uDE00\n\\u0041"}`, "é/😀\n\\u0041", nil},
	{"id", `{"id":"é/😀"}`, "é/😀", nil},
	{"id", `{"id":"\ud800"}`, "\xed\xa0\x80", nil},
	{"id", `{"id":"\ud801\u0041"}`, "\xed\xa0\x81A", nil},
	{"id", "{\"id\":\"\xff\"}", "\xff", nil},
	{"id", `{"id":7}`, "7", nil},
	{"id", `{"id":"7"}`, "7", nil},
	{"id", `{"id":7.0}`, "7.0", nil},
	{"id", `{"id":-1E+400}`, "-1E+400", nil},
	{"id", `{"id":9007199254740993}`, "9007199254740993", nil},
	{"id", `{"id":false}`, "false", nil},
	{"id", `{"id":"null"}`, "null", nil},
	{"id", `{"x":1,"x":2,"id":3}`, "3", nil},
	{"id", nested(maxDepth), "1", nil},

	{"id", `{"ID":1,"x":{"id":1}}`, "", ErrAbsent},
	{"id", `["id"]`, "", ErrAbsent},
	{"[0]", `{"":1,"0":1}`, "", ErrAbsent},
	{"a[2]", `{"a":[0,1]}`, "", ErrAbsent},
	{"a.b", `{"a":"b"}`, "", ErrAbsent},
	{"id", `{"id":{}}`, "", errContainer},
	{"id", `{"id":[1]}`, "", errContainer},
	{"id", `{"id":1,"\u0069d":1}`, "", errRepeated},
	{"a.b", `{"a":{"b":1},"a":{}}`, "", errRepeated},
	{"id", nested(maxDepth + 1), "", errTooDeep},
}

var notJSON = []string{
	" ", "\uFEFF", "\x00", "\x00\x00\x00\x00\x01", `{"id":1`, `{"id":1}x`, `{"id":1}{"id":2}`, "{\"id\":1}\x00", `{"id":1,}`, `{id:1}`,
	`{"id" 1}`, `{"id":01}`, `{"id":1.}`, `{"id":1e}`, `{"id":-}`, `{"id":1,"x":nan}`, `{"id":1,"x":-NaN}`, `{"id":1,"x":Inf}`, `{"id":1,"x":+Infinity}`, `{"id":1,"x":NaNa}`, `{NaN:1}`,
	`{"id":tru}`, `{"id":"\x"}`, `{"id":"\u12"}`,
	`{"id":"\u+123"}`, "{\"id\":\"\n\"}", `{"id":"a\`, `{"id":1,"x":[1,]}`, `{"id":1,"x":[}}`,
}

func find(t *testing.T, pathText, payload string) (string, error) {
	target, err := parsePath(pathText)
	if err != nil {
		t.Fatal(err)
	}
	id, err := findJSON([]byte(payload), target)
	return string(id.bytes), err
}

func TestFindJSON(t *testing.T) {
	for _, test := range jsonCases {
		if id, err := find(t, test.path, test.payload); id != test.id || !errors.Is(err, test.err) {
			t.Errorf("%s of %.80q gives %q, %v; want %q, %v", test.path, test.payload, id, err, test.id, test.err)
		}
	}
	for _, payload := range notJSON {
		if id, err := find(t, "id", payload); !errors.Is(err, errNotJSON) {
			t.Errorf("%q gives %q, %v", payload, id, err)
		}
	}
}

func TestPlainJSONIsReadWithoutAllocating(t *testing.T) {
	payload, target := []byte(`{"note":"\u00e9\n","n":[1.5,null],"order":{"id":"a"}}`), path{{"order", -1}, {"id", -1}}
	if allocations := testing.AllocsPerRun(10, func() { _, _ = findJSON(payload, target) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// standardID is findJSON by encoding/json, for valid JSON. It gives "" for no id.
func standardID(t *testing.T, text []byte, target path) string {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		t.Fatal(err)
	}
	for _, next := range target {
		object, _ := value.(map[string]any)
		array, _ := value.([]any)
		if value = nil; next.index < 0 {
			value = object[next.name]
		} else if next.index < len(array) {
			value = array[next.index]
		}
	}
	switch value.(type) {
	case string, json.Number, bool:
		return fmt.Sprint(value)
	}
	return ""
}

var stringOrNonFinite = regexp.MustCompile(`"(?s:[^"\\]|\\.)*"|NaN|-?Infinity`)

// withoutNonFinite puts null for each number that only Python writes.
func withoutNonFinite(text []byte) []byte {
	return stringOrNonFinite.ReplaceAllFunc(text, func(word []byte) []byte {
		if word[0] == '"' {
			return word
		}
		return []byte(" null ")
	})
}

func TestNumbersAsPythonWritesThem(t *testing.T) {
	for _, word := range []string{"NaN", "Infinity", "-Infinity"} {
		for _, test := range []struct {
			ids         Identifier
			value, want string
		}{
			{rule(t, "json:id"), `{"id":"m1","temp":WORD}`, "m1"},
			{rule(t, "json:a[1].id"), `{"a": [WORD, {"t": [WORD], "id": 7}]}`, "7"},
			{rule(t, "content"), `{"temp": WORD, "id": "m1"}`, `{"id":"m1","temp":WORD}`},
			{rule(t, "content-except:temp"), `{"temp": WORD, "id": "m1"}`, `{"id":"m1"}`},
			{CloudEvents{}, `{"specversion":"1.0","source":"/s","id":"A","data":{"temp":WORD}}`, "/s A"},
			{new(Parser).Debezium(), `{"after":{"t":WORD},"source":{"lsn":5},"op":"u"}`, `u     5       k  {"t":WORD}`},
			// A missing id must not make two events one.
			{rule(t, "json:id"), `{"id":WORD}`, string(errNonFinite)},
			{rule(t, "content"), `WORD`, string(ErrAbsent)},
		} {
			record := keyed("k", strings.ReplaceAll(test.value, "WORD", word))
			expect.Equal(t, string(record.Value), idOf(test.ids, record), strings.ReplaceAll(test.want, "WORD", word))
			if id := new(ID); test.ids.Identify(&record, id) == nil && !id.Widened {
				t.Errorf("%s is not marked as widened", record.Value)
			}
		}
	}
}

func FuzzJSONAgreesWithTheStandardLibrary(f *testing.F) {
	for _, test := range jsonCases {
		f.Add(test.path, []byte(test.payload))
	}
	f.Add("a[1]", []byte(`{"a":[NaN,"NaN",-Infinity],"b":Infinity}`))
	for _, payload := range notJSON {
		f.Add("id", []byte(payload))
	}
	f.Fuzz(func(t *testing.T, pathText string, payload []byte) {
		// encoding/json turns broken Unicode into U+FFFD, so there the two are meant to differ.
		target, err := parsePath(pathText)
		if err != nil || len(payload) == 0 || strings.ContainsRune(fmt.Sprint([]step(target)), '\uFFFD') {
			return
		}
		found, err := findJSON(payload, target)
		if errors.Is(err, errTooDeep) || errors.Is(err, errRepeated) {
			return
		}
		id, text := found.bytes, withoutNonFinite(unwrap(payload))
		if err == nil && found.widened == json.Valid(unwrap(payload)) {
			t.Fatalf("widened is %t", found.widened)
		}
		valid := json.Valid(text)
		if valid == errors.Is(err, errNotJSON) {
			t.Fatalf("valid is %t, but the error is %v", valid, err)
		}
		if !valid {
			return
		}
		want := standardID(t, text, target)
		if want != string(id) && (len(id) == 0 || !strings.ContainsRune(want, '\uFFFD')) {
			t.Fatalf("got %q, %v; want %q", id, err, want)
		}
	})
}

func TestEveryByteIsJudgedAtEveryPlaceInAString(t *testing.T) {
	for at := range 20 {
		for c := range 256 {
			text, want := bytes.Repeat([]byte("é !#[]"), 3)[:20], 20
			if text[at] = byte(c); c < ' ' || c == '"' || c == '\\' {
				want = at
			}
			if got := skipPlain(text, 0); got != want {
				t.Fatalf("%q is plain up to %d, want %d", text, got, want)
			}
		}
	}
}
