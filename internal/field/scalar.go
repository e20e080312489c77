package field

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// scalar consumes the JSON string, number or literal that starts with first,
// and reports whether it is well formed.
func (s *scanner) scalar(first byte) bool {
	switch first {
	case '"':
		return s.string()
	case 't':
		return s.literal("true")
	case 'f':
		return s.literal("false")
	case 'n':
		return s.literal("null")
	case 'N':
		return s.nonFiniteNumber("NaN")
	}
	return s.number()
}

func (s *scanner) literal(word string) bool {
	if len(s.text)-s.at < len(word) || string(s.text[s.at:s.at+len(word)]) != word {
		return false
	}
	s.at += len(word)
	return true
}

// nonFiniteNumber consumes a word that strict JSON lacks and Python writes.
func (s *scanner) nonFiniteNumber(word string) bool {
	s.nonFinite = true
	return s.literal(word)
}

func (s *scanner) number() bool {
	s.next('-')
	if !s.next('0') && !s.digits() {
		return s.nonFiniteNumber("Infinity")
	}
	if s.next('.') && !s.digits() {
		return false
	}
	if s.next('e') || s.next('E') {
		_ = s.next('+') || s.next('-')
		return s.digits()
	}
	return true
}

// next consumes the very next byte if it is c.
func (s *scanner) next(c byte) bool {
	if s.at >= len(s.text) || s.text[s.at] != c {
		return false
	}
	s.at++
	return true
}

func (s *scanner) digits() bool {
	text, start, at := s.text, s.at, s.at
	for at < len(text) && text[at]-'0' <= 9 {
		at++
	}
	s.at = at
	return at > start
}

// skipPlain returns the index of the first byte from at on that does not stand
// for itself in a string, or the text's length. It looks at eight at a time.
func skipPlain(text []byte, at int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; at+8 <= len(text); at += 8 {
		word := binary.LittleEndian.Uint64(text[at:])
		// Each subtraction sets the high bit of the first control character, quote or backslash.
		special := (word - ones*' ') | ((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones)
		if special &= ^word & highs; special != 0 {
			return at + bits.TrailingZeros64(special)/8
		}
	}
	for at < len(text) && text[at] >= ' ' && text[at] != '"' && text[at] != '\\' {
		at++
	}
	return at
}

const escapes, escaped = `"\/bfnrt`, "\"\\/\b\f\n\r\t"

func (s *scanner) string() bool {
	text := s.text
	s.escaped = false
	for at := skipPlain(text, s.at+1); at < len(text); at = skipPlain(text, at) {
		switch c := text[at]; {
		case c == '"':
			s.at = at + 1
			return true
		case c == '\\' && at+1 < len(text) && strings.IndexByte(escapes, text[at+1]) >= 0:
			at, s.escaped = at+2, true
		case codeUnit(text[at:]) >= 0:
			at, s.escaped = at+6, true
		default:
			return false
		}
	}
	return false
}

// codeUnit reads a leading \uXXXX, or returns -1.
func codeUnit(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	unit, err := strconv.ParseUint(string(text[2:6]), 16, 16)
	if err != nil {
		return -1
	}
	return rune(unit)
}

// unquote decodes a well-formed string. It copies only if there are escapes.
func unquote(quoted []byte) []byte {
	rest := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(rest, '\\') < 0 {
		return rest
	}
	return appendUnescaped(make([]byte, 0, len(rest)), rest)
}

// appendUnescaped decodes what lies between the quotes of a well-formed string.
func appendUnescaped(out, rest []byte) []byte {
	for len(rest) > 0 {
		switch unit := codeUnit(rest); {
		case rest[0] != '\\':
			out, rest = append(out, rest[0]), rest[1:]
		case unit < 0:
			out, rest = append(out, escaped[strings.IndexByte(escapes, rest[1])]), rest[2:]
		case !utf16.IsSurrogate(unit):
			out, rest = utf8.AppendRune(out, unit), rest[6:]
		case utf16.DecodeRune(unit, codeUnit(rest[6:])) != utf8.RuneError:
			out, rest = utf8.AppendRune(out, utf16.DecodeRune(unit, codeUnit(rest[6:]))), rest[12:]
		default:
			// Half a pair keeps its own three bytes: replacing it would make
			// different ids equal.
			out, rest = append(out, 0xE0|byte(unit>>12), 0x80|byte(unit>>6)&0x3F, 0x80|byte(unit)&0x3F), rest[6:]
		}
	}
	return out
}
