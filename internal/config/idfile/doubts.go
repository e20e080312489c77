package idfile

import (
	"regexp"
	"strings"
	"unicode"
)

// leftovers are what other programs write among ids or make of them. A pattern is tried
// only on a text that has one of its clues, since a file may have millions of lines.
var leftovers = []struct {
	clues   string
	pattern *regexp.Regexp
	doubt   string
}{
	{"+", regexp.MustCompile(`^\d([.,]\d+)?[Ee]\+\d+$`), "looks like a number that a spreadsheet has rounded"},
	{"=", regexp.MustCompile(`^="`), "looks like a spreadsheet's formula"},
	{"#/", regexp.MustCompile(`^(#|//)(\s|$)`), "looks like a comment"},
	{"-=", regexp.MustCompile(`^[-=+| ]{2,}$`), "looks like the border of a table"},
	{"|", regexp.MustCompile(`^\|.*\|$`), "looks like a row of a printed table"},
	{").", regexp.MustCompile(`^(\(\d+ rows?( affected)?\)|\d+ rows? selected\.)$`), "looks like a count of rows"},
	{")", regexp.MustCompile(`^\d+\) "`), "looks like an item of a numbered list"},
	{"'`“„‘", regexp.MustCompile("^('|[`“„‘].*[`”“’]$)"), "has quotes of another kind than \""},
	{`Ll\#`, regexp.MustCompile(`^(NULL|null|\\N|\(nil\)|#N/A)$`), "stands for a missing value"},
	{",;", regexp.MustCompile(`^[,;]|[,;]$`), "begins or ends with a separator"},
}

// doubtOf says why a value is probably not the id that it seems to be, or returns "".
func doubtOf(value cell, f field) string {
	text := value.text
	switch {
	case f.raw && text[0] == '{':
		return ""
	case !f.raw && (text == "[" || text == "{" || strings.HasPrefix(text, `{"`) || strings.HasPrefix(text, `["`)):
		return "looks like JSON, not like the value of " + f.text
	case value.quoted && strings.Contains(text, `\`):
		return "has a backslash, which is an escape in JSON but not in CSV"
	case strings.Contains(text, "\t"):
		return "holds a tab, as if it were several columns"
	case strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) || r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) }):
		return "holds an invisible character"
	}
	for _, leftover := range leftovers {
		if strings.ContainsAny(text, leftover.clues) && leftover.pattern.MatchString(text) {
			return leftover.doubt
		}
	}
	return ""
}
