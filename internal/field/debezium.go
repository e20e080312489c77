package field

import (
	"errors"

	"example.com/kafka-dedup/internal/field/registry"
	"example.com/kafka-dedup/stream"
)

const errNotChange Unusable = "the value is not a Debezium change event with op and source; " +
	"if it was flattened, add the change's position with add.fields or add.headers, under their default prefix"

// debezium identifies a change by its place in the database's log. It reads an
// event in any of three shapes into a change, which then gives the id.
type debezium struct{ plans framedPlans[avroChange] }

// avroChange is how to read the values of one schema. Either field may be nil.
type avroChange struct {
	envelope *avroPlan
	row      *avroType
}

// Debezium returns the preset for change events.
func (p *Parser) Debezium() Identifier {
	return &debezium{framedPlans[avroChange]{parser: p, schemaType: registry.Avro, from: valueSide, compile: compileChange}}
}

func compileChange(texts []string, _ []int) (avroChange, error) {
	root, err := parseAvro(texts)
	if err != nil {
		return avroChange{}, err
	}
	return avroChange{planAvro(root, envelopeWants, 0), root}, nil
}

func (*debezium) String() string { return "preset:debezium" }

// Identify takes the key as its bytes, as partitioning and compaction do.
func (d *debezium) Identify(record *stream.Record, id *ID) error {
	id.Reset()
	id.Deletion = appendParts(id.Deletion, []byte("deletion"), record.Key)
	var c change
	switch null, err := d.read(record, &c, id); {
	case err != nil:
		return err
	case null:
		return identifyNull(record, id)
	}
	return c.identify(record, id)
}

// identifyNull judges a record with no value. It is a tombstone, unless it is a
// flattened delete that has its position in headers.
func identifyNull(record *stream.Record, id *ID) error {
	if len(record.Key) == 0 {
		return ErrAbsent
	}
	c := change{partial: true}
	c.readFlatHeaders(record)
	c.field[changeOp] = opDelete
	if !followsFlatDelete(record) && c.identify(record, id) == nil {
		id.Widened, id.Former = false, appendTombstone(id.Former, record.Key)
		return nil
	}
	id.Role, id.Bytes = Tombstone, appendTombstone(id.Bytes, record.Key)
	return nil
}

func appendTombstone(dst, key []byte) []byte { return appendParts(dst, []byte("tombstone"), key) }

// read tries the whole event first, then Debezium's CloudEvent, then a flattened row.
func (d *debezium) read(record *stream.Record, c *change, id *ID) (null bool, err error) {
	if len(record.Value) == 0 {
		return true, nil
	}
	if err := checkSize(record.Value); err != nil {
		return false, err
	}
	text := unwrap(record.Value)
	null, id.Widened, err = c.readEnvelopeJSON(text, true)
	// In Avro an event begins with the number of a union's branch, which is no JSON.
	if (errors.Is(err, errNotObject) || errors.Is(err, errNotJSON)) && (record.Value[0] <= 1 || valueSide.schemaHeader(record) != nil) {
		id.Registry = true
		return false, d.readAvro(record, c)
	}
	if err == nil {
		return null, nil
	}
	if event, eventErr := readCloudEvent(record); eventErr == nil && event.fromDebezium() {
		return false, c.readCloudEvent(record, &event)
	}
	return false, c.readFlatJSON(record, text)
}

func (d *debezium) readAvro(record *stream.Record, c *change) error {
	plan, body, err := d.plans.open(record)
	if err != nil {
		return err
	}
	if plan.envelope != nil {
		if err := c.readEnvelopeAvro(plan.envelope, body); !errors.Is(err, errNotChange) {
			return err
		}
	}
	if event, err := readCloudEvent(record); err == nil && event.fromDebezium() {
		return c.readCloudEvent(record, &event)
	}
	return c.readFlatAvro(record, plan.row, body)
}

// Typed takes a record's key and its value in JSON, as a console consumer prints them.
func (d *debezium) Typed(parts []string) ([]byte, error) {
	if len(parts) != 2 {
		return nil, errors.New("a Debezium change has two parts: the record's key, then its value in JSON (null for a tombstone)")
	}
	return identifyTyped(d, parts[0], parts[1])
}

func identifyTyped(ids Identifier, key, value string) ([]byte, error) {
	var id ID
	err := ids.Identify(&stream.Record{Key: []byte(key), Value: []byte(value)}, &id)
	return id.Bytes, err
}
