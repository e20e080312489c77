package field

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/field/registry"
	"example.com/kafka-dedup/stream"
)

// ErrUnknownSchema is returned only under Schemas.UnknownIsBad. It is the one
// Unusable that can change with time, so a rebuild must not rely on it.
const ErrUnknownSchema Unusable = "the registry does not know the record's schema"

const (
	errNoSchemaID  Unusable = "the payload has no Schema Registry framing, and no header names its schema"
	errOtherFormat Unusable = "the record's schema is of another format than the id's field"
	errNotInSchema Unusable = "the record's schema has no such field"
)

// Schemas says where Avro and Protobuf schemas come from. Package dedup
// documents its fields.
type Schemas struct {
	Registry              string
	User, Password, Token string
	TLS                   *tls.Config
	UnknownIsBad          bool
	File, KeyFile         string
}

// Parser makes fields and presets that share one source of schemas. The zero
// value has none.
type Parser struct {
	schemas  Schemas
	registry *registry.Client
}

// NewParser does not contact the registry.
func NewParser(schemas Schemas) (p *Parser, err error) {
	p = &Parser{schemas: schemas}
	if schemas.Registry != "" {
		p.registry, err = registry.New(registry.Config{
			URLs: schemas.Registry, User: schemas.User, Password: schemas.Password, Token: schemas.Token, TLS: schemas.TLS,
		})
	}
	return p, err
}

// side is a record's key or its value.
type side bool

const keySide, valueSide side = true, false

func (s side) payload(record *stream.Record) []byte {
	if s == keySide {
		return record.Key
	}
	return record.Value
}

func (s side) schemaHeader(record *stream.Record) []byte {
	if s == keySide {
		return record.Header("__key_schema_id")
	}
	return record.Header("__value_schema_id")
}

// plan takes one field from the payloads of one schema.
type plan interface {
	find(body []byte) ([]byte, error)
	// writeLayout writes a text that changes whenever the plan would read a payload differently.
	writeLayout(w io.Writer)
}

// format compiles plans for Avro or for Protobuf.
type format struct {
	schemaType string
	// compile fails with an Unusable if the schema lacks the field.
	compile     func(texts []string, indexes []int, target path) (plan, error)
	compileFile func(file string, target path) (plan, error)
}

// formats read Avro and Protobuf for one purpose.
type formats struct {
	avro, proto format
	// containers says that a field may be an object or an array.
	containers bool
}

var idFormats = formats{avro: avroFormat(avroIDPlan), proto: protoFormat(protoIDPlan)}

func (p *Parser) schemaField(name string, f format, from side, target path) (Field, error) {
	field, err := p.plannedField(name, f, from, target)
	field.compare = comparePlanned(from, field.take)
	return field, err
}

func (p *Parser) plannedField(name string, f format, from side, target path) (Field, error) {
	file, fileSetting, part := p.schemas.File, setting.SchemaFile, "values"
	if from == keySide {
		file, fileSetting, part = p.schemas.KeyFile, setting.KeySchemaFile, "keys"
	}
	if file != "" {
		return fileField(name, f, from, target, file)
	}
	if p.registry == nil {
		err := fmt.Errorf("it needs a schema: set a schema registry, or a schema file for %s", part)
		return Field{}, setting.About(err, setting.SchemaRegistry, fileSetting)
	}
	plans := p.framedPlans(f, from, target)
	return Field{name: name, registry: true, take: func(record *stream.Record) (part taken, err error) {
		plan, body, err := plans.open(record)
		if err == nil {
			part.bytes, err = plan.find(body)
		}
		return part, err
	}}, nil
}

func (p *Parser) framedPlans(f format, from side, target path) *framedPlans[plan] {
	compile := func(texts []string, indexes []int) (plan, error) { return f.compile(texts, indexes, target) }
	return &framedPlans[plan]{parser: p, schemaType: f.schemaType, from: from, compile: compile}
}

// fileField makes the schema part of the rule's name. A payload does not say
// which one wrote it, so after a change a rebuild would misread the output.
func fileField(name string, f format, from side, target path, file string) (Field, error) {
	plan, err := f.compileFile(file, target)
	if err != nil {
		return Field{}, fmt.Errorf("schema file %s: %w", file, err)
	}
	fingerprint := sha256.New()
	plan.writeLayout(fingerprint)
	return Field{name: fmt.Sprintf("%s[schema=%.8x]", name, fingerprint.Sum(nil)), take: func(record *stream.Record) (part taken, err error) {
		payload := from.payload(record)
		if err = checkSize(payload); err == nil {
			part.bytes, err = plan.find(payload)
		}
		return part, err
	}}, nil
}
