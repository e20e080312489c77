package field

import (
	"encoding/binary"
	"errors"
	"fmt"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/field/registry"
	"example.com/kafka-dedup/stream"
)

// framedPlans compiles a plan for each schema that records name.
type framedPlans[Plan any] struct {
	parser     *Parser
	schemaType string
	from       side
	compile    func(texts []string, indexes []int) (Plan, error)
	byFrame    registry.Cache[compiled[Plan]]
}

// compiled is a plan, or why no record of its schema has an id.
type compiled[Plan any] struct {
	plan     Plan
	unusable error
}

// open returns the plan for a record, and its payload without the framing.
func (f *framedPlans[Plan]) open(record *stream.Record) (plan Plan, body []byte, err error) {
	payload, header := f.from.payload(record), f.from.schemaHeader(record)
	if err := checkSize(payload); err != nil {
		return plan, nil, err
	}
	framed := payload
	if header != nil {
		framed = header
	}
	var buffer [8]int
	size, _ := readFrame(framed, f.schemaType, buffer[:0])
	if size == 0 {
		return plan, nil, errNoSchemaID
	}
	if header == nil {
		payload = payload[size:]
	}
	known, err := f.byFrame.Get(framed[:size], func() (compiled[Plan], error) { return f.load(framed[:size]) })
	if err != nil {
		return plan, nil, err
	}
	return known.plan, payload, known.unusable
}

func (f *framedPlans[Plan]) load(frame []byte) (result compiled[Plan], err error) {
	schema, err := f.parser.fetch(frame)
	if err != nil {
		return result, err
	}
	if schema.Type != f.schemaType {
		return compiled[Plan]{unusable: errOtherFormat}, nil
	}
	_, indexes := readFrame(frame, f.schemaType, nil)
	result.plan, err = f.compile(schema.Texts, indexes)
	if IsUnusable(err) {
		return compiled[Plan]{unusable: err}, nil
	} else if err != nil {
		return result, fmt.Errorf("the schema of the framing %x cannot be read: %w", frame, err)
	}
	return result, nil
}

// fetch treats an unknown schema as a bad record only under UnknownIsBad. Otherwise it is
// worth waiting for: the registry may be the wrong one, behind its peers, or being
// restored.
func (p *Parser) fetch(frame []byte) (schema registry.Schema, err error) {
	switch {
	case p.registry == nil:
		err = fmt.Errorf("a record names a schema, and no schema registry is set: %w", registry.ErrUnknown)
	case frame[0] == 0:
		schema, err = p.registry.ByID(binary.BigEndian.Uint32(frame[1:]))
	default:
		schema, err = p.registry.ByGUID(frame[1:guidFrameBytes])
	}
	if !errors.Is(err, registry.ErrUnknown) {
		return schema, err
	}
	if p.schemas.UnknownIsBad {
		return schema, ErrUnknownSchema
	}
	err = fmt.Errorf("%w; check the schema registry's address or, if the record is at fault, treat unknown schemas as bad records", err)
	return schema, setting.About(err, setting.SchemaRegistry, setting.UnknownSchemaIsBad)
}

const (
	idFrameBytes   = 1 + 4
	guidFrameBytes = 1 + 16
	maxIndexes     = 100
)

// readFrame measures Confluent's framing, or returns 0: a zero and a schema id
// or a one and a GUID, then for Protobuf the indexes that lead to the message.
func readFrame(framed []byte, schemaType string, indexes []int) (size int, _ []int) {
	switch {
	case len(framed) >= idFrameBytes && framed[0] == 0:
		size = idFrameBytes
	case len(framed) >= guidFrameBytes && framed[0] == 1:
		size = guidFrameBytes
	}
	if size == 0 || schemaType != registry.Protobuf {
		return size, nil
	}
	for count := int64(-1); count != 0; count-- {
		number, length := binary.Varint(framed[size:])
		if length <= 0 || number < 0 || number > maxPayloadBytes || count < 0 && number > maxIndexes {
			return 0, nil
		}
		if size += length; count < 0 {
			count = number + 1
		} else {
			indexes = append(indexes, int(number))
		}
	}
	if len(indexes) == 0 { // The first message is written as none.
		indexes = append(indexes, 0)
	}
	return size, indexes
}
