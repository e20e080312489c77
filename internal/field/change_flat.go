package field

import (
	"slices"

	"example.com/kafka-dedup/stream"
)

// The slots of added fields that are not fields of a change.
const (
	flatDeleted = changeFields + iota
	flatUnused
)

// flatNames are the names that ExtractNewRecordState and ExtractNewDocumentState
// give to added fields and headers. None is part of the row. A name that is not
// listed counts as a column, which at worst lets a repeat pass.
var flatNames, flatIgnored = nameFlatFields()

func nameFlatFields() (map[string]int, ignored) {
	names := map[string]int{"__op": changeOp, "__deleted": flatDeleted}
	for _, name := range []string{"version", "ts_us", "ts_ns", "xmin", "thread", "start_scn", "start_ts_ms"} {
		names["__"+name], names["__source_"+name] = flatUnused, flatUnused
	}
	for _, name := range []string{"id", "total_order", "data_collection_order"} {
		names["__transaction_"+name] = flatUnused
	}
	names["__total_order"], names["__data_collection_order"] = flatUnused, flatUnused
	for i, name := range sourceNames {
		names["__"+name], names["__source_"+name] = sourceName+i, sourceName+i
	}
	names["__ts_ms"] = flatUnused // It is the envelope's time, and not the source's.
	except := ignored{}
	for name := range names {
		except[name] = nil
	}
	return names, except
}

// setFlat takes the text of an added field or header.
func (c *change) setFlat(slot int, text []byte) {
	switch {
	case slot == flatDeleted && string(text) == "true":
		c.field[changeOp] = opDelete
	case slot < changeFields && len(text) > 0:
		c.field[slot] = text
	}
}

func (c *change) readFlatHeaders(record *stream.Record) {
	for _, header := range record.Headers {
		if slot, added := flatNames[string(header.Name)]; added {
			c.setFlat(slot, headerText(header.Value))
		}
	}
}

// followsFlatDelete reports whether a record with no value is the tombstone after a
// rewritten delete. That inherits the delete's headers, and then gets an op of its own.
func followsFlatDelete(record *stream.Record) bool {
	ops := 0
	for _, header := range record.Headers {
		if string(header.Name) == "__op" {
			ops++
		}
	}
	return ops > 1
}

// headerText reads a header from Connect's default converter, which writes plain
// text, or from its JSON converter.
func headerText(value []byte) []byte {
	value = connectPayload(value)
	if s := (scanner{text: value}); s.peek() == '"' && s.at == 0 && s.string() && s.at == len(value) {
		return unquote(value)
	}
	if string(value) == "null" {
		return nil
	}
	return value
}

// takeRow ends the reading of a flattened row.
func (c *change) takeRow(row []byte) error {
	if !slices.ContainsFunc(c.field[:], func(text []byte) bool { return len(text) > 0 }) {
		return errNotChange
	}
	c.field[changeAfter] = row
	return nil
}

func (c *change) readFlatJSON(record *stream.Record, text []byte) error {
	*c = change{partial: true}
	c.readFlatHeaders(record)
	text = connectPayload(text)
	_, err := visitMembers(text, func(name, value []byte) error {
		if slot, added := flatNames[string(name)]; added {
			scalar, _ := jsonText(value) // What is not a scalar counts as absent.
			c.setFlat(slot, scalar)
		}
		return nil
	})
	if err != nil {
		return err
	}
	row, err := canonicalJSON(text, flatIgnored)
	if err != nil {
		return err
	}
	return c.takeRow(row.bytes)
}

// readFlatAvro takes the row as the encoding of its columns.
func (c *change) readFlatAvro(record *stream.Record, t *avroType, body []byte) error {
	*c = change{partial: true}
	c.readFlatHeaders(record)
	r := avroReader{body: body}
	if t = r.branch(t); t.kind != avroRecord {
		return errNotChange
	}
	row := make([]byte, 0, len(body))
	for i, column := range t.children {
		start := r.at
		column = r.branch(column)
		value := r.at
		if r.value(column, nil, nil, 1); r.fault != "" {
			return r.fault
		}
		if slot, added := flatNames[t.names[i][0]]; added {
			scalar, _ := avroValue{column, body[value:r.at]}.text() // What is not a scalar counts as absent.
			c.setFlat(slot, scalar)
		} else {
			row = append(row, body[start:r.at]...)
		}
	}
	if r.at < len(body) {
		return errNotAvro
	}
	return c.takeRow(row)
}

// branch consumes a union's choice, and returns the type of the value that follows.
func (r *avroReader) branch(t *avroType) *avroType {
	if t.kind != avroUnion {
		return t
	}
	if chosen, ok := r.choice(len(t.children)); ok {
		return t.children[chosen]
	}
	return t
}
