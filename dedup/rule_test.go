package dedup_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"example.com/kafka-dedup/dedup"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
	"example.com/kafka-dedup/streamtest"
)

// firstLetter panics on an empty key, and with a long cause deep in its stack on "deep".
func firstLetter(record stream.Record) []byte {
	if string(record.Key) == "deep" {
		descend(1000)
	}
	return []byte{record.Key[0]}
}

func descend(depth int) {
	if depth == 0 {
		panic(strings.Repeat("é", 1<<20))
	}
	descend(depth - 1)
}

func TestAPanicIsABadRecord(t *testing.T) {
	rule := dedup.Func("first letter", firstLetter)
	d := streamtest.New(t, dedup.New(rule, dedup.Options{}))
	d.Pipe(d.Record("A1", "v"), d.Record("", "v"), d.Record("A2", "v"))
	d.Commit()
	d.LoseDisk() // The rebuild meets the record again.
	d.Pipe(d.Record("A3", "v"), d.Record("B", "v"))
	expect.Equal(t, "what passes", sources(t, d.Read()), "0 1 4")

	d = streamtest.New(t, dedup.New(rule, dedup.Options{OnBadRecord: dedup.DeadLetter, DeadLetterTopic: "dead"}))
	d.Pipe(d.Record("A", "v"), d.Record("", "v"), d.Record("deep", "v"))
	letters := d.ReadTopic("dead")
	expect.Equal(t, "the dead letters", sources(t, letters), "1 2")
	reason := string(letters[0].Header(stage.ErrorHeader))
	for _, part := range []string{"panicked on the record at offset 1", "index out of range", "dedup_test.firstLetter (rule_test.go:"} {
		if !strings.Contains(reason, part) {
			t.Errorf("the reason lacks %q: %s", part, reason)
		}
	}
	if long := letters[1].Header(stage.ErrorHeader); len(long) > 2100 || !utf8.Valid(long) || !strings.Contains(string(long), "descend") {
		t.Errorf("a reason of %d bytes: %.3000s", len(long), long)
	}

	d = streamtest.New(t, dedup.New(rule, dedup.Options{OnBadRecord: dedup.Stop}))
	d.Pipe(d.Record("deep", "v"))
	if stop := d.Stopped(); stop == nil || stop.Cause != offsets.BadRecord {
		t.Errorf("got %v", stop)
	}
}

// A pipeline stores the hash of its rule's name.
func TestRulesHaveTheirNames(t *testing.T) {
	for want, rule := range map[string]dedup.Rule{
		"preset:debezium":                   dedup.Debezium().WithFields(),
		"preset:cloudevents":                dedup.CloudEvents(),
		`func:"first letter"`:               dedup.Func("first letter", firstLetter),
		"key json:a.b":                      dedup.Fields("Key").WithFields("json:$.a.b"),
		"preset:debezium header:tenant":     dedup.Debezium().WithFields("header:tenant"),
		"preset:cloudevents json:a json:b":  dedup.CloudEvents().WithFields("json:a,json:b"),
		`func:"first letter" header:tenant`: dedup.Func("first letter", firstLetter).WithFields("header:tenant"),
		"":                                  dedup.Debezium().WithFields("no such field"),
	} {
		expect.Equal(t, "the name", rule.String(), want)
	}
}
