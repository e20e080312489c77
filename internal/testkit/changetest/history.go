// Package changetest makes seeded change streams with replays in them, and checks
// what a pipeline made of one against the promise for changelogs. It is for tests.
package changetest

import (
	"fmt"
	"math/rand/v2"

	"example.com/kafka-dedup/stream"
)

// Dialect is how a source writes its changes.
type Dialect int

// The dialects. Only the first two are for the Debezium preset.
const (
	Postgres Dialect = iota
	MySQL
	// Envelope is a change event of a connector that the preset does not know.
	Envelope
	// Outbox has an id that a transaction's changes share, and no operation.
	Outbox
	// ByKey and ByValue hold a row's state and nothing else.
	ByKey
	ByValue
	Dialects
)

// Fields returns the dialect's id rule, or nil for the preset.
func (d Dialect) Fields() []string {
	return [Dialects][]string{Envelope: {"json:source.at"}, Outbox: {"json:tx"}, ByKey: {"key"}, ByValue: {"value"}}[d]
}

// Plan says what a history holds.
type Plan struct {
	Dialect Dialect
	// Records is the least length of the input, and Keys the number of rows.
	Records, Keys int
	// StartMs is the first timestamp. Each change is a tenth of a second later.
	StartMs int64
	// Awkward adds what can only pass in doubt: shared positions, equal rows,
	// unreadable records, and replays that start at a tombstone or are altered.
	Awkward bool
	// Compacted removes records whose key has a later one. It is for the preset.
	Compacted bool
}

// Sent is one record of the input.
type Sent struct {
	stream.Record
	// First says that the change has not been sent before.
	First bool
	// Ended says that no replay is under way after this record.
	Ended bool
	// Removed says that compaction has taken the record and left its offset empty.
	Removed bool
	// Op is c, u, d, t, or 0 for a tombstone; Row is the state after it.
	Op  byte
	Row string
}

// event is an entry of the database's log.
type event struct {
	op            byte
	key           string
	before, after string
	// at is the position. Events are only sent again from the start of one.
	at         int
	unreadable bool
}

// History returns an input that ends with no replay under way.
func History(random *rand.Rand, plan Plan) []Sent {
	s := &source{Plan: plan, random: random, rows: map[string]string{}, runs: !plan.Awkward || random.IntN(2) == 0}
	var input []Sent
	for next, sent := 0, 0; len(input) < plan.Records || next < len(s.log); next++ {
		if len(input) < plan.Records && next > 0 && s.oneIn(9) {
			next = s.restart(next)
		}
		if next == len(s.log) {
			s.change()
		}
		first := next == sent
		sent = max(sent, next+1)
		e := s.log[next]
		input = append(input, Sent{Record: s.encode(e, first), First: first, Ended: next+1 == sent, Op: e.op, Row: e.after})
	}
	if plan.Compacted {
		s.compact(input)
	}
	return input
}

// source is a database with its connector.
type source struct {
	Plan
	random *rand.Rand
	rows   map[string]string
	log    []event
	at     int
	// run counts the connector's starts, and runs says whether records show it.
	run  int
	runs bool
}

func (s *source) oneIn(n int) bool { return s.random.IntN(n) == 0 }

// restart returns the event with which the connector goes on.
func (s *source) restart(reached int) int {
	s.run++
	next := reached - 1 - s.random.IntN(min(reached, 1+s.random.IntN(20)))
	for next > 0 && s.log[next-1].at == s.log[next].at && (!s.Awkward || s.log[next].op != 0) {
		next--
	}
	return next
}

// change adds the events of one position to the log.
func (s *source) change() {
	s.at++
	key := fmt.Sprint("k", s.random.IntN(s.Keys))
	switch {
	case (s.Dialect <= MySQL || s.Dialect == Envelope && s.Awkward) && s.oneIn(25):
		clear(s.rows)
		s.log = append(s.log, event{op: 't', at: s.at})
	case s.Awkward && s.Dialect == Postgres && s.rows[key] == "" && s.oneIn(3):
		s.changeRow(key)
		twin := s.log[len(s.log)-1]
		if other := key + "'"; s.rows[other] == "" && s.oneIn(2) {
			s.changeRow(other)
		}
		s.log = append(s.log, twin)
	case s.Awkward && s.Dialect != Postgres && s.oneIn(4):
		for range 2 + s.random.IntN(3) {
			s.changeRow(key)
		}
	default:
		s.changeRow(key)
		if other := key + "'"; s.Dialect != Postgres && s.oneIn(4) {
			s.changeRow(other)
		}
		s.log[len(s.log)-1].unreadable = s.Awkward && s.Dialect <= Outbox && s.oneIn(25)
	}
}

// changeRow draws from two values, so that rows often return to an earlier one.
func (s *source) changeRow(key string) {
	e := event{op: 'u', key: key, before: s.rows[key], after: "open", at: s.at}
	switch {
	case e.before == "":
		e.op = 'c'
	case s.oneIn(3):
		e.op, e.after = 'd', ""
	case e.before == "open":
		e.after = "locked"
	}
	if s.rows[key] = e.after; e.op != 'd' || s.Dialect <= Outbox {
		s.log = append(s.log, e)
	}
	if e.op == 'd' {
		s.log = append(s.log, event{key: key, at: s.at})
	}
}

func (s *source) encode(e event, first bool) stream.Record {
	record := stream.Record{TimestampMs: s.StartMs + 100*int64(e.at)}
	if e.key != "" {
		record.Key = []byte(e.key)
	}
	if s.Dialect <= MySQL && s.run%2 == 1 {
		record.TimestampMs = s.StartMs + 100*int64(s.at) // The producer stamps what it sends.
	}
	if s.runs && s.Dialect <= MySQL {
		record.Headers = []stream.Header{{Name: []byte("__debezium.context.runId"), Value: fmt.Append(nil, s.run)}}
	}
	after := fmt.Sprintf(`{"state":%q}`, e.after)
	if s.Awkward && !first && s.Dialect <= Envelope && e.op == 'u' && s.oneIn(12) {
		after = fmt.Sprintf(`{"state":%q,"added":%d}`, e.after, s.run) // A column has a new default.
	}
	event := func(source string) []byte {
		return fmt.Appendf(nil, `{"op":"%c","before":{"state":%q},"after":%s,"source":{%s},"ts_ms":%d}`, e.op, e.before, after, source, s.run)
	}
	switch {
	case e.op == 0:
	case e.unreadable:
		record.Value = fmt.Appendf(nil, "?%s", e.after)
	case s.Dialect == Postgres:
		record.Value = event(fmt.Sprintf(`"connector":"postgresql","lsn":%d`, e.at))
	case s.Dialect == MySQL:
		record.Value = event(fmt.Sprintf(`"connector":"mysql","file":"bin.000001","pos":%d,"row":0`, e.at))
	case s.Dialect == Envelope:
		record.Value = event(fmt.Sprintf(`"connector":"other","at":%d`, e.at))
	case s.Dialect == Outbox:
		record.Value = fmt.Appendf(nil, `{"tx":%d,"state":%q}`, e.at, e.after)
	default:
		record.Value = []byte(e.after)
	}
	return record
}

// compact leaves only the last point at which the sinks can be compared.
func (s *source) compact(input []Sent) {
	later := map[string]bool{}
	for i := len(input) - 1; i >= 0; i-- {
		key := string(input[i].Key)
		input[i].Removed, input[i].Ended = key != "" && later[key] && s.oneIn(4), i == len(input)-1
		later[key] = true
	}
}
