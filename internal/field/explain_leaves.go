package field

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/kafka-dedup/stream"
)

// This file lists the fields that a record has.

// The limits of that list.
const (
	maxLeaves    = 2000
	maxLeafDepth = 16
	maxNameBytes = 200
)

// leaf is a string, number, boolean or null in a record.
type leaf struct {
	// field is the FIELD that takes it.
	field string
	// names are the plain names on the way to it.
	names []string
}

// way leads to a value in a payload.
type way struct {
	// kind and path make its FIELD. kind is "" where only the expression can.
	kind       string
	path       path
	expression string
}

// leavesOf begins with the side that was asked for.
func (e *Explainer) leavesOf(record *stream.Record, first side) (all []leaf) {
	for _, from := range []side{first, !first} {
		p, root := e.open(from, record), strings.TrimPrefix(from.String(), "the ")
		switch {
		case p.encoded:
			all = way{expression: "json(base64.decode(" + root + "))"}.appendLeaves(all, p.json, 0)
		case p.format != "" && from == keySide:
			all = way{kind: from.kind(p.format), expression: "json(key)"}.appendLeaves(all, p.json, 0)
		case p.format != "":
			all = way{kind: p.format, expression: root}.appendLeaves(all, p.json, 0)
		}
	}
	if len(record.Key) > 0 {
		all = append(all, leaf{"key", []string{"key"}})
	}
	for _, header := range record.Headers[:min(len(record.Headers), maxLeaves)] {
		name := string(header.Name)
		l := leaf{"header:" + name, []string{plainName(name)}}
		if !isPlain(name) {
			l.field = "cel:headers[" + strconv.Quote(name) + "]"
		}
		if len(name) <= maxNameBytes && !slices.ContainsFunc(all, func(other leaf) bool { return other.field == l.field }) {
			all = append(all, l)
		}
	}
	return all
}

// appendLeaves looks only at the first element of an array. It looks into strings that hold JSON.
func (w way) appendLeaves(all []leaf, value []byte, depth int) []leaf {
	if len(value) == 0 || depth > maxLeafDepth || len(all) >= maxLeaves {
		return all
	}
	switch value[0] {
	case '{':
		wrapped := len(connectPayload(value)) < len(value)
		_, _ = visitMembers(value, func(name, member []byte) error { // It is well formed.
			if len(name) <= maxNameBytes && (!wrapped || string(name) != "schema") {
				all = w.then(step{string(name), -1}).appendLeaves(all, member, depth+1)
			}
			return nil
		})
		return all
	case '[':
		return w.then(step{}).appendLeaves(all, memberAt(value, step{}), depth+1)
	case '"':
		text := unquote(value)
		if inner := containerIn(text); inner != nil {
			return way{"", w.path, "json(" + w.expression + ")"}.appendLeaves(all, inner, depth+1)
		}
		if inner := containerIn(fromBase64(text)); inner != nil {
			return way{"", w.path, "json(base64.decode(" + w.expression + "))"}.appendLeaves(all, inner, depth+1)
		}
	}
	switch {
	case len(w.path) == 0:
		return all
	case w.kind == "":
		return append(all, leaf{"cel:" + w.expression, namesOf(w.path)})
	}
	return append(all, leaf{w.kind + ":" + showPath(w.path), namesOf(w.path)})
}

var (
	identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// keywords cannot follow a dot in an expression.
	keywords = []string{"true", "false", "null", "in"}
)

func (w way) then(next step) way {
	switch w.path = append(slices.Clip(w.path), next); {
	case next.index >= 0:
		w.expression += fmt.Sprintf("[%d]", next.index)
	case identifier.MatchString(next.name) && !slices.Contains(keywords, next.name):
		w.expression += "." + next.name
	default:
		w.expression += "[" + strconv.Quote(next.name) + "]"
	}
	return w
}

// isPlain reports whether a name can stand unquoted in a list of fields, and on a terminal.
func isPlain(name string) bool {
	return name != "" && utf8.ValidString(name) && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) || r == ',' || r == ' ' })
}

// showPath is path.String, with more names in quotes.
func showPath(p path) string {
	var text []byte
	for i, next := range p {
		one := path{next}.String()
		if next.index < 0 && !isPlain(next.name) {
			one = "[" + strconv.Quote(next.name) + "]"
		} else if i > 0 && one[0] != '[' {
			one = "." + one
		}
		text = append(text, one...)
	}
	return string(text)
}

// Content returns bytes that are equal for two values that differ at most in how their JSON is laid out.
func Content(value []byte) []byte {
	if len(value) > maxPayloadBytes {
		return value
	}
	content, err := canonicalJSON(unwrap(value), nil)
	if err != nil {
		return value
	}
	return content.bytes
}

// Differences returns the paths at which two JSON objects differ. It returns none for other values.
func Differences(a, b []byte) []string {
	if max(len(a), len(b)) > maxPayloadBytes {
		return nil
	}
	return appendDifferences(nil, nil, unwrap(a), unwrap(b))
}

func appendDifferences(paths []string, at path, a, b []byte) []string {
	var names []string
	members := map[string][2][]byte{}
	for i, object := range [][]byte{a, b} {
		_, err := visitMembers(object, func(name, value []byte) error {
			pair, known := members[string(name)]
			if !known {
				names = append(names, string(name))
			}
			pair[i] = value
			members[string(name)] = pair
			return nil
		})
		if (err != nil || len(at) == maxLeafDepth) && len(at) > 0 {
			return append(paths, showPath(at))
		} else if err != nil {
			return nil
		}
	}
	for _, name := range names {
		if pair := members[name]; len(paths) < maxLeaves && len(name) <= maxNameBytes && !bytes.Equal(Content(pair[0]), Content(pair[1])) {
			paths = appendDifferences(paths, append(slices.Clip(at), step{name, -1}), pair[0], pair[1])
		}
	}
	return paths
}
