// Package field takes ids from records, by a list of fields such as json:order.id or by a preset.
package field

import (
	"errors"
	"fmt"
	"strings"

	"example.com/kafka-dedup/stream"
)

// Unusable is the error for a record that has no usable id. It is a property
// of the record: asking again gives the same answer.
type Unusable string

func (u Unusable) Error() string { return string(u) }

// IsUnusable tells a bad record from a failure that is worth another try.
func IsUnusable(err error) bool {
	_, ok := errors.AsType[Unusable](err)
	return ok
}

// ErrAbsent is the commonest reason for a record to have no id.
const ErrAbsent Unusable = "the id is absent, null or empty"

// The limits of a payload that is parsed.
const (
	maxPayloadBytes = 32 << 20
	maxDepth        = 1000

	errTooLarge  Unusable = "the payload is larger than 32 MiB"
	errTooDeep   Unusable = "the payload is nested more than 1000 deep"
	errContainer Unusable = "the id's field is an object or an array"
)

func checkSize(payload []byte) error {
	switch {
	case len(payload) == 0:
		return ErrAbsent
	case len(payload) > maxPayloadBytes:
		return errTooLarge
	}
	return nil
}

// Field is one part of an id. It is safe for concurrent use.
type Field struct {
	name string
	take func(*stream.Record) (taken, error)
	// compare appends the field as Compared reads it.
	compare func(dst []byte, record *stream.Record) ([]byte, error)
	// registry says that take reads a schema from the registry.
	registry bool
	// fromValue says that a person types the whole value, not the part itself.
	fromValue bool
	// reads is nil unless the field is an expression.
	reads *reads
}

// taken is a field's part of an id.
type taken struct {
	// bytes may alias the record.
	bytes []byte
	// widened is ID.Widened.
	widened bool
}

const forms = "use key, value, header:NAME, content, content-except:PATH,..., cel:EXPRESSION or a path after " +
	"json:, avro:, proto:, key-json:, key-avro: or key-proto:, as in json:order.id"

// Field parses one field, such as json:order.id. The kind may be in any letter case; names
// are exact.
func (p *Parser) Field(text string) (Field, error) { return p.field(text, idFormats) }

// field parses a field that either takes or compares, whichever the formats do.
func (p *Parser) field(text string, with formats) (field Field, err error) {
	kind, argument, hasArgument := strings.Cut(text, ":")
	kind, argument = strings.ToLower(strings.TrimSpace(kind)), strings.TrimSpace(argument)
	format, inKey := strings.CutPrefix(kind, "key-")
	switch {
	case kind == "key" && !hasArgument:
		field = Field{name: kind, take: func(r *stream.Record) (taken, error) { return taken{bytes: r.Key}, nil }}
		field.compare = compareWhole(keySide)
	case kind == "value" && !hasArgument:
		field = Field{name: kind, take: func(r *stream.Record) (taken, error) { return taken{bytes: r.Value}, nil }}
		field.compare = compareWhole(valueSide)
	case kind == "header" && argument != "":
		field = Field{name: kind + ":" + argument, take: func(r *stream.Record) (taken, error) { return taken{bytes: r.Header(argument)}, nil }}
		field.compare = compareHeader(argument)
	case kind == "content" && !hasArgument:
		field = contentField(nil)
	case kind == "content-except":
		field, err = parseContentExcept(argument)
	case kind == "cel":
		field, err = p.celField(argument, with)
	case format == "avro" && !hasArgument:
		field, err = p.schemaField(kind, with.avro, side(inKey), nil)
	case format == "json" || format == "avro" || format == "proto":
		field, err = p.pathField(kind, format, side(inKey), argument, with)
	default:
		return Field{}, fmt.Errorf("%q is not a field: %s", text, forms)
	}
	if err != nil {
		return Field{}, fmt.Errorf("field %.300q: %w", text, err)
	}
	return field, nil
}

func (p *Parser) pathField(kind, format string, from side, pathText string, with formats) (Field, error) {
	target, err := parsePath(pathText)
	if err != nil {
		return Field{}, err
	}
	name := kind + ":" + target.String()
	switch format {
	case "avro":
		return p.schemaField(name, with.avro, from, target)
	case "proto":
		return p.schemaField(name, with.proto, from, target)
	}
	take := func(r *stream.Record) (taken, error) { return findJSON(from.payload(r), target) }
	return Field{name: name, take: take, compare: compareJSON(from, target)}, nil
}

// Take returns the field's bytes, which may alias the record and are never
// empty. It fails as Identify does.
func (f Field) Take(record *stream.Record) ([]byte, error) {
	part, err := f.take(record)
	if err == nil && len(part.bytes) == 0 {
		return nil, ErrAbsent
	}
	return part.bytes, err
}
