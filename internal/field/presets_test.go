package field

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/registrytest"
	"example.com/kafka-dedup/stream"
)

func TestCloudEventsInEachMode(t *testing.T) {
	const event = `{"specversion":"1.0","type":"t","source":"/shop","id":"A","data":{"id":"B"}}`
	for name, test := range map[string]struct {
		headers, value string
		want           outcome
	}{
		"binary":                 {"ce_specversion=1.0|ce_id=A|ce_source=/shop|content-type=application/avro", "\x01", "/shop A"},
		"binary without data":    {"ce_id=A|ce_source=/shop", "", "/shop A"},
		"binary around an event": {"ce_id=C|ce_source=/bus|content-type=application/json", event, "/bus C"},
		"structured":             {"Content-Type=Application/CloudEvents+JSON; charset=UTF-8|ce_id=C|ce_source=/bus", event, "/shop A"},
		"structured, no type":    {"", event, "/shop A"},
		"no source":              {"ce_id=A", "", ErrAbsent},
		"an empty id":            {"content-type=application/cloudevents+json", `{"source":"/shop","id":""}`, ErrAbsent},
		"two ids":                {"content-type=application/cloudevents+json", `{"source":"/shop","id":"A","id":"B"}`, errRepeated},
		"cut short":              {"content-type=application/cloudevents+json", event[:len(event)-1], errNotJSON},
		"a batch":                {"content-type=application/cloudevents-batch+json", "[" + event + "]", errEventFormat},
		"other JSON":             {"", `{"source":"web","id":1}`, errNotCloudEvent},
	} {
		record := headed(valued(test.value), test.headers)
		if got := idOf(CloudEvents{}, record); got != string(test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

// change1 is a change of row 1, with more members for its envelope and its source.
func change1(envelope, source string) string {
	return `{"before":null,"after":{"id":1,"v":"x"},"source":{"name":"shop","db":"d","table":"t",` + source + `},` + envelope + `}`
}

func keyed(key, value string) stream.Record {
	return stream.Record{Key: []byte(key), Value: []byte(value)}
}

const inBinlog = `"server_id":1,"gtid":null,"file":"mysql-bin.000003",`

// Each group is one change, and no two groups are the same.
func TestDebeziumTellsChangesFromRepeats(t *testing.T) {
	insert := change1(`"op":"c","ts_ms":1`, `"lsn":100,"version":"2.7","sequence":"[\"90\",\"100\"]"`)
	groups := [][]stream.Record{
		{
			keyed("1", insert), keyed("1", "\x00\x00\x00\x00\x09"+insert), keyed("1", `{"schema":{"type":"struct"},"payload":`+insert+`}`),
			keyed("1", change1(`"ts_ms":2,"ts_us":2000,"op":"c"`, `"sequence":"[null,\"100\"]","version":"3.0","lsn":100`)),
		},
		{keyed("2", insert)},
		{keyed("1", strings.Replace(insert, `"x"`, `"y"`, 1))},
		{keyed("1", strings.Replace(insert, `"t"`, `"other"`, 1))},
		{keyed("1", change1(`"op":"c"`, `"lsn":90`))},
		{keyed("1", change1(`"op":"d"`, `"lsn":100`))},
		{keyed("", change1(`"op":"t"`, `"lsn":100`))},
		{keyed("1", change1(`"op":"r"`, `"lsn":100,"snapshot":"true","ts_ms":1`)), keyed("1", change1(`"op":"r"`, `"lsn":100,"snapshot":"last","ts_ms":2`))},
		{keyed("1", change1(`"op":"r"`, `"lsn":200,"snapshot":"true"`))},
		{keyed("1", change1(`"op":"r"`, `"lsn":null,"snapshot":"incremental","ts_ms":1`))},
		{keyed("1", change1(`"op":"r"`, `"lsn":null,"snapshot":"incremental","ts_ms":2`))},
		{keyed("", change1(`"op":"c"`, inBinlog+`"pos":154,"row":0,"thread":7`)), keyed("", change1(`"op":"c"`, inBinlog+`"pos":154,"row":0,"thread":null`))},
		{keyed("", change1(`"op":"c"`, inBinlog+`"pos":154,"row":1`))},
		{keyed("", change1(`"op":"c"`, inBinlog+`"pos":15,"row":41`))},
		{keyed("1", ""), keyed("1", `{"schema":null,"payload":null}`)},
		{keyed("2", "")},
	}
	expectGroups(t, new(Parser).Debezium(), groups)
}

// expectGroups checks that the records of each group have one id, and no other group has it.
func expectGroups(t *testing.T, ids Identifier, groups [][]stream.Record) {
	t.Helper()
	seen := map[string]int{}
	for number, group := range groups {
		for _, record := range group {
			id := identified(t, ids, record)
			if earlier, ok := seen[string(id.Bytes)]; ok && earlier != number {
				t.Errorf("%s has the id of group %d", record.Value, earlier)
			}
			seen[string(id.Bytes)] = number
		}
		if len(seen) != number+1 {
			t.Fatalf("group %d has no id of its own, or several", number)
		}
	}
}

func identified(t *testing.T, ids Identifier, record stream.Record) (id ID) {
	t.Helper()
	if err := ids.Identify(&record, &id); err != nil {
		t.Fatalf("%s: %v", record.Value, err)
	}
	return id
}

// headed adds headers, given as NAME=VALUE|NAME=VALUE.
func headed(record stream.Record, headers string) stream.Record {
	for header := range strings.SplitSeq(headers, "|") {
		name, value, _ := strings.Cut(header, "=")
		record.Headers = append(slices.Clip(record.Headers), stream.Header{Name: []byte(name), Value: []byte(value)})
	}
	return record
}

func TestDebeziumGivesNoIDWhereItCouldLoseAChange(t *testing.T) {
	for want, records := range map[Unusable][]stream.Record{
		errNoRowKey: {
			keyed("", change1(`"op":"c"`, `"lsn":100`)), keyed("", change1(`"op":"r"`, inBinlog+`"pos":154,"row":0`)),
			keyed("", change1(`"op":"c"`, `"scn":"5"`)), keyed("", `{"id":1,"__lsn":5}`),
		},
		errNoPosition: {
			keyed("1", change1(`"op":"u"`, `"vgtid":"5"`)), keyed("1", change1(`"op":"r"`, `"snapshot":"incremental","ts_ms":0`)),
			keyed("1", change1(`"op":"u"`, `"connector":"db2",`+inSQLServer(1, 1))), keyed("1", change1(`"op":"u"`, `"commit_lsn":"00000027:00000758:0005"`)),
			keyed("1", change1(`"op":"u"`, `"ts_ms":1000,"ord":-1`)), keyed("1", `{"op":"u","patch":"{}","source":{"ts_ms":1000,"ord":1}}`),
		},
		errFlatPosition: {
			keyed("1", `{"id":1,"__op":"u"}`), keyed("1", `{"id":1,"__deleted":"true"}`), keyed("1", `{"id":1,"__op":"u","__pos":4}`),
			keyed("1", `{"id":1,"__op":"u","__ts_ms":1000,"__ord":1}`), keyed("1", `{"id":1,"__op":"r","__lsn":null,"__ts_ms":1000}`),
			keyed("1", `{"id":1,"__op":"r","__file":"b.1","__pos":4}`), keyed("1", `{"id":1,"__file":"b.1","__pos":4}`),
		},
		errNotChange: {keyed("1", `{"id":1,"lsn":5}`), keyed("1", `{"id":1,"schema":"s","payload":null}`), keyed("1", `{"source":"web","op":"u"}`)},
		ErrAbsent:    {{}},
	} {
		for _, record := range records {
			if got := idOf(new(Parser).Debezium(), record); got != want.Error() {
				t.Errorf("%s gives %q, want %q", record.Value, got, want)
			}
		}
	}
}

// envelopeSchema is laid out as Connect's Avro converter does it. The verb is
// for more fields of the source.
const envelopeSchema = `{"type":"record","name":"Envelope","namespace":"shop.public.orders","connect.version":2,"fields":[
	{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"int"}]}],"default":null},
	{"name":"after","type":["null","Value"],"default":null},
	{"name":"source","type":{"type":"record","name":"Source","namespace":"io.debezium.connector.postgresql","fields":[%s
		{"name":"name","type":"string"},
		{"name":"snapshot","type":[{"type":"string","connect.name":"io.debezium.data.Enum"},"null"],"default":"false"},
		{"name":"table","type":"string"}, {"name":"lsn","type":["null","long"],"default":null}]}},
	{"name":"op","type":"string"}, {"name":"ts_ms","type":["null","long"],"default":null}]}`

func TestDebeziumInAvro(t *testing.T) {
	c := newConfluent(t)
	ids := parserOf(t, Schemas{Registry: c.url}).Debezium()
	identify := func(moreFields, op string, lsn, timeMs int64) (id ID) {
		record := c.avro(registrytest.Schema{Text: fmt.Sprintf(envelopeSchema, moreFields)}, &object{
			"before": nil, "after": object{"shop.public.orders.Value": object{"id": 1}}, "op": op, "ts_ms": object{"long": timeMs},
			"source": object{"version": "3", "name": "shop", "snapshot": object{"string": "false"}, "table": "orders", "lsn": object{"long": lsn}},
		})
		record.Key = []byte("1")
		expect.NoError(t, ids.Identify(&record, &id))
		return id
	}
	first, later, deleted := identify("", "u", 100, 1), identify("", "u", 101, 1), identify("", "d", 100, 1)
	c.inHeader = true
	again := identify(`{"name":"version","type":"string"},`, "u", 100, 2)
	if string(first.Bytes) != string(again.Bytes) || string(first.Bytes) == string(later.Bytes) || first.Role != Plain || deleted.Role != Delete {
		t.Errorf("got %v, %v, %v and %v", first, again, later, deleted)
	}
	if got := idOf(new(Parser).Debezium(), recordA); !strings.HasPrefix(got, "wait: ") || !strings.Contains(got, "no schema registry") {
		t.Errorf("without a registry, got %q", got)
	}
}

// FuzzPresets also checks that an ID which held another record is reset.
func FuzzPresets(f *testing.F) {
	used := headed(keyed("other", change1(`"op":"d"`, `"lsn":9,"x":NaN`)), runHeader+"=1")
	for _, record := range []stream.Record{
		keyed("k", `{"schema":{},"payload":`+change1(`"op":"d"`, inBinlog+`"pos":1`)+`}`), keyed("k", `{"specversion":"1.0","source":"/shop","id":"A"}`),
		keyed("k", change1(`"op":"u"`, inSQLServer(1, 2))), keyed("k", change1(`"op":"c"`, `"scn":"5","txSeq":2`)), mongoUpdate(1, `{"a":1}`, "{}"),
		keyed("k", `{"id":1,"__op":"u","__source_lsn":5,"__deleted":"false"}`), headed(keyed("k", ""), `__lsn={"schema":{},"payload":"5"}`),
		structured("k", postgresEvent("c", 5, "null", 1)), inBinaryMode("k", postgresEvent("c", 5, "null", 1)),
	} {
		var headers []string
		for _, header := range record.Headers {
			headers = append(headers, string(header.Name)+"="+string(header.Value))
		}
		f.Add(record.Value, strings.Join(headers, "|"))
	}
	presets := []Identifier{CloudEvents{}, parserOf(f, Schemas{UnknownIsBad: true}).Debezium(), rule(f, "key")}
	f.Fuzz(func(t *testing.T, value []byte, headers string) {
		record := headed(stream.Record{Key: []byte("k"), Value: value}, headers)
		for _, ids := range presets {
			var fresh ID
			reused := identified(t, presets[1], used)
			if err := ids.Identify(&record, &fresh); IsUnusable(err) {
				continue
			} else if err != nil {
				t.Fatalf("%v gives %v", ids, err)
			}
			expect.NoError(t, ids.Identify(&record, &reused))
			expect.Equal(t, "a reused id", fmt.Sprint(reused), fmt.Sprint(fresh))
			if order := fresh.Position.Order; order < 0 || order >= 1<<62 || len(fresh.Parts()) == 0 {
				t.Fatalf("%v gives %v", ids, fresh)
			}
		}
	})
}
