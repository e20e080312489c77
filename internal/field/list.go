package field

import (
	"regexp"
	"strconv"
	"strings"
)

const kindsWithArgument = `(?:header|content-except|(?:key-)?(?:json|avro|proto))\s*:`

var (
	// startsField matches the rest of a list that begins with a field, or is empty.
	startsField = regexp.MustCompile(`(?i)^\s*(?:` + kindsWithArgument + `|$)`)
	// startsWord matches one that begins with a field of one word.
	startsWord = regexp.MustCompile(`(?i)^\s*(?:key|value|content|avro|key-avro)\s*(?:,|$)`)
	takesPaths = regexp.MustCompile(`(?i)^\s*content-except\s*:`)
	// hidesField matches a field after a separator that is not a comma.
	hidesField = regexp.MustCompile(`(?i)[\s;+|&]` + kindsWithArgument)
)

// Split cuts each text into the fields that it lists, as "json:a,json:b" lists
// two. A comma separates only where a field follows it, and never within
// quotes. So header:a,b stays whole, and so does content-except:a,key.
func Split(texts []string) (fields []string) {
	for _, text := range texts {
		start, bare := 0, blankQuotes(text)
		for at := range len(bare) {
			if bare[at] != ',' {
				continue
			}
			if rest := bare[at+1:]; startsField.MatchString(rest) || startsWord.MatchString(rest) && !takesPaths.MatchString(bare[start:]) {
				fields, start = append(fields, text[start:at]), at+1
			}
		}
		if start == 0 || strings.TrimSpace(text[start:]) != "" {
			fields = append(fields, text[start:])
		}
	}
	return fields
}

// LooksLikeSeveral reports whether one of Split's fields was probably meant as
// more than one, like json:a,b or "json:a json:b".
func LooksLikeSeveral(field string) bool {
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
