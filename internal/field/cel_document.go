package field

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"

	"example.com/kafka-dedup/internal/field/registry"
	"example.com/kafka-dedup/stream"
)

const errNeedsRegistry Unusable = "the payload is not valid JSON; if it is Avro or Protobuf, set a schema registry"

var documentFormats = formats{avro: avroFormat(avroDocumentPlan), proto: protoFormat(protoDocumentPlan)}

// document is a record's value as a text that may be JSON.
type document struct {
	text []byte
	// fromSchema says that it must be JSON.
	fromSchema bool
	// unparsed is why it is not, once that is known.
	unparsed error
}

// documents reads values in whichever format they have. At most one of its fields is set.
type documents struct {
	file     plan
	registry *framedDocuments
}

// framedDocuments reads values whose schemas are in the registry.
type framedDocuments struct {
	parser      *Parser
	schemaTypes registry.Cache[string]
	byType      map[string]*framedPlans[plan]
}

func (p *Parser) documents() (d documents, err error) {
	if file := p.schemas.File; file != "" {
		f := documentFormats.avro
		if name, _, named := strings.Cut(file, "#"); named || strings.EqualFold(filepath.Ext(name), ".proto") {
			f = documentFormats.proto
		}
		if d.file, err = f.compileFile(file, nil); err != nil {
			return d, fmt.Errorf("schema file %s: %w", file, err)
		}
	} else if p.registry != nil {
		d.registry = &framedDocuments{parser: p, byType: map[string]*framedPlans[plan]{}}
		for _, f := range []format{documentFormats.avro, documentFormats.proto} {
			d.registry.byType[f.schemaType] = p.framedPlans(f, valueSide, nil)
		}
	}
	return d, nil
}

// read fails as Identify does.
func (d documents) read(record *stream.Record) (document, error) {
	if err := checkSize(record.Value); err != nil {
		return document{}, err
	}
	if d.file != nil {
		text, err := d.file.find(record.Value)
		return document{text: text, fromSchema: true}, err
	}
	if d.registry != nil {
		return d.registry.read(record)
	}
	return document{text: unwrapContainer(record.Value)}, nil
}

func (f *framedDocuments) read(record *stream.Record) (document, error) {
	framed, body := valueSide.schemaHeader(record), record.Value
	inHeader := framed != nil
	if !inHeader {
		framed = body
	}
	size, _ := readFrame(framed, "", nil)
	if size == 0 {
		return document{text: unwrapContainer(body)}, nil
	}
	schemaType, err := f.schemaTypes.Get(framed[:size], func() (string, error) {
		schema, err := f.parser.fetch(framed[:size])
		return schema.Type, err
	})
	if err != nil {
		return document{}, err
	}
	if plans := f.byType[schemaType]; plans != nil {
		plan, body, err := plans.open(record)
		if err == nil {
			body, err = plan.find(body)
		}
		return document{text: body, fromSchema: true}, err
	}
	if !inHeader {
		body = body[size:]
	}
	return document{text: unwrapContainer(body), fromSchema: true}, nil
}

// unwrapContainer is unwrap, but removes framing only before an object or an array. Otherwise
// a binary number that happens to end in digits would lose its first five bytes.
func unwrapContainer(payload []byte) []byte {
	text := unwrap(payload)
	if first := bytes.TrimLeft(text, " \t\r\n"); isFramed(payload) && (len(first) == 0 || first[0] != '{' && first[0] != '[') {
		return payload
	}
	return text
}
