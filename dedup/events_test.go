package dedup_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/streamtest"
)

// cloudEvent returns the event that a word stands for. "k:c1=x" is Debezium's, for an
// insert of x under the key k at position 1 of a binlog, and "k:T" a tombstone. A word
// with no colon is an ordinary event: its id and its data. A "+" marks a replay.
func cloudEvent(d *streamtest.Driver, word string, binary bool) stream.Record {
	word, data, _ := strings.Cut(strings.TrimPrefix(word, "+"), "=")
	key, change, isChange := strings.Cut(word, ":")
	attributes := []string{"specversion", "1.0", "source", "/shop", "id", word}
	if change == "T" {
		tombstone := d.Record(key, "")
		tombstone.Value = nil
		return tombstone
	} else if isChange {
		attributes = []string{"specversion", "1.0", "source", "/debezium/mysql/shop", "id", "name:shop;file:b.000001;pos:" + change[1:], "iodebeziumop", change[:1], "iodebeziumsnapshot", "false"}
	}
	value := fmt.Sprintf(`{"after":{"v":%q}}`, data)
	var headers []string
	members := `"data":` + value
	for i := 0; i < len(attributes); i += 2 {
		headers = append(headers, "ce_"+attributes[i], attributes[i+1])
		members += fmt.Sprintf(",%q:%q", attributes[i], attributes[i+1])
	}
	if binary {
		return d.Record(key, value, headers...)
	}
	return d.Record(key, "{"+members+"}")
}

func TestCloudEventsThatAreChanges(t *testing.T) {
	const rows = "a:r1 b:r1 c:r1 d:c2 e:c2 f:c2"
	for name, test := range map[string]struct{ script, passed string }{
		"rows that share an id":      {rows + " +d:c2 +e:c2 +f:c2", "0 1 2 3 4 5"},
		"a replayed tombstone":       {"a:c1 a:d2 a:T a:c3 +a:d2 +a:T +a:c3", "0 1 2 3"},
		"a replay from a tombstone":  {"a:c1 a:d2 a:T a:c3 +a:T +a:c3", "0 1 2 3 4 5"},
		"a compressed transaction":   {"a:u1=open a:u1=locked a:u1=open a:u1=locked", "0 1 2 3"},
		"ordinary events":            {"A=x A=y a:T a:T B=x A=x", "0 2 3 4"},
		"ordinary events in between": {"A=x a:c1 A=y a:d2 a:T B a:c3 +a:d2 +a:T B +a:c3", "0 1 3 4 5 6"},
	} {
		for way, between := range map[string]func(*streamtest.Driver){
			"in one batch": nil,
			"crashing":     (*streamtest.Driver).Crash,
			"rebuilding":   func(d *streamtest.Driver) { d.Commit(); d.LoseDisk() },
		} {
			for _, binary := range []bool{false, true} {
				d := streamtest.New(t, dedup.New(dedup.CloudEvents(), dedup.Options{}))
				var batch []stream.Record
				for word := range strings.FieldsSeq(test.script) {
					if batch = append(batch, cloudEvent(d, word, binary)); between != nil {
						d.Pipe(batch...)
						between(d)
						batch = nil
					}
				}
				d.Pipe(batch...)
				expect.Equal(t, fmt.Sprint(name, ", ", way, ", binary ", binary), sources(t, d.Read()), test.passed)
			}
		}
	}
}

func TestATombstoneAmongOrdinaryEventsIsABadRecord(t *testing.T) {
	d := streamtest.New(t, dedup.New(dedup.CloudEvents(), dedup.Options{OnBadRecord: dedup.DeadLetter, DeadLetterTopic: "dead"}))
	d.Pipe(cloudEvent(d, "A", false))
	d.Commit()
	d.Crash()
	d.Pipe(cloudEvent(d, "A:T", false))
	expect.Equal(t, "the dead letters", sources(t, d.ReadTopic("dead")), "1")
}

// sources returns the input offsets of the records.
func sources(t *testing.T, records []stream.Record) string {
	var numbers []string
	for _, record := range records {
		var origin offsets.Provenance
		expect.NoError(t, origin.Parse(record.Header(offsets.HeaderName)))
		numbers = append(numbers, fmt.Sprint(origin.Offset))
	}
	return strings.Join(numbers, " ")
}
