package field

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/kafka-dedup/stream"
)

// Compared reads fields as values to compare. Unlike an id, a value may be absent, null or
// empty, or an object or an array. It is safe for concurrent use.
type Compared struct{ fields Rule }

// The first byte of a compared value. Anything else is JSON, in the canonical form. Digests
// of the values are stored, so none of this may change between releases.
const (
	comparedAbsent    = 0
	comparedTombstone = 1
	comparedBytes     = 2
	comparedString    = '"'
)

var comparedFormats = formats{avro: avroFormat(avroComparedPlan), proto: protoFormat(protoComparedPlan), containers: true}

// Compared reads the same FIELDs as Rule.
func (p *Parser) Compared(texts []string) (Compared, error) {
	texts = Split(texts)
	if len(texts) == 0 {
		return Compared{}, fmt.Errorf("a comparison needs at least one field: %s", forms)
	}
	fields, err := p.fields(texts, comparedFormats)
	slices.SortFunc(fields, func(a, b Field) int { return strings.Compare(a.name, b.name) }) // Their order is no part of the rule.
	return Compared{fields}, err
}

// String is the same for every spelling of the fields. Its hash is stored, so it must not
// change between releases.
func (c Compared) String() string { return c.fields.String() }

// Registry reports whether Append may need a schema from the registry, as ID.Registry does.
func (c Compared) Registry() bool {
	return slices.ContainsFunc(c.fields, func(field Field) bool { return field.registry })
}

// Append appends bytes that are equal for two records only if all their fields are. An
// Unusable means that the payload cannot be read, and any other error is temporary.
func (c Compared) Append(dst []byte, record *stream.Record) ([]byte, error) {
	out := dst
	for i := range c.fields {
		longer, err := c.fields[i].compare(out, record)
		if err != nil {
			return dst, err
		}
		// The length comes last, since it is known only now.
		out = binary.BigEndian.AppendUint32(longer, uint32(len(longer)-len(out)))
	}
	return out, nil
}

// LacksField reports whether one of the fields is absent from a result of Append.
func LacksField(value []byte) bool {
	for len(value) > 4 {
		end := len(value) - 4
		start := end - int(binary.BigEndian.Uint32(value[end:]))
		if end == start+1 && value[start] == comparedAbsent {
			return true
		}
		value = value[:start]
	}
	return false
}

type comparer = func(dst []byte, record *stream.Record) ([]byte, error)

func appendComparedBytes(dst, payload []byte) []byte {
	if payload == nil {
		return append(dst, comparedTombstone)
	}
	return append(append(dst, comparedBytes), payload...)
}

func compareWhole(from side) comparer {
	return func(dst []byte, record *stream.Record) ([]byte, error) {
		return appendComparedBytes(dst, from.payload(record)), nil
	}
}

func compareHeader(name string) comparer {
	return func(dst []byte, record *stream.Record) ([]byte, error) {
		for _, header := range slices.Backward(record.Headers) {
			if string(header.Name) == name {
				return appendComparedBytes(dst, header.Value), nil
			}
		}
		return append(dst, comparedAbsent), nil
	}
}

// compareParsed calls parse unless the payload is null, empty or too large.
func compareParsed(from side, parse comparer) comparer {
	return func(dst []byte, record *stream.Record) ([]byte, error) {
		switch payload := from.payload(record); {
		case len(payload) == 0:
			return appendComparedBytes(dst, payload), nil
		case len(payload) > maxPayloadBytes:
			return dst, errTooLarge
		}
		return parse(dst, record)
	}
}

func compareJSON(from side, target path) comparer {
	return compareParsed(from, func(dst []byte, record *stream.Record) ([]byte, error) {
		return appendComparedAt(dst, unwrap(from.payload(record)), target)
	})
}

// appendComparedAt checks a JSON text, and appends the value at a path.
func appendComparedAt(dst, text []byte, target path) ([]byte, error) {
	s := scanner{text: text, target: target}
	if err := s.value(0, true); err != nil {
		return dst, err
	}
	if err := s.end(); err != nil {
		return dst, err
	}
	switch value := s.found; {
	case value == nil:
		return append(dst, comparedAbsent), nil
	case value[0] == '"':
		return appendUnescaped(append(dst, comparedString), value[1:len(value)-1]), nil
	case value[0] == '{' || value[0] == '[':
		content, err := canonicalJSON(value, nil)
		return append(dst, content.bytes...), err
	default:
		return append(dst, value...), nil
	}
}

func compareContent(except ignored) comparer {
	return compareParsed(valueSide, func(dst []byte, record *stream.Record) ([]byte, error) {
		content, err := canonicalJSON(unwrap(record.Value), except)
		return append(dst, content.bytes...), err
	})
}

// comparePlanned is for a field whose plans come from comparedFormats.
func comparePlanned(from side, take func(*stream.Record) (taken, error)) comparer {
	return compareParsed(from, func(dst []byte, record *stream.Record) ([]byte, error) {
		value, err := take(record)
		if errors.Is(err, errNotInSchema) {
			return append(dst, comparedAbsent), nil
		}
		return append(dst, value.bytes...), err
	})
}
