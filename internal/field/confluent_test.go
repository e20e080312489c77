package field

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/avrov3"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/protobuf"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/registrytest"
	"example.com/kafka-dedup/stream"
)

// outcome is what idOf should return. It is the type of the reasons, so that a
// table can name those beside the text of ids.
type outcome = Unusable

// idOf returns the parts of a record's id, or else its error, as text.
func idOf(ids Identifier, record stream.Record) string {
	var id ID
	if err := ids.Identify(&record, &id); IsUnusable(err) {
		return err.Error()
	} else if err != nil {
		return "wait: " + err.Error()
	}
	text := fmt.Sprintf("%s", id.Parts())
	return text[1 : len(text)-1]
}

// confluent makes records with Confluent's serializers and a loopback registry.
type confluent struct {
	*registrytest.Registry
	t      testing.TB
	url    string
	client schemaregistry.Client
	// side is where messages go, and inHeader puts their schema's GUID in a header.
	side     serde.Type
	inHeader bool
}

func newConfluent(t testing.TB) *confluent {
	c := &confluent{Registry: new(registrytest.Registry), t: t, side: serde.ValueSerde}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	var err error
	c.url = server.URL
	c.client, err = schemaregistry.NewClient(schemaregistry.NewConfig(c.url))
	expect.NoError(t, err)
	return c
}

// inEachPlace runs a test for each way in which a record can name its schema.
// The prefix goes before a field's kind.
func inEachPlace(t *testing.T, test func(t *testing.T, c *confluent, prefix string)) {
	for prefix, side := range map[string]serde.Type{"": serde.ValueSerde, "key-": serde.KeySerde} {
		for _, inHeader := range []bool{false, true} {
			t.Run(fmt.Sprintf("%sheader=%t", prefix, inHeader), func(t *testing.T) {
				c := newConfluent(t)
				c.side, c.inHeader = side, inHeader
				test(t, c, prefix)
			})
		}
	}
}

func parserOf(t testing.TB, schemas Schemas) *Parser {
	t.Helper()
	parser, err := NewParser(schemas)
	expect.NoError(t, err)
	return parser
}

func ruleOf(t testing.TB, schemas Schemas, text string) Rule {
	t.Helper()
	parsed, err := parserOf(t, schemas).Rule([]string{text})
	expect.NoError(t, err)
	return parsed
}

func (c *confluent) rule(text string) Rule { return ruleOf(c.t, Schemas{Registry: c.url}, text) }

func (c *confluent) expect(text string, record stream.Record, want outcome) {
	c.t.Helper()
	if got := idOf(c.rule(text), record); got != string(want) {
		c.t.Errorf("%s gives %q, want %q", text, got, want)
	}
}

// avro writes a message under a schema, which it registers first.
func (c *confluent) avro(schema registrytest.Schema, message any) stream.Record {
	c.t.Helper()
	topic := fmt.Sprint("topic", c.Requests.Load())
	c.Register(topic+map[serde.Type]string{serde.KeySerde: "-key", serde.ValueSerde: "-value"}[c.side], schema)
	config := avrov3.NewSerializerConfig()
	config.AutoRegisterSchemas, config.UseLatestVersion, config.SubjectNameStrategyType = false, true, serde.TopicNameStrategyType
	serializer, err := avrov3.NewSerializer(c.client, c.side, config)
	expect.NoError(c.t, err)
	return c.serialize(serializer, &serializer.BaseSerializer, topic, message)
}

func (c *confluent) proto(message any) stream.Record {
	c.t.Helper()
	config := protobuf.NewSerializerConfig()
	config.SubjectNameStrategyType = serde.TopicNameStrategyType
	serializer, err := protobuf.NewSerializer(c.client, c.side, config)
	expect.NoError(c.t, err)
	return c.serialize(serializer, &serializer.BaseSerializer, "topic", message)
}

func (c *confluent) serialize(serializer serde.Serializer, base *serde.BaseSerializer, topic string, message any) (record stream.Record) {
	c.t.Helper()
	if c.inHeader {
		base.SchemaIDSerializer = serde.HeaderSchemaIDSerializer
	}
	headers, payload, err := serializer.SerializeWithHeaders(topic, message)
	if err == nil && c.inHeader != (len(headers) == 1) {
		err = errors.New("the schema is not named where the test means it to be")
	}
	expect.NoError(c.t, err)
	for _, header := range headers {
		record.Headers = append(record.Headers, stream.Header{Name: []byte(header.Key), Value: header.Value})
	}
	if c.side == serde.KeySerde {
		record.Key = payload
	} else {
		record.Value = payload
	}
	return record
}
