package field

import "strings"

// The stored name of an expression, and where it ends in a list, come from this small lexer
// and not from cel-go, so that no upgrade can change them.

// nextToken returns the length of what the source begins with: a string, a quoted name, a
// comment, or else one byte.
func nextToken(source string, raw bool) int {
	quote := source[:1]
	switch {
	case strings.HasPrefix(source, "//"):
		return strings.IndexByte(source+"\n", '\n')
	case strings.HasPrefix(source, `"""`) || strings.HasPrefix(source, "'''"):
		quote = source[:3]
	case !strings.Contains("\"'`", quote):
		return 1
	}
	for at := len(quote); at < len(source); at++ {
		if strings.HasPrefix(source[at:], quote) {
			return at + len(quote)
		}
		if source[at] == '\\' && !raw {
			at++
		}
	}
	return len(source)
}

// tokens visits what nextToken finds, with its offset.
func tokens(source string) func(yield func(int, string) bool) {
	return func(yield func(int, string) bool) {
		for at := 0; at < len(source); {
			before := source[max(at-2, 0):at]
			raw := strings.HasSuffix(before, "r") || strings.HasSuffix(before, "R") || strings.EqualFold(before, "rb")
			end := at + nextToken(source[at:], raw)
			if !yield(at, source[at:end]) {
				return
			}
			at = end
		}
	}
}

// expressionEnd returns the offset of the first comma that cannot be part of the expression
// that the text begins with, or the text's length.
func expressionEnd(text string) int {
	depth := 0
	for at, token := range tokens(text) {
		switch token {
		case "(", "[", "{":
			depth++
		case ")", "]", "}":
			depth--
		case ",":
			if depth <= 0 {
				return at
			}
		}
	}
	return len(text)
}

// compactExpression gives one text for valid expressions that differ only in spacing,
// comments and the quotes around plain strings.
func compactExpression(source string) string {
	var compact []byte
	spaced := false
	for _, token := range tokens(source) {
		if strings.Contains(" \t\r\n\f", token) || strings.HasPrefix(token, "//") {
			spaced = true
			continue
		}
		if spaced && len(compact) > 0 && isWordByte(compact[len(compact)-1]) && isWordByte(token[0]) {
			compact = append(compact, ' ')
		}
		if len(token) >= 2 && token[0] == '"' && !strings.ContainsAny(token[1:len(token)-1], `"'\`) {
			token = "'" + token[1:len(token)-1] + "'"
		}
		compact, spaced = append(compact, token...), false
	}
	return string(compact)
}

func isWordByte(c byte) bool { return c == '_' || c-'0' <= 9 || (c|0x20)-'a' < 26 }
