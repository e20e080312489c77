package field

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/registrytest"
	"example.com/kafka-dedup/stream"
)

func inSQLServer(record, serial int) string {
	return fmt.Sprintf(`"change_lsn":"00000027:00000758:%04x","commit_lsn":"00000027:00000ac0:0007","event_serial_no":%d`, record, serial)
}

func mongoUpdate(ord int, updated, lookedUp string) stream.Record {
	return keyed(`{"id":"1"}`, fmt.Sprintf(`{"before":null,"after":%q,"updateDescription":{"removedFields":null,"updatedFields":%q},"op":"u",`+
		`"source":{"connector":"mongodb","name":"shop","db":"d","collection":"c","ts_ms":1700000000000,"ord":%d,"txnNumber":3}}`, lookedUp, updated, ord))
}

func replaced(record stream.Record, old, replacement string) stream.Record {
	record.Value = []byte(strings.ReplaceAll(string(record.Value), old, replacement))
	return record
}

func row1(op, source string) stream.Record { return keyed("1", change1(`"op":"`+op+`"`, source)) }

// The ids were taken with the first release, and stores hold them.
func TestStoredIDsStay(t *testing.T) {
	const image = `{"id":1,"v":"x"}`
	for want, record := range map[string]stream.Record{
		"c|shop|d||t|100|||||||1||" + image:                    row1("c", `"lsn":100,"txId":7,"ts_ms":5,"sequence":"[null,\"100\"]"`),
		"r|shop|d||t|100|||||||1||" + image:                    row1("r", `"lsn":100,"snapshot":"true","ts_ms":5`),
		"r|shop|d||t|||||||5|1||" + image:                      row1("r", `"snapshot":"incremental","ts_ms":5`),
		"r|shop|d||t|||||||6|1||" + image:                      row1("r", `"commit_lsn":"00000027:00000758:0005","ts_ms":6`),
		"r|shop|d||t|||||||7|1||" + image:                      row1("r", `"scn":"9","ts_ms":7`),
		"u|shop|d||t||1||mysql-bin.000003|154|2||1|7|" + image: replaced(row1("u", inBinlog+`"pos":154,"row":2`), `"before":null`, `"before":7`),
		"tombstone|1": headed(keyed("1", ""), "__op=d"),
	} {
		id := identified(t, new(Parser).Debezium(), record)
		var parts [][]byte
		for part := range strings.SplitSeq(want, "|") {
			parts = append(parts, []byte(part))
		}
		if string(id.Bytes) != string(appendParts(nil, parts...)) || id.Widened || len(id.Former) > 0 {
			t.Errorf("%s gives %q, widened %t; want %s", record.Value, id.Parts(), id.Widened, want)
		}
	}
	expect.Equal(t, "the names", fmt.Sprint(new(Parser).Debezium(), CloudEvents{}), "preset:debezium preset:cloudevents")
}

func TestIDsSayHowTheFirstReleaseSawThem(t *testing.T) {
	snapshot := keyed("1", `{"op":"r","after":"{}","source":{"collection":"c","ts_ms":1000,"ord":1}}`)
	for _, test := range []struct {
		ids     Identifier
		record  stream.Record
		widened bool
		former  string
	}{
		{new(Parser).Debezium(), row1("u", inSQLServer(1, 1)), true, ""},
		{new(Parser).Debezium(), keyed("1", `{"id":1,"__op":"u","__lsn":5}`), true, ""},
		{new(Parser).Debezium(), headed(keyed("1", ""), "__lsn=5"), false, "[tombstone 1]"},
		{new(Parser).Debezium(), snapshot, false, `[r           1000 1  "{}"]`},
		{CloudEvents{}, inBinaryMode("1", postgresEvent("c", 5, "null", 1)), false, `[/debezium/postgresql/shop name:shop;lsn:5;txId:7;sequence:[null,"5"]]`},
	} {
		id, former := identified(t, test.ids, test.record), ""
		if len(id.Former) > 0 {
			former = fmt.Sprintf("%s", (&ID{Bytes: id.Former}).Parts())
		}
		if id.Widened != test.widened || former != test.former {
			t.Errorf("%s: widened is %t, and the former id %s", test.record.Value, id.Widened, former)
		}
	}
}

func TestEachConnectorTellsChangesFromRepeats(t *testing.T) {
	const scn = `"connector":"oracle","scn":"900","commit_scn":"905","txId":"0a00",`
	update := mongoUpdate(1, `{"a":1}`, `{"a":1}`)
	snapshot := keyed("1", `{"op":"r","after":"{}","source":{"collection":"c","ts_ms":1000,"ord":1}}`)
	expectGroups(t, new(Parser).Debezium(), [][]stream.Record{
		{row1("u", inSQLServer(1, 2)), keyed("1", `{"schema":{},"payload":`+change1(`"op":"u","ts_ms":9`, `"version":"3",`+inSQLServer(1, 2))+`}`)},
		{row1("u", inSQLServer(1, 4))},
		{row1("u", inSQLServer(2, 2))},
		{keyed("", change1(`"op":"c"`, inSQLServer(2, 1)))},
		{row1("u", scn+`"txSeq":2,"start_scn":"880"`), row1("u", scn+`"txSeq":2,"start_scn":null`)},
		{row1("u", scn+`"txSeq":3`)},
		{row1("u", scn+`"rs_id":"0x01"`)},
		{row1("u", scn+`"rs_id":"0x02"`)},
		{row1("u", scn+`"rs_id":"0x02","ssn":1`)},
		{row1("u", scn+`"rs_id":"0x02","row_id":"AAAB"`)},
		{row1("u", scn+`"lcr_position":"01"`)},
		{row1("u", scn+`"lcr_position":"02"`)},
		{update, mongoUpdate(1, `{"a":1}`, `{"a":2,"later":true}`)},
		{mongoUpdate(2, `{"a":1}`, `{"a":1}`)},
		{mongoUpdate(1, `{"a":2}`, `{"a":1}`)},
		{replaced(update, "1700000000000", "1700000001000")},
		{replaced(update, `"c"`, `"other"`)},
		{snapshot},
		{replaced(snapshot, `"c"`, `"other"`)},
		{row1("u", `"connector":"mariadb","gtid":"0-1-7","file":"b.000001","pos":-60,"row":0`)},
		{row1("u", `"connector":"mariadb","gtid":"0-1-8","file":"b.000001","pos":-60,"row":0`)},
	})
}

func TestFlattenedRows(t *testing.T) {
	const row = `{"id":1,"v":"x"`
	flat := func(added string) stream.Record { return keyed("1", row+added+"}") }
	groups := [][]stream.Record{
		{
			flat(`,"__op":"u","__lsn":5,"__ts_ms":1,"__source_ts_ms":1`), flat(`,"__source_lsn":"5","__op":"u","__ts_ms":2,"__sequence":"[]","__deleted":"false"`),
			keyed("1", `{"schema":{},"payload":`+row+`,"__op":"u","__lsn":5}}`), headed(flat(""), "__op=u|__lsn=5|__ts_ms=3|__file="),
			headed(flat(`,"__op":"u"`), `__lsn={"schema":{"type":"int64"},"payload":5}`), headed(flat(""), `__op="u"|__lsn=5|__pos=null`),
		},
		{flat(`,"__op":"u","__lsn":6`)},
		{flat(`,"__op":"u","__lsn":5,"__mine":1`)},
		{flat(`,"__op":"u","__lsn":5,"schema":"a","payload":null`)},
		{flat(`,"__op":"u","__lsn":5,"schema":"a","payload":{}`)},
		{flat(`,"__op":"u","__lsn":5,"op":"u","source":"web"`)},
		{flat(`,"__lsn":5`)},
		{flat(`,"__op":"r","__lsn":null,"__source_ts_ms":1`)},
		{flat(`,"__op":"r","__lsn":null,"__source_ts_ms":2`)},
		{flat(`,"__op":"r","__file":"b.1","__pos":4,"__source_ts_ms":1`)},
		{flat(`,"__op":"r","__file":"b.1","__pos":4,"__source_ts_ms":2`)},
		{flat(`,"__op":"c","__file":"b.1","__pos":9,"__row":0`)},
		{flat(`,"__op":"c","__file":"b.1","__pos":9,"__row":1`)},
		{flat(`,"__op":"u","__change_lsn":"01:02:03","__event_serial_no":2`)},
		{flat(`,"__op":"u","__scn":"5","__txId":"0a","__txSeq":1`)},
		{flat(`,"__op":"u","__source_ts_ms":1000,"__ord":1`)},
		{flat(`,"__op":"u","__source_ts_ms":1000,"__ord":2`)},
	}
	deletes := [][]stream.Record{
		{flat(`,"__op":"d","__lsn":5,"__deleted":"true"`), flat(`,"__lsn":5,"__deleted":true`)},
		{headed(keyed("1", ""), "__op=d|__lsn=5"), headed(keyed("1", `{"schema":{},"payload":null}`), "__lsn=5")},
		{headed(keyed("1", ""), "__op=d|__lsn=7")},
	}
	ids := new(Parser).Debezium()
	expectGroups(t, ids, append(groups, deletes...))
	for _, group := range deletes {
		for _, record := range group {
			expect.Equal(t, "the role of "+string(record.Value), identified(t, ids, record).Role, Delete)
		}
	}
	expect.Equal(t, "the role after a delete", identified(t, ids, headed(keyed("1", ""), "__op=d|__lsn=5|__op=d")).Role, Tombstone)
	expect.Equal(t, "the role with half a position", identified(t, ids, headed(keyed("1", ""), "__op=d|__pos=5")).Role, Tombstone)
}

func TestFlattenedRowsAndOtherConnectorsInAvro(t *testing.T) {
	c := newConfluent(t)
	const columns = `{"type":"record","name":"Value","fields":[{"name":"id","type":"int"},{"name":"op","type":"string"}`
	bare := func(id int) stream.Record {
		return c.avro(registrytest.Schema{Text: columns + "]}"}, &object{"id": id, "op": "u"})
	}
	flat := func(id int, lsn int64, timeMs any) stream.Record {
		return c.avro(registrytest.Schema{Text: columns + `,{"name":"__ts_ms","type":["null","long"]},` +
			`{"name":"__op","type":["null","string"]},{"name":"__lsn","type":["null","long"]}]}`,
		}, &object{"id": id, "op": "u", "__ts_ms": timeMs, "__op": object{"string": "u"}, "__lsn": object{"long": lsn}})
	}
	mongo := func(ord int, updated, lookedUp string) stream.Record {
		return c.avro(registrytest.Schema{Text: `{"type":"record","name":"Envelope","fields":[{"name":"after","type":["null","string"]},
			{"name":"updateDescription","type":["null",{"type":"record","name":"Update","fields":[{"name":"updatedFields","type":"string"}]}]},
			{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"ts_ms","type":"long"},{"name":"ord","type":"int"}]}},
			{"name":"op","type":"string"}]}`,
		}, &object{
			"after": object{"string": lookedUp}, "updateDescription": object{"Update": object{"updatedFields": updated}},
			"source": object{"ts_ms": int64(1000), "ord": ord}, "op": "u",
		})
	}
	groups := [][]stream.Record{
		{flat(1, 5, nil), flat(1, 5, object{"long": int64(9)}), headed(bare(1), "__op=u|__lsn=5")},
		{flat(2, 5, nil)},
		{flat(1, 6, nil)},
		{mongo(1, "a", "a"), mongo(1, "a", "later")},
		{mongo(1, "b", "a")},
		{mongo(2, "a", "a")},
	}
	for _, group := range groups {
		for i := range group {
			group[i].Key = []byte("1")
		}
	}
	ids := parserOf(t, Schemas{Registry: c.url}).Debezium()
	expectGroups(t, ids, groups)
	expect.Equal(t, "the use of the registry", identified(t, ids, groups[0][0]).Registry, true)
	expect.Equal(t, "a row with no position", idOf(ids, bare(1)), string(errNotChange))
	cut := groups[0][0]
	cut.Value = cut.Value[:len(cut.Value)-1]
	expect.Equal(t, "a row that is cut short", idOf(ids, cut), string(errNotAvro))
}

func FuzzFlattenedAvro(f *testing.F) {
	root, err := parseAvro([]string{`["null",{"type":"record","name":"V","fields":[{"name":"tags","type":{"type":"array","items":"string"}},
		{"name":"__op","type":["null",{"type":"enum","name":"E","symbols":["c","d"]}]},{"name":"__deleted","type":"boolean"},
		{"name":"__lsn","type":["null","long","double"]}]}]`})
	expect.NoError(f, err)
	f.Add([]byte{2, 2, 2, 'a', 0, 2, 0, 0, 2, 10})
	f.Fuzz(func(t *testing.T, body []byte) {
		whole := (&avroPlan{avroType: root, slot: -1, inner: make([]*avroPlan, 2)}).read(body, nil)
		if err := new(change).readFlatAvro(&stream.Record{}, root, body); whole != nil && err == nil || err != nil && !IsUnusable(err) {
			t.Fatalf("the body gives %v, and its row %v", whole, err)
		}
	})
}

func TestEachPlaceOfAKeyHasAHigherOrder(t *testing.T) {
	file := func(number, pos int) string { return fmt.Sprintf(`"file":"db.1-bin.%06d","pos":%d`, number, pos) }
	for name, history := range map[string][]stream.Record{
		"PostgreSQL": {row1("r", `"lsn":90`), row1("u", `"lsn":100`), keyed("", change1(`"op":"t"`, `"lsn":101`)), row1("c", `"lsn":1099511627776`)},
		"MySQL":      {row1("r", file(9, 157)), row1("u", file(9, 1<<32)), row1("u", file(10, 4)), row1("d", file(1000000, 4))},
		"SQL Server": {
			row1("r", `"ts_ms":1,"commit_lsn":"00000026:00ffffff:0003"`), row1("d", inSQLServer(9, 1)), row1("c", inSQLServer(9, 2)),
			row1("u", inSQLServer(10, 2)), row1("u", `"change_lsn":"00000027:00000760:0001"`),
		},
		"Oracle":  {row1("r", `"ts_ms":1,"scn":"8"`), row1("u", `"scn":"9","txSeq":1`), row1("u", `"scn":"9","txSeq":99999`), row1("u", `"scn":"17592186044416"`)},
		"MongoDB": {mongoUpdate(1, "", ""), mongoUpdate(70000, "", ""), replaced(mongoUpdate(1, "", ""), "1700000000000", "1700000001000")},
	} {
		var last Position
		for _, record := range history {
			at := identified(t, new(Parser).Debezium(), record).Position
			if at.Order <= last.Order || string(at.Place) == string(last.Place) {
				t.Errorf("%s: %s lies at %v, after %v", name, record.Value, at, last)
			}
			last = at
		}
	}
}

func TestChangesThatTheLogCannotTellApartShareAPlace(t *testing.T) {
	const negative = `"gtid":"0-1-7","file":"b.000001","pos":`
	for _, test := range []struct {
		first, second stream.Record
		shared        bool
	}{
		{row1("c", inBinlog+`"pos":154,"row":0`), row1("d", inBinlog+`"pos":154,"row":1`), true},
		{row1("c", negative+"-60"), row1("u", negative+"-75"), true},
		{row1("c", negative+"-60"), replaced(row1("u", negative+"-60"), "0-1-7", "0-1-8"), false},
		{row1("c", `"scn":"9","rs_id":"1"`), row1("d", `"scn":"9","rs_id":"2"`), true},
		{mongoUpdate(1, "a", ""), mongoUpdate(1, "b", ""), true},
		{row1("r", `"lsn":100`), row1("u", `"lsn":100`), false},
		{row1("r", `"snapshot":"incremental","ts_ms":1`), row1("r", `"snapshot":"incremental","ts_ms":2`), false},
	} {
		first, second := identified(t, new(Parser).Debezium(), test.first), identified(t, new(Parser).Debezium(), test.second)
		expect.Equal(t, "one place for "+string(test.second.Value), string(first.Position.Place) == string(second.Position.Place), test.shared)
	}
}

func TestWhatAPositionSaysOfTwinsAndRestarts(t *testing.T) {
	const mysql, withRun = inBinlog + `"pos":154,"row":0`, runHeader + "=A"
	for _, test := range []struct {
		record stream.Record
		want   string
	}{
		{row1("c", `"lsn":5,"sequence":"[3,5]"`), "twins true, run [3,5], ordered true"},
		{headed(row1("u", `"lsn":5,"sequence":"[3,5]"`), withRun), "twins false, run A, ordered true"},
		{keyed("", change1(`"op":"d"`, `"lsn":5`)), "twins false, run , ordered false"},
		{row1("m", `"lsn":5`), "twins false, run , ordered false"},
		{row1("r", mysql+`,"snapshot":"incremental","ts_ms":1`), "twins false, run , ordered false"},
		{row1("c", mysql), "twins false, run , ordered true"},
		{headed(row1("c", mysql), withRun), "twins true, run A, ordered true"},
		{keyed("", change1(`"op":"c"`, mysql)), "twins true, run , ordered true"},
		{headed(row1("c", inSQLServer(1, 1)), withRun), "twins false, run A, ordered true"},
		{headed(row1("c", `"scn":"5"`), withRun), "twins true, run A, ordered true"},
		{headed(row1("c", `"scn":"5","txSeq":1`), withRun), "twins false, run A, ordered true"},
	} {
		at := identified(t, new(Parser).Debezium(), test.record).Position
		expect.Equal(t, string(test.record.Value), fmt.Sprintf("twins %t, run %s, ordered %t", at.Twins, at.Run, at.Order > 0), test.want)
	}
	expect.Equal(t, "a truncate's role", identified(t, new(Parser).Debezium(), keyed("", change1(`"op":"t"`, mysql))).Role, Truncate)
}

// converted is an event of Debezium's CloudEvents converter, as names and values in turn.
type converted struct {
	attributes []string
	data       string
}

func postgresEvent(op string, lsn int, lastCommit string, row int) converted {
	sequence := fmt.Sprintf(`[%s,"%d"]`, lastCommit, lsn)
	return converted{[]string{
		"id", fmt.Sprintf("name:shop;lsn:%d;txId:7;sequence:%s", lsn, sequence), "source", "/debezium/postgresql/shop", "specversion", "1.0",
		"type", "io.debezium.connector.postgresql.DataChangeEvent", "time", "2030-01-01T00:00:00.000Z",
		"iodebeziumop", op, "iodebeziumtable", "t", "iodebeziumsequence", sequence, "iodebeziumlsn", strconv.Itoa(lsn),
	}, fmt.Sprintf(`{"before":null,"after":{"id":%d}}`, row)}
}

func structured(key string, event converted) stream.Record {
	text := "{"
	for i := 0; i < len(event.attributes); i += 2 {
		text += fmt.Sprintf("%q:%q,", event.attributes[i], event.attributes[i+1])
	}
	return keyed(key, text+`"data":`+event.data+"}")
}

func inBinaryMode(key string, event converted) stream.Record {
	record := keyed(key, event.data)
	for i := 0; i < len(event.attributes); i += 2 {
		record = headed(record, "ce_"+event.attributes[i]+"="+event.attributes[i+1])
	}
	return record
}

func TestRowsOfDebeziumsCloudEventsKeepApart(t *testing.T) {
	var groups [][]stream.Record
	for row := range 6 {
		op, lsn, key := "r", 100, strconv.Itoa(row)
		if row >= 3 {
			op, lsn = "c", 200
		}
		first, replay := postgresEvent(op, lsn, `"90"`, row), postgresEvent(op, lsn, "null", row)
		replay.data = `{"schema":{},"payload":` + replay.data + "}"
		groups = append(groups, []stream.Record{structured(key, first), inBinaryMode(key, first), structured(key, replay), inBinaryMode(key, replay)})
	}
	for row := range 2 {
		bare, opaque := postgresEvent("c", 300, "null", row), postgresEvent("c", 400, "null", 0)
		bare.attributes, opaque.data = bare.attributes[:10], strconv.Quote("AAAA"+strconv.Itoa(row))
		mysql := converted{[]string{
			"id", "name:shop;file:b.000001;pos:154", "source", "/debezium/mysql/shop", "specversion", "1.0", "iodebeziumop", "c", "iodebeziumrow", strconv.Itoa(row),
		}, `{"after":{}}`}
		for _, event := range []converted{bare, opaque, mysql} {
			groups = append(groups, []stream.Record{structured("1", event), inBinaryMode("1", event)})
		}
	}
	expectGroups(t, CloudEvents{}, groups)
	expectGroups(t, new(Parser).Debezium(), groups)
	expect.Equal(t, "the order", identified(t, new(Parser).Debezium(), groups[5][0]).Position.Order, 200)
}

func TestDebeziumsCloudEventsThatCannotBeKeptApart(t *testing.T) {
	event := func(key, id string, more ...string) stream.Record {
		return structured(key, converted{append([]string{"id", id, "source", "/debezium/x/shop", "specversion", "1.0", "iodebeziumop", "c"}, more...), "{}"})
	}
	for _, test := range []struct {
		record stream.Record
		want   outcome
	}{
		{event("", "name:shop;lsn:5"), errNoRowKey},
		{event("1", "name:shop;vgtid:5"), errEventPosition},
		{event("1", "an outbox's own id"), "/debezium/x/shop an outbox's own id"},
		{replaced(event("1", "name:a;b"), "/debezium/x", ""), "/shop name:a;b"},
	} {
		expect.Equal(t, string(test.record.Value), idOf(CloudEvents{}, test.record), string(test.want))
	}
}

func extend(t *testing.T, base Identifier, texts ...string) Identifier {
	ids, err := new(Parser).Extend(base, texts)
	expect.NoError(t, err)
	return ids
}

func TestFieldsAddToARule(t *testing.T) {
	events, changes := extend(t, extend(t, CloudEvents{}, "key"), "header:a"), extend(t, new(Parser).Debezium(), "header:tenant")
	expect.Equal(t, "the name", events.String(), "preset:cloudevents key header:a")
	expect.Equal(t, "the id", idOf(events, headed(keyed("k", ""), "ce_id=A|ce_source=/s|a=1")), "/s A k 1")
	expect.Equal(t, "without a field", idOf(events, headed(keyed("k", ""), "ce_id=A|ce_source=/s")), string(ErrAbsent))
	expect.Equal(t, "the name of fields", extend(t, rule(t, "key"), "value").String(), rule(t, "key", "value").String())
	deleted := row1("d", `"lsn":5`)
	expectGroups(t, changes, [][]stream.Record{{headed(deleted, "tenant=a")}, {headed(deleted, "tenant=b")}, {keyed("1", "")}})
	if id := identified(t, changes, headed(deleted, "tenant=a")); id.Role != Delete || id.Position.Order != 5 {
		t.Errorf("got %v", id)
	}
}
