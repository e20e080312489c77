package idfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/kafka-dedup/internal/config/setting"
)

// separators are those that Detect knows. A table with none has one cell in each row.
var separators = []string{",", ";", "\t", "|"}

// table turns lines into ids. Its first row decides how the others are read.
type table struct {
	fields []field
	format Format
	line   int64

	separator string
	// width is the number of cells in a row, and columns gives each field's. It is nil before the first row.
	width   int
	columns []int
	// firstLine is that of the first row, and header that row if it is one.
	firstLine int64
	header    []string

	// unquotedLine is the first on which a raw value had quotes, or 0.
	unquotedLine int64
}

func newTable(fields []string, format Format) *table {
	t := &table{format: format, separator: map[Format]string{CSV: ",", TSV: "\t"}[format]}
	for _, text := range fields {
		t.fields = append(t.fields, newField(text))
	}
	return t
}

// read returns nil for a line that holds no id.
func (t *table) read(line string) ([]string, error) {
	line = strings.TrimPrefix(line, "\ufeff") // Files that were joined have several.
	if err := checkText(line); err != nil || line == "" {
		return nil, err
	}
	if t.format == Lines {
		return []string{line}, nil
	}
	if strings.TrimLeft(strings.TrimSpace(line), ",;\t ") == "" {
		return nil, nil
	}
	if t.columns == nil {
		if skip, err := t.begin(line); skip || err != nil {
			return nil, err
		}
	}
	row, err := split(line, t.separator)
	if err != nil {
		return nil, err
	}
	if row = dropEmpty(row, t.width); len(row) != t.width {
		return nil, t.wrongWidth(len(row))
	}
	return t.take(row)
}

// begin reads the layout from the first row, and reports whether that row holds no id.
func (t *table) begin(line string) (skip bool, _ error) {
	if given, ok := strings.CutPrefix(line, "sep="); ok && slices.Contains(separators, given) && t.separator == "" {
		t.separator = given // Excel's way to name it.
		return true, nil
	}
	t.firstLine = t.line
	candidates := []string{t.separator}
	if t.separator == "" {
		candidates = separators
		if len(t.fields) == 1 {
			candidates = slices.Insert(slices.Clone(separators), 0, "")
		}
	}
	var fitting []string
	for _, separator := range candidates {
		row, _ := split(line, separator) // A row that cannot be split fits nothing.
		row = dropEmpty(row, 0)
		if columns := findColumns(t.fields, row); columns != nil {
			t.separator, t.width, t.columns, t.header = separator, len(row), columns, texts(row)
			return true, nil
		}
		if len(row) == len(t.fields) && (len(row) > 1 || separator == candidates[0]) {
			fitting = append(fitting, separator)
		}
	}
	if len(fitting) > 1 {
		return false, setting.IDsFormat.Errorf("its values could be separated by %q or by %q; put them in double quotes, or name the format", fitting[0], fitting[1])
	}
	t.separator, t.width = append(fitting, candidates[0])[0], len(t.fields)
	for column := range t.fields {
		t.columns = append(t.columns, column)
	}
	if row, _ := split(line, t.separator); len(fitting) == 1 && t.format == Detect {
		return t.guessHeader(texts(dropEmpty(row, 0)))
	}
	return false, nil
}

// guessHeader deals with a first row that does not name every field.
func (t *table) guessHeader(row []string) (isHeader bool, _ error) {
	var unnamed []string
	for column, text := range row {
		at := slices.IndexFunc(t.fields, func(f field) bool { return f.match(text) > 0 })
		switch {
		case t.fields[column].match(text) > 0 || at < 0 && namesAnID.MatchString(text):
		case at >= 0:
			return false, fmt.Errorf("it looks like a header, but %q is not in the place of %s; name the columns %s", text, t.fields[at].text, t.fieldList())
		default:
			unnamed = append(unnamed, t.fields[column].text)
		}
	}
	if len(unnamed) == len(row) || slices.ContainsFunc(row, func(text string) bool { return !couldBeName.MatchString(text) }) {
		return false, nil
	}
	if len(unnamed) > 0 {
		return false, fmt.Errorf("it looks like a header, but does not name %s; name the columns %s", unnamed[0], t.fieldList())
	}
	t.header = row
	return true, nil
}

func (t *table) take(row []cell) ([]string, error) {
	id := make([]string, len(t.fields))
	for i, column := range t.columns {
		value := row[column]
		if id[i] = value.text; value.text == "" {
			return nil, fmt.Errorf("the value for %s is empty; fill it in, or remove the line", t.fields[i].text)
		}
		if t.format != Detect {
			continue
		}
		if doubt := doubtOf(value, t.fields[i]); doubt != "" {
			return nil, setting.IDsFormat.Errorf("%.60q %s; correct the line, or name the format if that is really the id", value.text, doubt)
		}
		if value.quoted && t.fields[i].raw {
			t.unquotedLine = cmp.Or(t.unquotedLine, t.line)
		}
		if !value.quoted && t.separator == "" && value.text[0] != '{' && strings.ContainsAny(value.text, ",;") {
			return nil, setting.IDsFormat.Errorf("%.60q may be several columns; begin the file with a header that names %s, or name the format if the whole line is the id",
				value.text, t.fieldList())
		}
	}
	if t.format == Detect && t.line > t.firstLine && t.isHeader(id) {
		return nil, setting.IDsFormat.Errorf("it looks like a header, which only the first line may be; remove it and any title above it, or name the format if it is an id")
	}
	return id, nil
}

func (t *table) isHeader(id []string) bool {
	for i, text := range id {
		if t.fields[i].match(text) == 0 && (t.header == nil || text != t.header[t.columns[i]]) {
			return false
		}
	}
	return true
}

func (t *table) wrongWidth(got int) error {
	if t.header != nil {
		return fmt.Errorf("the header on line %d has %d columns, but this line has %d; put double quotes around a value that holds %q", t.firstLine, t.width, got, t.separator)
	}
	return fmt.Errorf("expected one value for each field of the id (%s), separated by %q, but found %d; a file with more columns needs a header that names those fields",
		t.fieldList(), t.separator, got)
}

func (t *table) fieldList() string {
	var names []string
	for _, f := range t.fields {
		names = append(names, f.text)
	}
	return strings.Join(names, ", ")
}

func (t *table) notes() (notes []string) {
	if t.header != nil {
		var used []string
		for _, column := range t.columns {
			used = append(used, fmt.Sprintf("%.60q", t.header[column]))
		}
		notes = append(notes, fmt.Sprintf("Line %d is a header, and the ids are read from under %s.", t.firstLine, strings.Join(used, " and ")))
	}
	if t.unquotedLine > 0 {
		notes = append(notes, fmt.Sprintf("Double quotes around a value, as on line %d, are not part of the id.", t.unquotedLine))
	}
	return notes
}

// cell is one value of a row. Space around it is removed, but not that inside its quotes.
type cell struct {
	text   string
	quoted bool
}

var (
	errQuotes   = errors.New(`its double quotes do not enclose a whole value; inside quotes, write a quote as ""`)
	errUnclosed = errors.New("a value in double quotes does not end on this line; no value may hold a line break, so export only the id's columns")
)

// split reads a row of CSV. Package csv allows no space after a quote, and does not tell
// which values had quotes.
func split(line, separator string) (row []cell, _ error) {
	cut := func(text string) (before, after string, found bool) {
		if separator == "" {
			return text, "", false
		}
		return strings.Cut(text, separator)
	}
	for more := true; more; {
		text, rest, found := cut(line)
		value := cell{text: strings.TrimSpace(text)}
		if strings.HasPrefix(value.text, `"`) {
			_, inside, _ := strings.Cut(line, `"`)
			end := closingQuote(inside)
			if end < 0 {
				return nil, errUnclosed
			}
			if text, rest, found = cut(inside[end+1:]); strings.TrimSpace(text) != "" {
				return nil, errQuotes
			}
			value = cell{strings.ReplaceAll(inside[:end], `""`, `"`), true}
		}
		row, line, more = append(row, value), rest, found
	}
	return row, nil
}

func closingQuote(text string) int {
	for at := 0; at < len(text); at++ {
		if strings.HasPrefix(text[at:], `""`) {
			at++
		} else if text[at] == '"' {
			return at
		}
	}
	return -1
}

// dropEmpty removes the empty cells that a spreadsheet adds after the first keep.
func dropEmpty(row []cell, keep int) []cell {
	for len(row) > keep && row[len(row)-1].text == "" {
		row = row[:len(row)-1]
	}
	return row
}

func texts(row []cell) (all []string) {
	for _, value := range row {
		all = append(all, value.text)
	}
	return all
}
