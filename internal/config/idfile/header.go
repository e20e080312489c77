package idfile

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// field is one part of an id.
type field struct {
	text string
	// names are what a header may call it, the most exact last.
	names []string
	// raw says that it is a record's bytes, which may be JSON or have quotes.
	raw bool
}

func newField(text string) field {
	text = strings.TrimSpace(text)
	kind, path, _ := strings.Cut(strings.ToLower(text), ":")
	f := field{text: text, raw: slices.Contains([]string{"key", "value", "header", "content", "content-except"}, kind)}
	if kind == "content-except" {
		path = "content"
	}
	for _, name := range []string{path[strings.LastIndex(path, ".")+1:], path, text} {
		f.names = append(f.names, plain(name))
	}
	return f
}

// plain makes order.id, order_id and "Order ID" equal.
func plain(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// match says how exactly a column's title names the field, or 0 if it does not.
func (f field) match(title string) (exactness int) {
	if len(title) > 2*len(f.text)+8 {
		return 0
	}
	title = plain(title)
	for i, name := range f.names {
		if name == title && name != "" {
			exactness = i + 1
		}
	}
	return exactness
}

// findColumns returns each field's column, or nil unless the row names each field in one column of its own.
func findColumns(fields []field, row []cell) (columns []int) {
	for _, f := range fields {
		column, best := -1, 0
		for at, title := range row {
			if exactness := f.match(title.text); exactness > best {
				column, best = at, exactness
			} else if exactness == best {
				column = -1
			}
		}
		if column < 0 || slices.Contains(columns, column) {
			return nil
		}
		columns = append(columns, column)
	}
	return columns
}

var (
	// namesAnID matches titles such as id, message_id and eventId.
	namesAnID   = regexp.MustCompile(`^(?i:([a-z_ ]+[_ ]|_)?(id|ids|uuid|guid|key))$|^[A-Za-z]*[a-z](Id|ID|Key)$`)
	couldBeName = regexp.MustCompile(`^[\pL_][\pL_ .:-]*$`)
)
