package dedup

import (
	"crypto/tls"
	"errors"
	"slices"
	"strconv"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/stream"
)

// Rule says what a record's id is, and when a record repeats an earlier one of its id. A
// pipeline stops if its rule changes, since what it remembers would no longer match.
type Rule struct {
	build   func(*field.Parser) (field.Identifier, error)
	schemas Schemas
	// changelog says that the rule implies Options.Changelog.
	changelog bool
	// events says that the records are CloudEvents, some of which may be changes.
	events  bool
	judging judging
}

// Schemas says where the schemas of Avro and Protobuf records come from.
type Schemas struct {
	// Registry is the URL of a Schema Registry, or several separated by commas.
	// While it fails, the partitions that need a schema from it wait.
	Registry string
	// User and Password are for basic authentication; Token is a bearer token.
	User, Password, Token string
	// TLS is for a private authority or a client certificate.
	TLS *tls.Config
	// UnknownIsBad makes a record whose schema the registry does not have a bad
	// record, instead of one to wait for. With the wrong registry, all are bad.
	UnknownIsBad bool
	// File and KeyFile hold the schema of values and of keys that have no
	// registry framing: "order.avsc", "order.proto" or "shop.proto#Order".
	File, KeyFile string
}

// Fields returns the rule of the command line's --id flags, such as "key",
// "json:order.id" or "content-except:sentAt". Several fields make a composite
// id, and all must be present. A malformed field is reported by worker.Run.
func Fields(fields ...string) Rule {
	fields = slices.Clone(fields)
	return Rule{build: func(p *field.Parser) (field.Identifier, error) { return p.Rule(fields) }}
}

// CloudEvents returns the rule that takes an event's source and id, in binary
// or structured mode. Debezium's converter gives many rows one id, so its
// events are known by their position, key and data, and judged as a changelog.
func CloudEvents() Rule {
	return Rule{build: func(*field.Parser) (field.Identifier, error) { return field.CloudEvents{}, nil }, events: true}
}

// Debezium returns the rule for the changes of PostgreSQL, MySQL, MariaDB,
// SQL Server, Oracle and MongoDB, in JSON or, with a registry, in Avro. It reads
// whole change events, and rows that were flattened with their position. It
// implies Options.Changelog.
func Debezium() Rule {
	return Rule{build: func(p *field.Parser) (field.Identifier, error) { return p.Debezium(), nil }, changelog: true}
}

// Func returns a rule that asks id, for which an empty result means that the
// record has no id. The result may alias the record. If id panics, the record is
// a bad one, and the reason gives its offset and the stack.
//
// A lost store is rebuilt by calling id on the output, so it must depend on
// the record's key, value and headers alone. It is called from several
// goroutines. Change name whenever its results change.
func Func(name string, id func(stream.Record) []byte) Rule {
	return Rule{build: func(*field.Parser) (field.Identifier, error) {
		if name == "" || id == nil {
			return nil, errors.New("dedup.Func needs a name and a function")
		}
		return funcRule{name, id}, nil
	}}
}

// WithFields returns the rule with more parts to its id, as --id adds them to
// --preset. A record that lacks one has no id, but a Debezium tombstone needs none.
func (r Rule) WithFields(fields ...string) Rule {
	base := r.build
	if base == nil || len(fields) == 0 {
		return r
	}
	fields = slices.Clone(fields)
	r.build = func(p *field.Parser) (field.Identifier, error) {
		ids, err := base(p)
		if err != nil {
			return nil, err
		}
		return p.Extend(ids, fields)
	}
	return r
}

// WithSchemas returns the rule with a source of schemas. The registry's address
// and credentials may change between runs; the ids do not depend on them.
func (r Rule) WithSchemas(schemas Schemas) Rule {
	r.schemas = schemas
	return r
}

// String names the rule; equal names mean equal verdicts. It is empty if the rule
// cannot be used.
func (r Rule) String() string {
	ids, judging, err := r.parse()
	if err != nil {
		return ""
	}
	return ids.String() + judging.String()
}

func (r Rule) parse() (field.Identifier, stage.Judging, error) {
	if r.build == nil {
		return nil, stage.Judging{}, errors.New("there is no id rule: give one such as dedup.Fields or dedup.Func")
	}
	parser, err := field.NewParser(field.Schemas(r.schemas))
	if err != nil {
		return nil, stage.Judging{}, err
	}
	ids, err := r.build(parser)
	judging, judgingErr := r.judging.parse(parser)
	return ids, judging, errors.Join(err, judgingErr)
}

type funcRule struct {
	name string
	id   func(stream.Record) []byte
}

func (f funcRule) String() string { return "func:" + strconv.Quote(f.name) }

func (f funcRule) Identify(record *stream.Record, id *field.ID) (err error) {
	id.Reset()
	defer func() {
		if cause := recover(); cause != nil {
			err = field.Panicked(cause, "the id function", record.Offset)
		}
	}()
	id.Bytes, err = field.AppendPart(id.Bytes, f.id(*record))
	return err
}

func (f funcRule) Typed(parts []string) ([]byte, error) {
	if len(parts) != 1 {
		return nil, errors.New("the id of a function has one part")
	}
	return field.AppendPart(nil, []byte(parts[0]))
}
