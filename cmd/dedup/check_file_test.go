package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/registrytest"
)

// checkInput runs `dedup check --sample -`. A later --sample replaces the first.
func checkInput(t *testing.T, input string, flags ...string) (printed string, err error) {
	t.Helper()
	var out strings.Builder
	app := newApp()
	app.Reader, app.Writer, app.ErrWriter = strings.NewReader(input), &out, io.Discard
	err = app.RunContext(t.Context(), append([]string{"dedup", "check", "--log-level", "error", "--sample", "-"}, flags...))
	return out.String(), err
}

// reportOn also compares the exit status with the findings.
func reportOn(t *testing.T, input string, flags ...string) *check.Report {
	t.Helper()
	printed, err := checkInput(t, input, append(flags, "--json")...)
	var report check.Report
	if json.Unmarshal([]byte(printed), &report) != nil || (err != nil) != (report.Faults() > 0) || err != nil && exitStatus(err) != exitFailed {
		t.Fatalf("%v printed %s, with the error %v", flags, printed, err)
	}
	return &report
}

func verdictsOf(report *check.Report) string {
	var all []string
	for _, v := range report.Sample.Verdicts {
		all = append(all, v.String())
	}
	return strings.Join(all, " | ")
}

func concernsOf(report *check.Report) string {
	var all []string
	for _, f := range report.Findings {
		if f.Level != check.OK {
			all = append(all, string(f.Level)+":"+f.Subject)
		}
	}
	return strings.Join(all, " ")
}

func findingOn(t *testing.T, report *check.Report, subject string) check.Finding {
	t.Helper()
	for _, f := range report.Findings {
		if f.Subject == subject {
			return f
		}
	}
	t.Fatalf("there is no finding on %s in %+v", subject, report.Findings)
	return check.Finding{}
}

// dump writes as kcat -J does. Each record is KEY SECONDS PARTITION VALUE, and the value - is null.
func dump(records ...string) (text string) {
	for offset, record := range records {
		var key, value string
		var seconds, partition int64
		_, _ = fmt.Sscan(record, &key, &seconds, &partition, &value)
		payload, _ := json.Marshal(value)
		if value == "-" {
			payload = []byte("null")
		}
		text += fmt.Sprintf(`{"topic":"t","partition":%d,"offset":%d,"tstype":"create","ts":%d,"broker":1,"key":%q,"payload":%s}`+"\n",
			partition, offset, 1_700_000_000_000+1000*seconds, key, payload)
	}
	return text
}

// lines gives each word a line with the id A.
func lines(field, words string) (text string) {
	for i, word := range strings.Fields(words) {
		text += fmt.Sprintf(`{"id":"A","count":%d,%q:%s}`+"\n", i, field, word)
	}
	return text
}

func writeSample(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	expect.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestTheManualShowsWhatAFileGives(t *testing.T) {
	manual := expect.File(t, "../../docs/samples.md")
	files := expect.Matches(t, "(?s)\\$ cat \\S+\n(.*?)\\$ dedup check", manual)
	commands := expect.Matches(t, "(?s)\n\\$ dedup check (--sample .*?)```", manual)
	expect.Equal(t, "the number of files", len(files), len(commands))
	t.Chdir(t.TempDir())
	for i, example := range commands {
		command, want, _ := strings.Cut(example, "\n")
		flags := strings.Fields(command)
		expect.NoError(t, os.WriteFile(flags[1], []byte(files[i]), 0o600))
		got, _ := checkInput(t, "", flags...)
		expect.Equal(t, command, "\n"+got, "\n"+want)
	}
}

func TestAFileShowsTheVerdictsOfEachWayToJudge(t *testing.T) {
	for _, c := range []struct{ flags, input, verdicts, concerns string }{
		{"--id key --window 10s", dump("A 0 0 x", "A 5 0 x", "A 11 0 x", "A 12 0 x"), "passes | duplicate of line 1 | passes | duplicate of line 3", ""},
		{"--id key --window 10s", dump("A 100 0 x", "B 0 0 x"), "passes | late, forwarded", "warning:old-records"},
		{"--id key", dump("A 0 0 x", "A 1 1 x", "A 2 0 x"), "passes | passes | duplicate of line 1", "fault:partitioning"},
		{"--id key --repartition --window 1s", dump("A 0 0 x", "A 9 1 x"), "passes | duplicate of line 1", ""},
		{"--id key --observe", dump("A 0 0 x", "A 1 0 x"), "passes | duplicate of line 1, forwarded", ""},
		{"--id key --duplicates-topic d", dump("A 0 0 x", "A 1 0 y"), "passes | duplicate of line 1", "warning:differences"},
		{"--id json:id", "{\"id\":1,\"a\":2}\n{\"a\":2, \"id\":1}", "passes | duplicate of line 1", ""},
		{"--id json:v --on-bad-record stop", lines("v", "null 1"), "no id, stops the partition: v is null | passes", "fault:ids"},
		{"--id json:v --on-bad-record dead-letter --dead-letter-topic d", lines("v", "null 1"), "no id, dead-lettered: v is null | passes", "warning:ids"},
		{"--preset debezium", "x", `no id, forwarded: the value is the text "x"`, "fault:ids"},
		{"--id key --id value --changelog", dump("A 0 0 x", "A 1 0 y", "A 2 0 x", "B 3 0 -"), "passes | passes | in doubt, forwarded: no-position | in doubt, forwarded: lone-tombstone", ""},

		{"--id json:id --changed json:s", lines("s", "1 1 2 2 1 1 1"),
			"passes | duplicate of line 1 | passes | duplicate of line 3 | passes | duplicate of line 5 | duplicate of line 5", ""},
		{"--id key --changed json:s", dump(`A 0 0 {"s":1}`, "A 1 0 -", `A 2 0 {"s":1}`, "A 3 0 {}"), "passes | passes | passes | passes", ""},
		{"--id json:id --changed json:s --changed json:state", lines("s", "1 2"), "passes | passes", "fault:changed"},
		{"--id json:id --changed cel:value.?state", lines("s", "1 2"), "passes | duplicate of line 1", "fault:changed"},
		{"--id json:id --newer json:v", lines("v", "1 3 2 3 4"), "passes | passes | duplicate of line 2 | duplicate of line 2 | passes", ""},
		{"--id json:id --newer json:v", lines("v", "1 null"), "passes | bad record, forwarded: the record has no version; v is null", "warning:newer"},
		{"--id json:id --newer json:version", lines("v", "1"), `bad record, forwarded: the record has no version; the value has no field "version"`, "fault:newer"},
		{"--id key --window 2m --renew", dump("A 0 0 1", "A 90 0 2", "A 180 0 3", "A 400 0 4"), "passes | duplicate of line 1 | duplicate of line 1 | passes", ""},
		{"--id json:id --time json:at --time-unit s --window 3s", lines("at", "10 12 15"), "passes | duplicate of line 1 | passes", "warning:time"},
		{"--id json:id --time json:at --time-unit s --window 3s", lines("at", "3600 5"), "passes | late, forwarded", "warning:time warning:late"},
		{"--id json:id --time json:at --time-unit s --window 3s --on-late drop", lines("at", "3600 5 3601"), "passes | late, dropped | duplicate of line 1", "warning:time warning:late"},
		{"--id json:id --time json:when", lines("at", "1"), `bad record, forwarded: the record has no time; the value has no field "when"`, "fault:time"},

		{"--id json:v --quiet 5s", lines("v", "1 2 1 null 1"), "superseded by line 3 | kept | superseded by line 5 | no id, forwarded: v is null | kept", "warning:ids"},
		{"--id key --quiet 5s", dump("A 0 0 x", "B 1 0 x", "A 4 0 y", "B 7 0 y", "A 8 0 z"), "superseded by line 3 | kept | superseded by line 5 | kept | kept", ""},
		{"--id key --quiet 5s --max-wait 6s --observe --repartition", dump("A 0 0 x", "A 4 1 y", "A 8 0 z"), "superseded by line 2, forwarded | kept | kept", ""},
	} {
		report := reportOn(t, c.input, strings.Fields(c.flags)...)
		if verdictsOf(report) != c.verdicts || concernsOf(report) != c.concerns {
			t.Errorf("%s gives\n%s; %s\nwant\n%s; %s", c.flags, verdictsOf(report), concernsOf(report), c.verdicts, c.concerns)
		}
	}
}

func TestPlaceholdersAndTheMostRepeatedIDsAreNamed(t *testing.T) {
	const nilUUID = `"00000000-0000-0000-0000-000000000000"`
	report := reportOn(t, lines("v", `1 1 2 2 3 3 4 4 5 5 6 7 8 9 10 11 12 13 "undefined" `+strings.Repeat(nilUUID+` "NULL" `, 3)+nilUUID), "--id", "json:v")
	expect.Equal(t, "the concerns", concernsOf(report), "warning:placeholders warning:differences")
	mended := reportOn(t, lines("v", `"undefined" "undefined" 1 1`), "--id", `cel:value.v == "undefined" ? null : value.v`)
	expect.Equal(t, "what an expression leaves", fmt.Sprint(mended.Sample.WithoutID, mended.Sample.Duplicates), "2 1")
	expect.Equal(t, "the repeats", findingOn(t, report, "repeats").Found,
		`the most repeated of 16 ids: `+nilUUID+` (4 records), "NULL" (3 records), "1" (2 records), "2" (2 records), "3" (2 records)`)
	expect.Matches(t, `: ("0[0-]+" \(4 records\), "NULL" \(3 records\), "undefined" \(1 record\))$`, findingOn(t, report, "placeholders").Found)
	expect.Equal(t, "the difference", *report.Sample.MostRepeated[0].Difference, check.Difference{Original: check.Place{Line: 20}, Duplicate: check.Place{Line: 24}, In: []string{"count"}})
}

func TestTheAdviceOnAWrongPathWorksWhenItIsFollowed(t *testing.T) {
	for _, value := range []string{`{"event.id":1}`, `{"event":"{\"id\":1}"}`, `[{"event":{"id":1}}]`, `{"Event":{"ID":1}}`, "eyJldmVudCI6eyJpZCI6MX19"} {
		input := value + "\n" + value
		wrong := findingOn(t, reportOn(t, input, "--id", "json:event.id"), "ids")
		if wrong.Level != check.Fault || wrong.Instead == "" || !strings.Contains(wrong.Fix, wrong.Instead) {
			t.Fatalf("%s gives %+v", value, wrong)
		}
		expect.Equal(t, wrong.Instead, verdictsOf(reportOn(t, input, "--id", wrong.Instead)), "passes | duplicate of line 1")
	}
	changed := findingOn(t, reportOn(t, lines("state", "1 2"), "--id", "json:id", "--changed", "json:State"), "changed")
	expect.Equal(t, "the fields", fmt.Sprint(changed.Fields, changed.Instead), "[json:id json:count json:state]json:state")
	expect.Matches(t, "(kcat -C -J)", findingOn(t, reportOn(t, "{}", "--id", "key"), "ids").Fix)
}

func TestTheDiskEstimateFollowsIDsAndNotUpdates(t *testing.T) {
	var records []string
	for i := range 100 {
		records = append(records, fmt.Sprintf("K%d %d 0 %d", i%10, i, i))
	}
	found := findingOn(t, reportOn(t, dump(records...), "--id", "key", "--changed", "value"), "disk").Found
	expect.Matches(t, `(38 bytes for each id .* 380 B for the 10 ids)`, found)
}

func TestAFileIsReadWithTheRegistryThatIsNamed(t *testing.T) {
	registry := new(registrytest.Registry)
	registry.Register("a", registrytest.Schema{Text: `{"type":"record","name":"A","fields":[{"name":"id","type":"string"}]}`})
	server := httptest.NewServer(registry)
	defer server.Close()
	record := `{"partition":0,"offset":0,"payload":"\u0000\u0000\u0000\u0000\u0001\u0002A"}` + "\n"
	instead := findingOn(t, reportOn(t, record, "--id", "json:id", "--schema-registry", server.URL), "ids").Instead
	expect.Equal(t, "the verdicts", verdictsOf(reportOn(t, record+record, "--id", instead, "--schema-registry", server.URL)), "passes | duplicate of line 1")
	unknown := reportOn(t, strings.Replace(record, "0001", "0009", 1), "--id", instead, "--schema-registry", server.URL)
	expect.Equal(t, "the concerns", concernsOf(unknown), "fault:sample")
}

func TestAFileNeedsNothingOfTheClusterInAConfig(t *testing.T) {
	cluster := "brokers: ${env:UNSET_BROKERS}\nclient-properties: missing.properties\nX:\n  sasl.password: ${env:UNSET_PASSWORD}\nbackup-to: ${env:UNSET_BUCKET}\n"
	one := writeSample(t, "one.yaml", cluster+"input-pattern: shop.*\noutput: '{topic}.unique'\nid: json:id\n")
	expect.Equal(t, "the verdicts", verdictsOf(reportOn(t, lines("v", "1 1"), "--config", one)), "passes | duplicate of line 1")

	many := writeSample(t, "many.yaml", cluster+"pipelines:\n- {name: a, input: t, output: u, id: key}\n- {name: b, id: value}\n- {name: c, input: v, output: w, delay: 1s}\n")
	for input, want := range map[string]string{dump("A 0 0 x"): "[Pipeline a]", "x": "[Pipeline a Pipeline b]"} {
		printed, _ := checkInput(t, input, "--config", many)
		expect.Equal(t, "the headings", fmt.Sprint(expect.Matches(t, `(Pipeline \w+)`, printed)), want)
	}
	expect.Equal(t, "the chosen one", reportOn(t, "x", "--config", many, "--name", "b").Sample.Verdicts[0].ID, []string{"x"})
}

func TestASampleThatCannotBeTriedIsAUsageError(t *testing.T) {
	for want, flags := range map[string][]string{
		"standard input: it holds no records": {"--id", "key"},
		"is a directory":                      {"--id", "key", "--sample", t.TempDir()},
		"there is no such file":               {"--id", "key", "--sample", "10k"},
		`"0" is not a number of records`:      {"--id", "key", "--sample", "0"},
		"the brokers, the input":              {"--id", "key", "--sample", "100"},
		"lines, array or kcat":                {"--id", "key", "--sample-format", "csv"},
		"one topic at a time":                 {"--id", "key", "--sample", writeSample(t, "two", dump("A 0 0 x")+strings.Replace(dump("A 0 0 x"), `"t"`, `"u"`, 1))},
		"the sort stage drops none":           {"--delay", "1s"},
		"the assemble stage drops none":       {"--id", "key", "--part", "header:p", "--total", "header:t"},
	} {
		_, err := checkInput(t, "", flags...)
		expect.Error(t, err, want)
		expect.Equal(t, want, exitStatus(err), exitUsage)
	}
}

func TestAFilesTextStaysText(t *testing.T) {
	input := `{"id":"\u001b[2J","\u001b]0;x":1}` + "\n" + `{"id":"\u001b[2J","\u001b]0;x":2}` + "\n" + `{"\u009b":"\u001b"}` + "\n\x1b[1m"
	for _, id := range []string{"json:id", `cel:value[value.id]`} {
		printed, _ := checkInput(t, input, "--id", id)
		if !strings.Contains(printed, `\x1b`) || strings.ContainsAny(printed, "\x1b\u009b") {
			t.Errorf("%s prints %q", id, printed)
		}
	}
}
