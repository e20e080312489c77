package samplefile

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/stream"
)

func read(t *testing.T, text string, format Format) *File {
	t.Helper()
	f, err := Read(strings.NewReader(text), format)
	expect.NoError(t, err)
	return f
}

// valuesOf gives each value with its line, and with its number if it has one.
func valuesOf(f *File) string {
	var all []string
	for _, r := range f.Records {
		all = append(all, strings.Replace(fmt.Sprintf("%d#%d=%s", r.Line, r.Item, r.Value), "#0", "", 1))
	}
	return strings.Join(all, " ")
}

func TestValuesAreReadHoweverTheyAreLaidOut(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("{\"a\":\"é\"}\r\n{}\r\n")
	expect.NoError(t, err)
	for _, c := range []struct {
		text   string
		format Format
		want   string
	}{
		{"{\"a\":1}\n{\"a\": 2}\n", "", `1={"a":1} 2={"a": 2}`},
		{"\uFEFF{\"a\":1}\r\n\r\n \t\r\n {} \r{}\n\uFEFF{}", "", `1={"a":1} 4={} 5={} 6={}`},
		{utf16, "", `1={"a":"é"} 2={}`},
		{"{\n  \"a\": [1,\n 2]\n}\n\n{\n  \"a\": 9007199254740993\n}", "", `1={"a":[1,2]} 6={"a":9007199254740993}`},
		{`{"a":1}{"a":2}`, "", `1#1={"a":1} 1#2={"a":2}`},
		{"[\n  {\n    \"a\": 1\n  },\n  7\n]\n", "", `2={"a":1} 5=7`},
		{`[{"a":1},{"a":2}]`, Array, `1#1={"a":1} 1#2={"a":2}`},
		{"[1,2]\n[3]", "", `1=[1,2] 2=[3]`},
		{"{\"a\":NaN}\n{\"a\":\n{}", "", `1={"a":NaN} 2={"a": 3={}`},
		{"a,1\n b,2", "", `1=a,1 2= b,2`},
		{"{}\n1 2", "", `1={} 2=1 2`},
		{"{\n}", Lines, `1={ 2=}`},
		{`{"partition":0,"offset":1,"payload":"x"}`, Lines, `1={"partition":0,"offset":1,"payload":"x"}`},
		{`{"partition":0,"offset":1,"payload":"x","id":1}`, "", `1={"partition":0,"offset":1,"payload":"x","id":1}`},
		{`{"partition":0,"offset":1,"payload":"x","id":1,"tstype":"create"}`, "", `1=x`},
		{`{"key":"k","payload":"x"}`, "", `1={"key":"k","payload":"x"}`},
		{`{"key":"k","payload":"x"}`, Kcat, `1=x`},
		{`[{"partition":0,"offset":1,"payload":"x"}]`, "", `1=x`},
		{"{\n\"partition\":0,\"offset\":1,\"payload\":{\n\"a\": 1}}", "", `1={"a":1}`},
	} {
		expect.Equal(t, c.text, valuesOf(read(t, c.text, c.format)), c.want)
	}
}

func TestOneLineWithAnArrayIsOneRecordInDoubt(t *testing.T) {
	f := read(t, `[{"a":1},{"a":2}]`+"\n", "")
	expect.Equal(t, "the file", fmt.Sprint(valuesOf(f), " ", f.MayBeArray), `1=[{"a":1},{"a":2}] true`)
}

func TestALongLineIsRead(t *testing.T) {
	long := `{"a":"` + strings.Repeat("x", 2<<20) + `"}`
	expect.Equal(t, "the length", len(read(t, "{}\n"+long, "").Records[1].Value), len(long))
}

// The file is what kcat -C -J -e wrote to both of its outputs.
func TestKcatsOutputGivesTheRecordsByteForByte(t *testing.T) {
	f := read(t, expect.File(t, "testdata/kcat-1.7.1.out"), "")
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	const timeMs = 1_700_000_000_000
	expect.Equal(t, "the file", f, &File{Kcat: true, Records: []Record{
		{Topic: "t", Line: 2, Record: stream.Record{Key: []byte("k1"), Value: everyByte, TimestampMs: timeMs, Headers: []stream.Header{
			{Name: []byte("a"), Value: []byte("1")}, {Name: []byte("a"), Value: []byte{0xff}}, {Name: []byte("null")}, {Name: []byte("empty"), Value: []byte{}},
		}}},
		{Topic: "t", Line: 3, Record: stream.Record{Key: []byte("k2"), TimestampMs: timeMs, Offset: 1}},
		{Topic: "t", Line: 4, Record: stream.Record{Value: []byte(`{"id":"é\n"}`), TimestampMs: timeMs, Offset: 2}},
	}})
}

func TestHeadersAreReadInEachForm(t *testing.T) {
	for headers, want := range map[string]string{
		`["a","1","a","2"]`:       "[{a 1} {a 2}]",
		`{"a":["1","2"],"b":"3"}`: "[{a 1} {a 2} {b 3}]",
		`{"a":null,"b":[null]}`:   "[{a } {b }]",
		`null`:                    "[]",
	} {
		r := read(t, `{"partition":3,"offset":1,"payload":null,"headers":`+headers+`}`, "").Records[0]
		expect.Equal(t, headers, fmt.Sprintf("%s %d %d", r.Headers, r.Partition, r.TimestampMs), want+" 3 -1")
	}
	expect.Equal(t, "decoded", read(t, `{"partition":0,"offset":1,"payload":{"a":1},"value_schema_id":7}`, "").Decoded, true)
}

func TestAFileThatCannotBeReadIsRefusedWithItsCause(t *testing.T) {
	const first = `{"partition":0,"offset":0,"payload":"x"}` + "\n"
	for _, c := range []struct {
		text   string
		format Format
		want   string
	}{
		{"", "", "holds no records"},
		{"\uFEFF\r\n \n", "", "holds no records"},
		{"[\n]", "", "holds no records"},
		{"\x1f\x8b\x08", "", "gunzip"},
		{"\x00\x00\x00\x00\x01\x02A", "", "dump them with kcat -J"},
		{"{\n \"a\": 1\n}\n{\n \"a\": 2,\n}", "", "line 6: the JSON is broken"},
		{"[\n{},\n{}", "", "line 3: the JSON is broken: unexpected EOF"},
		{"{}", Array, "not a JSON array"},
		{"[1]\n[2]", Array, "line 2: more follows the array"},
		{first + `{"partition":0,"offset":1,"pay`, "", "line 2 is not a record as kcat -J writes it"},
		{"// orders\n" + first, "", "line 1 is not a record as kcat -J writes it"},
		{first + `{"id":1}`, "", "line 2 is not a record as kcat -J writes it: it has no payload"},
		{first + `{"payload":"x","ts":"today"}`, "", "ts cannot be a JSON string"},
		{first + `{"payload":"x","partition":-1}`, "", "negative"},
		{first + `{"payload":"x","headers":["a"]}`, "", "not names and values in turn"},
		{first + `{"payload":"x","headers":1}`, "", "neither a list nor an object"},
		{first + `{"payload":null,"payload_error":"Invalid magic"}`, "", "leave out kcat's -s"},
	} {
		_, err := Read(strings.NewReader(c.text), c.format)
		expect.Error(t, err, c.want)
	}
}

func TestTooManyRecordsAreRefused(t *testing.T) {
	f := File{Records: make([]Record, maxRecords-1, maxRecords)}
	expect.NoError(t, f.splitDocuments([]byte("{}"), false))
	expect.Error(t, f.splitDocuments([]byte("{}"), false), "more than the limit")
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"{}\n{\n}", "[\n1,{}]", "a\r\nb", `{"partition":0,"offset":1,"key":"\u0000` + "\xff" + `","payload":{},"headers":{"a":["b"]}}`} {
		f.Add(seed, uint8(0))
	}
	f.Fuzz(func(t *testing.T, text string, format uint8) {
		file, err := Read(strings.NewReader(text), []Format{"", Lines, Array, Kcat}[format%4])
		if err != nil {
			return
		}
		line := file.Records[0].Line
		for _, r := range file.Records {
			if r.Line < max(line, 1) || r.Partition < 0 {
				t.Fatalf("after line %d comes %+v", line, r)
			}
			line = r.Line
		}
	})
}
