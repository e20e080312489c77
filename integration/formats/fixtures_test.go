// Package formats opens what earlier builds have stored. Each folder of testdata
// is a set of fixtures, which never changes. To add one from this build:
//
//	go test ./integration/formats -record NAME
//
// With -run, the set has only the fixtures of those tests.
package formats

import (
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/assemble"
	"example.com/kafka-dedup/debounce"
	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/reorder"
	"example.com/kafka-dedup/stream"
)

var newSet = flag.String("record", "", "first record a set of fixtures with this name, from the real binary on real Kafka")

func TestMain(m *testing.M) {
	if flag.Parse(); *newSet != "" {
		os.Exit(harness.Main(m))
	}
	os.Exit(m.Run())
}

const (
	pipelineName = "fixture"
	deadLetters  = "fixture-dead"
	duplicates   = "fixture-duplicates"
	stateTopic   = "fixture-state"
)

// fixture is a pipeline of one partition that was stopped in the middle of its work.
type fixture struct {
	// command and stage say the same.
	command string
	stage   stream.Stage
	// before was its input. Its last record completed the output, which is emitted.
	before, emitted string
	// If it goes on with after, it must emit resumed.
	after, resumed string
}

var fixtures = map[string]fixture{
	"dedup": {
		command: "run --id key --window forever --on-bad-record dead-letter --dead-letter-topic " + deadLetters + " --duplicates-topic " + duplicates,
		stage:   dedup.New(dedup.Fields("key"), dedup.Options{Window: dedup.Forever}),
		before:  "A=a B=b A=again =bad C=c", emitted: "a b c",
		after: "A=again B=again C=again D=d", resumed: "d",
	},
	"changed": {
		command: "run --id key --changed header:state --time header:minute --time-unit s --renew --window 10s",
		stage:   dedup.New(dedup.Fields("key").Changed("header:state").WithTime("header:minute", time.Second).Renew(), dedup.Options{Window: 10 * time.Second}),
		before:  "A=a,state:x,minute:50 A=old,state:x,minute:0 A=again,state:x,minute:55 B=b,state:x,minute:56", emitted: "a old b",
		after: "A=again,state:x,minute:62 A=again,state:x,minute:1 B=changed,state:y,minute:62", resumed: "changed",
	},
	"newer": {
		command: "run --id cel:key.lowerAscii() --newer header:v --window forever",
		stage:   dedup.New(dedup.Fields("cel:key.lowerAscii()").Newer("header:v"), dedup.Options{Window: dedup.Forever}),
		before:  "A=a,v:12.5 B=b,v:-3 C=c,v:2030-01-01T12:00:00Z", emitted: "a b c",
		after: "a=old,v:9 b=same,v:-3.0 c=old,v:2030-01-01T12:30:00+01:00 a=new,v:13", resumed: "new",
	},
	"repartition": {
		command: "run --id key --window forever --repartition",
		stage:   dedup.New(dedup.Fields("key"), dedup.Options{Window: dedup.Forever}),
		before:  "A=a A=again =anonymous B=b", emitted: "a anonymous b",
		after: "A=again B=again C=c", resumed: "c",
	},
	"assemble": {
		command: "assemble --id key --part header:part --total header:total --timeout 1d --window forever",
		stage: assemble.New(assemble.Options{
			ID: []string{"key"}, Part: "header:part", Total: "header:total", Timeout: 24 * time.Hour, Window: dedup.Forever,
		}),
		before: "L=l3,part:3,total:3 M=m1,part:1,total:2 L=l1,part:1,total:3 M=m2,part:2,total:2", emitted: "m1m2",
		after: "M=m1,part:1,total:2 M=m2,part:2,total:2 L=l2,part:2,total:3", resumed: "l1l2l3",
	},
	"debounce": {
		command: "debounce --id key --quiet 1d --max-wait 2d --observe",
		stage:   debounce.New(dedup.Fields("key"), debounce.Options{Quiet: 24 * time.Hour, MaxWait: 48 * time.Hour, Observe: true}),
		before:  "A=a1 B=b1 A=a2", emitted: "a1",
		after: "B=b2 C=c1 A=a3", resumed: "b1 a2",
	},
	"sort": {
		command: "sort --delay 150s",
		stage:   reorder.New(reorder.Options{Delay: 150 * time.Second}),
		before:  "=c,minute:2 =a,minute:0 =b,minute:1 =d,minute:3", emitted: "a",
		after: "=e,minute:9", resumed: "b c d",
	},
}

// records makes a record of each word KEY=VALUE,HEADER:VALUE,... The header
// "minute" also moves its timestamp on from start.
func records(script string, start time.Time) (made []stream.Record) {
	for word := range strings.FieldsSeq(script) {
		parts := strings.Split(word, ",")
		key, value, _ := strings.Cut(parts[0], "=")
		record := stream.Record{Key: []byte(key), Value: []byte(value)}
		for _, header := range parts[1:] {
			name, value, _ := strings.Cut(header, ":")
			record.Headers = append(record.Headers, stage.TextHeader(name, value))
		}
		later, _ := time.ParseDuration(string(record.Header("minute")) + "m") // Without the header it is 0.
		record.TimestampMs = start.Add(later).UnixMilli()
		made = append(made, record)
	}
	return made
}

func values(records []stream.Record) string {
	var words []string
	for _, record := range records {
		words = append(words, string(record.Value))
	}
	return strings.Join(words, " ")
}

// topics is what Kafka held, as the file topics.json.
type topics struct {
	// Commits are the metadata of each consumer group.
	Commits map[string]string
	Records map[string][]textRecord
}

// textRecord can be read in JSON, which a stream.Record cannot.
type textRecord struct {
	Key, Value string
	// Binary stands for a value that is not text.
	Binary              []byte `json:",omitempty"`
	Headers             []string
	TimestampMs, Offset int64
}

func (t *topics) read(topic string) (read []stream.Record) {
	for _, text := range t.Records[topic] {
		record := stream.Record{Key: []byte(text.Key), Value: append([]byte(text.Value), text.Binary...), TimestampMs: text.TimestampMs, Offset: text.Offset}
		for _, header := range text.Headers {
			name, value, _ := strings.Cut(header, ": ")
			record.Headers = append(record.Headers, stage.TextHeader(name, value))
		}
		read = append(read, record)
	}
	return read
}
