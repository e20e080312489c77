package field

import (
	"regexp"
	"strconv"
	"strings"
)

const kindsWithArgument = `(?:header|cel|content-except|(?:key-)?(?:json|avro|proto))\s*:`

var (
	// startsField matches the rest of a list that begins with a field, or is empty.
	startsField = regexp.MustCompile(`(?i)^\s*(?:` + kindsWithArgument + `|$)`)
	// startsWord matches one that begins with a field of one word.
	startsWord   = regexp.MustCompile(`(?i)^\s*(?:key|value|content|avro|key-avro)\s*(?:,|$)`)
	takesPaths   = regexp.MustCompile(`(?i)^\s*content-except\s*:`)
	isExpression = regexp.MustCompile(`(?i)^\s*cel\s*:`)
	// hidesField matches a field after a separator that is not a comma.
	hidesField = regexp.MustCompile(`(?i)[\s;+|&]` + kindsWithArgument)
)

// Split cuts each text into the fields that it lists, as "json:a,json:b" lists
// two. A comma separates only where a field follows it, and never within
// quotes or an expression. So header:a,b stays whole, and so does content-except:a,key.
func Split(texts []string) (fields []string) {
	for _, text := range texts {
		for more := true; more; {
			end := fieldEnd(text)
			fields, text = append(fields, text[:end]), text[min(end+1, len(text)):]
			more = strings.TrimSpace(text) != ""
		}
	}
	return fields
}

// fieldEnd returns the offset of the comma that ends a list's first field, or the list's length.
func fieldEnd(list string) int {
	start := 0
	if isExpression.MatchString(list) {
		start = expressionEnd(list)
	}
	bare := blankQuotes(list[start:])
	for at := range len(bare) {
		if bare[at] != ',' {
			continue
		}
		if rest := bare[at+1:]; startsField.MatchString(rest) || startsWord.MatchString(rest) && !takesPaths.MatchString(list) {
			return start + at
		}
	}
	return len(list)
}

// LooksLikeSeveral reports whether one of Split's fields was probably meant as
// more than one, like json:a,b or "json:a json:b". An expression of that kind does not compile.
func LooksLikeSeveral(field string) bool {
	if isExpression.MatchString(field) {
		return false
	}
	bare := strings.TrimSpace(blankQuotes(field))
	return strings.Contains(bare, ",") && !takesPaths.MatchString(bare) || hidesField.MatchString(bare)
}

// blankQuotes overwrites the quoted names of a text, and keeps its length.
func blankQuotes(text string) string {
	bare := []byte(text)
	for at := 0; at < len(text); at++ {
		if quoted, err := strconv.QuotedPrefix(text[at:]); err == nil && text[at] == '"' {
			at += copy(bare[at:], strings.Repeat("_", len(quoted))) - 1
		}
	}
	return string(bare)
}
