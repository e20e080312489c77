package field

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/kafka-dedup/stream"
)

// Rule takes a whole id from a record: one field, or several in order.
type Rule []Field

// Rule reads the FIELDs of an id.
func (p *Parser) Rule(texts []string) (Rule, error) {
	texts = Split(texts)
	if len(texts) == 0 {
		return nil, fmt.Errorf("an id needs at least one field: %s", forms)
	}
	return p.fields(texts, idFormats)
}

func (p *Parser) fields(texts []string, with formats) (Rule, error) {
	rule := make(Rule, len(texts))
	for i, text := range texts {
		var err error
		if rule[i], err = p.field(text, with); err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(rule, func(f Field) bool { return f.reads == nil || *f.reads != reads{} }) {
		return nil, fmt.Errorf("%.300q is the same for every record: an expression must read key, value or headers", strings.Join(texts, ","))
	}
	return rule, nil
}

// String is the same for every spelling of one rule. Its hash is stored, so
// it must not change between releases.
func (r Rule) String() string {
	names := make([]string, len(r))
	for i, field := range r {
		names[i] = field.name
		if strings.ContainsAny(field.name, ` "`) {
			names[i] = strconv.QuoteToASCII(field.name) // Quote varies with the Unicode version.
		}
	}
	return strings.Join(names, " ")
}

// AppendID appends the record's id to dst. It fails as Identify does.
func (r Rule) AppendID(dst []byte, record *stream.Record) ([]byte, error) {
	id := ID{Bytes: dst}
	err := r.extend(record, &id)
	return id.Bytes, err
}

// Identify implements Identifier.
func (r Rule) Identify(record *stream.Record, id *ID) error {
	id.Reset()
	return r.extend(record, id)
}

// extend adds the rule's parts to an id.
func (r Rule) extend(record *stream.Record, id *ID) error {
	for _, field := range r {
		part, err := field.take(record)
		id.Registry, id.Widened = id.Registry || field.registry, id.Widened || part.widened
		if err == nil {
			id.Bytes, err = AppendPart(id.Bytes, part.bytes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Typed implements Identifier. A content id is typed as the JSON itself.
func (r Rule) Typed(parts []string) (id []byte, err error) {
	if len(parts) != len(r) {
		return nil, fmt.Errorf("an id needs one value for each of its fields (%v), but %d were given", r, len(parts))
	}
	for i, field := range r {
		part := []byte(parts[i])
		if field.fromValue {
			part, err = field.Take(&stream.Record{Value: part})
		}
		if err == nil {
			id, err = AppendPart(id, part)
		}
		if err != nil {
			return nil, err
		}
	}
	return id, nil
}
