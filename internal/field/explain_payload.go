package field

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/kafka-dedup/stream"
)

// This file tells what a key or a value is.

var formatNames = map[string]string{"json": "JSON", "avro": "Avro", "proto": "Protobuf"}

// compressions are known by their first bytes.
var compressions = map[string]string{"gzip": "\x1f\x8b", "zstd": "\x28\xb5\x2f\xfd", "LZ4": "\x04\x22\x4d\x18", "Snappy": "\x82SNAPPY"}

func (s side) String() string {
	if s == keySide {
		return "the key"
	}
	return "the value"
}

// kind returns the kind of field that reads this side in a format.
func (s side) kind(format string) string {
	if s == keySide {
		return "key-" + format
	}
	return format
}

// opened is a key or a value as JSON, or else what it is instead.
type opened struct {
	// format is the one that it was read in, or "" if it cannot be read.
	format string
	json   []byte
	// encoded says that json was found in base64, which no format reads.
	encoded bool

	what                     string
	compressed, framed, text bool
}

func (e *Explainer) open(from side, record *stream.Record) opened {
	payload := from.payload(record)
	is := func(what string, arguments ...any) string {
		return from.String() + " " + fmt.Sprintf(what, arguments...)
	}
	switch {
	case payload == nil:
		return opened{what: is("is null")}
	case len(payload) == 0:
		return opened{what: is("is empty")}
	case len(payload) > maxPayloadBytes:
		return opened{}
	}
	s := scanner{text: unwrap(payload)}
	err := s.value(0, false)
	if err == nil && s.end() == nil {
		return opened{format: "json", json: bytes.TrimSpace(s.text)}
	} else if err == errTooDeep { //nolint:errorlint // The scanner wraps nothing.
		return opened{}
	}
	for _, format := range []string{"avro", "proto"} {
		if decoded, _ := e.decoders[from.kind(format)].takeOrNothing(record); decoded != nil {
			return opened{format: format, json: decoded}
		}
	}
	inner := fromBase64(payload)
	switch {
	case compressionOf(payload) != "":
		return opened{what: is("is compressed with %s", compressionOf(payload)), compressed: true}
	case compressionOf(inner) != "":
		return opened{what: is("is base64 of what is compressed with %s", compressionOf(inner)), compressed: true}
	case containerIn(inner) != nil:
		return opened{what: is("is base64 that holds JSON"), json: containerIn(inner), encoded: true}
	case len(payload) >= idFrameBytes && payload[0] == 0:
		return opened{what: is("has Schema Registry's framing, for schema %d, and is binary, as Avro and Protobuf are", binary.BigEndian.Uint32(payload[1:])), framed: true}
	case from.schemaHeader(record) != nil:
		return opened{what: is("is binary, as Avro and Protobuf are, and a header names its schema"), framed: true}
	case !utf8.Valid(payload) || bytes.ContainsFunc(payload, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }):
		return opened{what: is("is binary, and begins with the bytes % x", payload[:min(len(payload), 8)])}
	case !opensContainer(bytes.TrimSpace(s.text)):
		return opened{what: is("is the text %s", excerpt(payload)), text: true}
	case s.at >= len(s.text):
		return opened{what: is("is JSON that ends too early")}
	}
	return opened{what: is("is JSON that breaks at byte %d, where it has %s", s.at+1, excerpt(s.text[s.at:]))}
}

// advice is the next step for a payload that the field's format cannot read.
func (o opened) advice(r request) string {
	switch {
	case o.compressed:
		return "no field looks into compressed data: take the key or a header, or have the producer leave compression to Kafka, with compression.type"
	case o.framed && r.format == "json":
		return fmt.Sprintf("write %s:%s or %s:%[2]s instead, and name the schema registry", r.from.kind("avro"), showPath(r.target), r.from.kind("proto"))
	case o.framed:
		return "check the schema registry, or the schema file"
	case o.text && r.from == keySide:
		return "for the whole text, write key"
	case o.text:
		return `for the whole text, write value; for a part, write an expression such as cel:value.split(",")[0]`
	}
	return ""
}

func compressionOf(payload []byte) string {
	for name, magic := range compressions {
		if bytes.HasPrefix(payload, []byte(magic)) {
			return name
		}
	}
	return ""
}

// fromBase64 returns nil for any other text.
func fromBase64(text []byte) []byte {
	decoded, err := base64.RawStdEncoding.AppendDecode(nil, bytes.TrimRight(text, "=\r\n"))
	if err != nil {
		return nil
	}
	return decoded
}

func opensContainer(text []byte) bool { return len(text) > 0 && (text[0] == '{' || text[0] == '[') }

// containerIn returns the JSON object or array that a text is, or nil.
func containerIn(text []byte) []byte {
	s := scanner{text: bytes.TrimSpace(text)}
	if !opensContainer(s.text) || s.value(0, false) != nil || s.end() != nil {
		return nil
	}
	return s.text
}

// excerpt quotes the beginning of a text.
func excerpt[Text string | []byte](text Text) string {
	const mostRunes = 40
	head := fmt.Sprintf("%.*s", mostRunes, text)
	if len(head) < len(text) {
		head += "…"
	}
	return fmt.Sprintf("%q", head)
}

// memberAt returns the value that one step selects in well-formed JSON, or nil.
func memberAt(value []byte, next step) []byte {
	s := scanner{text: value, target: path{next}}
	_ = s.value(0, true) // A name that is repeated leaves the first value.
	return s.found
}

// foundAt follows a path for as long as it leads somewhere, and says what is there.
func foundAt(from side, value []byte, target path) string {
	place := from.String()
	for i, next := range target {
		inner := memberAt(value, next)
		switch {
		case inner != nil:
			value, place = inner, showPath(target[:i+1])
		case value[0] == '{' && next.index < 0:
			return fmt.Sprintf("%s has no field %s%s", place, excerpt(next.name), likeMember(value, target[i:]))
		case value[0] == '[' && next.index >= 0:
			return fmt.Sprintf("%s has no element %d", place, next.index)
		case next.index < 0:
			return fmt.Sprintf("%s is %s, not an object", place, describe(value))
		default:
			return fmt.Sprintf("%s is %s, not an array", place, describe(value))
		}
	}
	return place + " is " + describe(value)
}

// likeMember returns a clause about a member that the rest of a path only just misses.
func likeMember(object []byte, rest path) (clause string) {
	_, _ = visitMembers(object, func(name, _ []byte) error { // It is well formed.
		switch own := string(name); {
		case strings.EqualFold(own, rest[0].name):
			clause = fmt.Sprintf(", but has %s, in another letter case", excerpt(own))
		case strings.Contains(own, ".") && strings.HasPrefix(rest.String()+".", own+"."):
			clause = fmt.Sprintf(", but has %s, with a dot in its name", excerpt(own))
		}
		return nil
	})
	return clause
}

// describe says what a well-formed value is.
func describe(value []byte) string {
	switch value[0] {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
	default:
		return strings.Trim(excerpt(value), `"`)
	}
	switch text := unquote(value); {
	case len(text) == 0:
		return "an empty string"
	case containerIn(text) != nil:
		return "a string that holds JSON"
	case containerIn(fromBase64(text)) != nil:
		return "a string that holds JSON in base64"
	case compressionOf(fromBase64(text)) != "":
		return "base64 of what is compressed with " + compressionOf(fromBase64(text))
	default:
		return "the string " + excerpt(text)
	}
}

func foundInHeaders(name string, record *stream.Record) string {
	like := slices.IndexFunc(record.Headers, func(h stream.Header) bool { return strings.EqualFold(string(h.Name), name) })
	switch value := record.Header(name); {
	case len(value) > 0:
		return fmt.Sprintf("the header %s is %s", excerpt(name), excerpt(value))
	case slices.ContainsFunc(record.Headers, func(h stream.Header) bool { return string(h.Name) == name }):
		return fmt.Sprintf("the header %s is null or empty", excerpt(name))
	case like >= 0:
		return fmt.Sprintf("the record has no header %s, but has %s, in another letter case", excerpt(name), excerpt(record.Headers[like].Name))
	case len(record.Headers) == 0:
		return "the record has no headers"
	}
	return "the record has no header " + excerpt(name)
}
