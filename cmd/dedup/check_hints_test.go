package main

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
)

func TestAFieldThatIsReadWronglyIsWarnedOf(t *testing.T) {
	const (
		recipe = "--id json:after.id --changed content-except:before,source,transaction,op,ts_ms,ts_us,ts_ns,after.updated_at"
		event  = `{"before":null,"after":{"id":1,"email":"a","updated_at":1},"source":{},"op":"u","ts_ms":1}`
	)
	events := event + "\n" + strings.Replace(event, `"updated_at":1`, `"updated_at":2`, 1)
	for _, c := range []struct{ flags, input, concerns, says string }{
		{"--id json:id --time json:at", lines("at", "1700000000 1700000060"), "", "from 2023-11-14T22:13:20Z to 2023-11-14T22:14:20Z"},
		{"--id json:id --time json:at --time-unit ms", lines("at", "1700000000"), "warning:time", "probably s, which gives 2023-11-14"},
		{"--id json:id --time json:at --time-unit s", lines("at", "1700000000000"), "warning:time", "probably ms, which gives 2023-11-14"},
		{"--id json:id --time json:at", lines("at", "20230101100000"), "warning:time", "the digits of a date"},
		{"--id json:id --time json:at", lines("at", "0 2 5"), "warning:time", "harmless"},
		{"--id json:id --time json:at --window 1s --on-late drop --observe", lines("at", "1700000060 1700000000"), "warning:late", "are forwarded while observing"},
		{"--id json:id --changed cel:value.?stat.orValue('x')", lines("state", "1 2"), "warning:changed", "the same value in every record"},
		{"--id json:id --changed cel:value.?state.orValue('x')", lines("state", "1 2"), "", "every record has"},
		{recipe, events, "", "1 of 2 records (50%) is unchanged"},
		{recipe + "t", events, "warning:ignored-paths", "no record has after.updated_att, so"},
		{strings.Replace(recipe, "json:", "json:payload.", 1), `{"schema":{},"payload":` + event + "}", "warning:ignored-paths", "begin each path with payload."},
		{"--id content-except:cuont", lines("v", "1"), "warning:ignored-paths", "no record has cuont"},
		{"--id json:o --id cel:value.?line.orValue('none')", `{"o":1}`, "", "every record has an id"},
		{"--id json:o --id cel:value.?line.orValue('none')", `{"o":"null"}`, "warning:placeholders", `"null"`},
		{"--id cel:value.?line.orValue('none')", `{"o":1}`, "warning:placeholders", `"none"`},
		{"--id key --changed json:after.email,after.id", dump(`{"id":1} 0 0 ` + event), "fault:changed", "write each in full"},
		{"--id key --newer json:row.version", dump(`{"version":1} 0 0 {}`), "fault:newer", "compare the setting"},
		{"--id json:id --changed json:row.id", lines("v", "1"), "fault:changed", "compare the setting"},
		{"--id cel:value.email||value.id", `{"email":"a","id":"b"}`, "fault:ids", "orValue"},
		{"--id cel:key.lowerAscii()", "{}", "fault:ids", "kcat -C -J"},
	} {
		report := reportOn(t, c.input, strings.Fields(c.flags)...)
		if text := fmt.Sprint(report.Findings); concernsOf(report) != c.concerns || !strings.Contains(text, c.says) || strings.Contains(text, "differences") {
			t.Errorf("%s gives %s", c.flags, text)
		}
	}
}

func TestTheManualsRecipesForNumbersWork(t *testing.T) {
	recipe := func(need string) string {
		return expect.Matches(t, need+".* \\| `(cel:.*)` \\|", expect.File(t, "../../docs/expressions.md"))[0]
	}
	minutes := reportOn(t, lines("millis", "1798700000001 1798700000002.0 1798700060001"), "--id", recipe("sensor and minute"))
	expect.Equal(t, "the minutes", verdictsOf(minutes), "passes | duplicate of line 1 | passes")
	versions := reportOn(t, lines("version", `"1.9.30" "1.10.2" "1.9.31" "2.0.0" "2.1" "2.1.0-rc1"`), "--id", "json:id", "--newer", recipe("A version such as"))
	expect.Matches(t, `^(passes \| passes \| duplicate of line 2 \| passes \| bad record[^|]*\| bad record[^|]*)$`, verdictsOf(versions))
}

func TestAMisplacedWordIsPointedToItsPlace(t *testing.T) {
	for line, want := range map[string]string{
		"check one.jsonl --id key": "write --sample one.jsonl",
		"run --quiet 3s":           "--quiet is a flag of `dedup debounce`, not of `dedup run`",
		"debounce --part key":      "`dedup assemble`",
	} {
		app := newApp()
		app.Writer, app.ErrWriter = io.Discard, io.Discard
		expect.Error(t, app.RunContext(t.Context(), strings.Fields("dedup "+line)), want)
	}
}
