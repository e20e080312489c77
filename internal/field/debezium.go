package field

import (
	"errors"
	"slices"

	"example.com/kafka-dedup/internal/field/registry"
	"example.com/kafka-dedup/stream"
)

const (
	errNotChange  Unusable = "the value is not a Debezium change event with op and source; was it flattened?"
	errNoPosition Unusable = "the change has no position in a PostgreSQL or MySQL log"
	errNoRowKey   Unusable = "the table has no key, so two equal rows cannot be told from a repeat"
)

// change holds the fields of a change event, each empty if it is absent.
type change [changeFields][]byte

// The indices of a change: those of envelopeNames, then those of sourceNames.
const (
	changeBefore = iota
	changeAfter
	changeOp
	sourceName
	sourceDB
	sourceSchema
	sourceTable
	sourceLSN
	sourceServer
	sourceGTID
	sourceFile
	sourcePos
	sourceRow
	sourceSnapshot
	sourceTime
	sourceSequence
	changeFields
)

var (
	envelopeNames = []string{"before", "after", "op"}
	sourceNames   = []string{"name", "db", "schema", "table", "lsn", "server_id", "gtid", "file", "pos", "row", "snapshot", "ts_ms", "sequence"}
	// jsonNames are the members of a change event, and of Connect's envelope.
	jsonNames = slices.Concat(envelopeNames, []string{"source", "schema", "payload"})
)

// debezium identifies a change by its place in the database's log.
type debezium struct{ plans framedPlans[*avroPlan] }

// Debezium returns the preset for the change events of PostgreSQL and MySQL.
func (p *Parser) Debezium() Identifier {
	var targets []path
	for _, name := range envelopeNames {
		targets = append(targets, path{{name, -1}})
	}
	for _, name := range sourceNames {
		targets = append(targets, path{{"source", -1}, {name, -1}})
	}
	return &debezium{framedPlans[*avroPlan]{
		parser: p, schemaType: registry.Avro, from: valueSide,
		compile: func(texts []string, _ []int) (*avroPlan, error) { return compileAvro(texts, targets...) },
	}}
}

func (*debezium) String() string { return "preset:debezium" }

// Identify takes the key as its bytes, as partitioning and compaction do.
func (d *debezium) Identify(record *stream.Record, id *ID) error {
	id.Reset()
	var c change
	tombstone, err := d.read(record, &c)
	if err != nil {
		return err
	}
	id.Deletion = appendParts(id.Deletion, []byte("deletion"), record.Key)
	switch {
	case tombstone && len(record.Key) == 0:
		return ErrAbsent
	case tombstone:
		id.Role, id.Bytes = Tombstone, appendParts(id.Bytes[:0], []byte("tombstone"), record.Key)
		return nil
	case string(c[changeOp]) == "d" && len(record.Key) > 0:
		id.Role = Delete
	case string(c[changeOp]) == "t":
		id.Role = Truncate
	}
	if id.Bytes, err = c.appendID(id.Bytes, record.Key); err == nil {
		c.locate(record, &id.Position)
	}
	return err
}

// appendID leaves out what a connector's restart changes: the envelope's
// times, the version, and source.sequence. A position alone will not do, since
// the rows of a snapshot or of a bulk insert share one.
func (c *change) appendID(dst, key []byte) ([]byte, error) {
	op := string(c[changeOp])
	postgres, mysql := len(c[sourceLSN]) > 0, len(c[sourceFile]) > 0 && len(c[sourcePos]) > 0
	switch {
	case op == "":
		return dst, errNotChange
	case op != "r" && !postgres && !mysql:
		return dst, errNoPosition
	case len(key) == 0 && (op == "r" || op == "c" && postgres):
		return dst, errNoRowKey
	}
	// An incremental snapshot is asked for in order to get the rows again.
	var readAt, before []byte
	if op == "r" && (string(c[sourceSnapshot]) == "incremental" || !postgres && !mysql) {
		if readAt = c[sourceTime]; len(readAt) == 0 || string(readAt) == "0" {
			return dst, errNoPosition
		}
	}
	if mysql {
		before = c[changeBefore]
	}
	return appendParts(appendParts(dst, c[changeOp:sourceSnapshot]...), readAt, key, before, c[changeAfter]), nil
}

// Typed takes a record's key and its value in JSON, as a console consumer prints them.
func (d *debezium) Typed(parts []string) ([]byte, error) {
	if len(parts) != 2 {
		return nil, errors.New("a Debezium change has two parts: the record's key, then its value in JSON (null for a tombstone)")
	}
	var id ID
	err := d.Identify(&stream.Record{Key: []byte(parts[0]), Value: []byte(parts[1])}, &id)
	return id.Bytes, err
}

func (d *debezium) read(record *stream.Record, c *change) (tombstone bool, err error) {
	if len(record.Value) == 0 {
		return true, nil
	}
	if err := checkSize(record.Value); err != nil {
		return false, err
	}
	// In Avro an event begins with the number of a union's branch, which is no JSON.
	tombstone, err = c.readJSON(unwrap(record.Value), true)
	if (errors.Is(err, errNotObject) || errors.Is(err, errNotJSON)) && (record.Value[0] <= 1 || valueSide.schemaHeader(record) != nil) {
		return false, d.readAvro(record, c)
	}
	return tombstone, err
}

func (c *change) readJSON(text []byte, mayBeWrapped bool) (tombstone bool, err error) {
	const source, schema, payload = changeOp + 1, changeOp + 2, changeOp + 3
	var found [payload + 1][]byte
	if string(text) == "null" {
		return true, nil
	}
	if err := pickMembers(text, jsonNames, found[:]); err != nil {
		return false, err
	}
	if mayBeWrapped && found[schema] != nil && found[payload] != nil {
		return c.readJSON(found[payload], false)
	}
	if found[source] == nil || pickMembers(found[source], sourceNames, c[sourceName:]) != nil {
		return false, errNotChange
	}
	c[changeOp] = found[changeOp]
	for i := changeOp; i < changeFields; i++ {
		c[i], _ = jsonText(c[i]) // What is not a scalar counts as absent.
	}
	for _, image := range []int{changeBefore, changeAfter} {
		if err == nil && found[image] != nil && found[image][0] != 'n' {
			c[image], err = canonicalJSON(found[image], nil)
		}
	}
	return false, err
}

func (d *debezium) readAvro(record *stream.Record, c *change) error {
	plan, body, err := d.plans.open(record)
	if err != nil {
		return err
	}
	var found [changeFields]avroValue
	if err := plan.read(body, found[:]); err != nil {
		return err
	}
	c[changeBefore], c[changeAfter] = found[changeBefore].encoded, found[changeAfter].encoded
	for i := changeOp; i < changeFields; i++ {
		c[i], _ = found[i].text() // What is not a scalar counts as absent.
	}
	return nil
}
