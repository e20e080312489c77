package idfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

var (
	one = []string{"json:order.id"}
	key = []string{"key"}
	two = []string{"json:shop", "json:order.id"}
)

func readAll(from io.Reader, fields []string, format Format) (ids [][]string, _ Summary, _ error) {
	summary, err := Read(from, fields, format, func(id []string) error {
		ids = append(ids, id)
		return nil
	})
	return ids, summary, err
}

func utf16(order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
	encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(text)
	return encoded
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	single, pairs := [][]string{{"A-17"}, {"é 2"}}, [][]string{{"berlin", "17"}, {"a,b", `x"y`}}
	for name, c := range map[string]struct {
		text   string
		fields []string
		format Format
		want   [][]string
		note   string
	}{
		"plain":              {"A-17\né 2\n", one, Detect, single, ""},
		"no last line feed":  {"A-17\né 2", one, Detect, single, ""},
		"Windows":            {"\ufeffA-17\r\n\r\né 2\r\n", one, Detect, single, ""},
		"old Mac":            {"A-17\ré 2\r", one, Detect, single, ""},
		"joined files":       {"\ufeffA-17\n\ufeffé 2\n", one, Detect, single, ""},
		"PowerShell":         {utf16(unicode.LittleEndian, unicode.UseBOM, "A-17\r\né 2\r\n"), one, Detect, single, ""},
		"big-endian":         {utf16(unicode.BigEndian, unicode.UseBOM, "A-17\né 2"), one, Detect, single, ""},
		"spacing":            {" \n  A-17\t\n\u00a0é 2 \n,,\n", one, Detect, single, ""},
		"quotes":             {"\"A-17\"\n \"é 2\" \n", one, Detect, single, ""},
		"quotes of a key":    {"\"A-17\"\né 2\n", key, Detect, single, "on line 1, are not part"},
		"header":             {"Order ID\nA-17\né 2\n", one, Detect, single, "Line 1 is a header"},
		"another header":     {"\nmessage_id\nA-17\né 2\n", key, Detect, single, "Line 2 is a header"},
		"one of its columns": {"id;order_id;at\n1;A-17;9\n2;é 2;\n", one, Detect, single, `under "order_id"`},
		"ids like names":     {"old-id\ndavid\n#1001\n", key, Detect, [][]string{{"old-id"}, {"david"}, {"#1001"}}, ""},
		"commas in an id":    {"a\n\"b,c\"\n", one, Detect, [][]string{{"a"}, {"b,c"}}, ""},
		"content":            {`{"a":1, "b":"x,y"}`, []string{"content"}, Detect, [][]string{{`{"a":1, "b":"x,y"}`}}, ""},
		"lines":              {"id\n \"a\" \n\nNULL", one, Lines, [][]string{{"id"}, {` "a" `}, {"NULL"}}, ""},
		"CSV":                {"berlin,17\n\"a,b\",\"x\"\"y\"\n", two, Detect, pairs, ""},
		"spaced CSV":         {"berlin , 17,,\n \"a,b\" , x\"y\n", two, Detect, pairs, ""},
		"semicolons":         {"sep=;\nberlin;17\na,b;x\"y\n", two, Detect, pairs, ""},
		"tabs":               {"berlin\t17\na,b\tx\"y\n", two, Detect, pairs, ""},
		"columns by name":    {"ID,at,Shop\n17,9,berlin\nx\"y,9,\"a,b\"\n", two, Detect, pairs, `under "Shop" and "ID"`},
		"columns by place":   {"shop,key\nberlin,17\n\"a,b\",x\"y\n", two, Detect, pairs, "Line 1 is a header"},
		"named format":       {"a,b;c\n", two, CSV, [][]string{{"a", "b;c"}}, ""},
		"space in quotes":    {`" a",b`, two, Detect, [][]string{{" a", "b"}}, ""},
	} {
		got, summary, err := readAll(iotest.OneByteReader(strings.NewReader(c.text)), c.fields, c.format)
		notes := strings.Join(summary.Notes, " ")
		if err != nil || !reflect.DeepEqual(got, c.want) || !strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
			t.Errorf("%s: got %q, notes %q, error %v", name, got, notes, err)
		} else if summary.IDs != int64(len(got)) || !slices.Equal(summary.First, got[0]) {
			t.Errorf("%s: the summary is %+v", name, summary)
		}
	}
}

func TestABadLineIsNamed(t *testing.T) {
	for _, c := range []struct {
		text   string
		fields []string
		want   string
	}{
		{"a\r\n\r\ncaf\xe9\r\n", one, "line 3: it is not text in UTF-8"},
		{"\ufeffcaf\xe9", one, "line 1: it is not text in UTF-8"},
		{utf16(unicode.LittleEndian, unicode.IgnoreBOM, "a\n"), one, "line 1: it is not text"},
		{"a\n" + strings.Repeat("x", 2*MaxLineBytes), one, "line 2: it is longer than"},
		{"a\n\"b\nc\"\n", one, "line 2: a value in double quotes does not end"},
		{`"a"b`, one, "line 1: its double quotes"},
		{`""`, one, "line 1: the value for json:order.id is empty"},
		{"a\n1.23457E+15", one, "line 2: \"1.23457E+15\" looks like a number that a spreadsheet"},
		{"Export of Monday\nid\na", one, "line 2: it looks like a header"},
		{" id \n----\n a", one, "line 2: \"----\" looks like the border"},
		{"a\n(1 row)", one, "count of rows"},
		{"a\n\n2 rows selected.", one, "count of rows"},
		{"id\n--\na", one, "looks like the border"},
		{"number,amount\na,12\n", one, `line 1: "number,amount" may be several columns`},
		{"shop,amount\nberlin,17\n", two, "does not name json:order.id"},
		{"# from Redis\na", one, "comment"},
		{`1) "a"`, one, "numbered list"},
		{"'a'", one, "quotes of another kind"},
		{"a,\nb,", one, "ends with a separator"},
		{"a\tb", one, "holds a tab"},
		{"a\u200b", one, "invisible"},
		{"NULL", one, "missing value"},
		{`{"order":{"id":1}}`, one, "looks like JSON"},
		{`"caf\u00e9"`, one, "backslash"},
		{"a,1\nb\n", two, "line 2: expected one value for each field of the id (json:shop, json:order.id)"},
		{"a 1\n", two, "but found 1"},
		{"a,1,2\n", two, "but found 3"},
		{"a,1\n,2\n", two, "line 2: the value for json:shop is empty"},
		{"1,5;a\n", two, `line 1: its values could be separated by "," or by ";"`},
		{"id,town\n1,a\n", two, `"id" is not in the place of json:order.id`},
		{"shop,id,at\na,b,1,2\n", two, "line 2: the header on line 1 has 3 columns, but this line has 4"},
	} {
		if _, _, err := readAll(strings.NewReader(c.text), c.fields, Detect); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestALineThatIsCutByAnErrorIsNoID(t *testing.T) {
	ids, _, err := readAll(io.MultiReader(strings.NewReader("order-1"), iotest.ErrReader(io.ErrClosedPipe)), one, Detect)
	if !errors.Is(err, io.ErrClosedPipe) || ids != nil {
		t.Errorf("got %q, %v", ids, err)
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"a\nb", "\ufeffshop;id\r\n\"a\"\"\";1;\r\n", "\xff\xfea\x00", "sep=|\na|b", "id,\n,", "\"\",\"\"\n\"\t\""} {
		f.Add(seed, true, uint8(0))
		f.Add(seed, false, uint8(0))
	}
	f.Fuzz(func(t *testing.T, text string, composite bool, format uint8) {
		fields := map[bool][]string{false: one, true: two}[composite]
		ids, _, err := readAll(strings.NewReader(text), fields, Format(format%4))
		if err != nil {
			return
		}
		// What was read comes back unchanged from another writer's CSV.
		var again bytes.Buffer
		for _, id := range ids {
			if len(id) != len(fields) || slices.Contains(id, "") {
				t.Fatalf("%q is no id", id)
			}
		}
		rows := [][]string{append([]string{"n"}, fields...)}
		for _, id := range ids {
			if slices.ContainsFunc(id, func(part string) bool { return part != strings.TrimSpace(part) }) {
				return // That writer puts no quotes around a trailing space.
			}
			rows = append(rows, append([]string{"1"}, id...))
		}
		if err := csv.NewWriter(&again).WriteAll(rows); err != nil {
			t.Fatal(err)
		}
		if got, _, err := readAll(&again, fields, CSV); err != nil || !reflect.DeepEqual(got, ids) {
			t.Fatalf("%q came back as %q, %v", ids, got, err)
		}
	})
}
