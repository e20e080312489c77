package main

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/mark"
)

func TestEditsRefuseBeforeTheyConnect(t *testing.T) {
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "ids.csv")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for command, want := range map[string]string{
		"forget --id key":                    "exactly one way",
		"forget --id key A --since 1h":       "exactly one way",
		"forget --id key --id value A":       "give 2 words for each id",
		"forget --id key --since 2999-01-01": "is not in the past",
		"forget --id key --since yesterday":  "is not a point in time",
		"forget --id key -17":                "put -- before",
		"forget --id key --until earliest":   "the span is empty",
		"forget --id key --changelog A":      "the ids of a changelog",
		"forget --stage sort --since 1h":     "this is the sort stage",
		"remember --id key A":                "give the ids in a file",

		"forget --id key --since 1h --until 2h":                      "the span is empty",
		"forget --id key --part header:part --total header:total A":  "this is the assemble stage",
		"remember --preset debezium --ids-from -":                    "the ids of a changelog",
		"remember --id key --ids-from a --ids-from b":                "takes one file",
		"remember --id key --ids-from " + file("id\n"):               "holds no ids",
		"remember --id key --ids-from " + file("A\r\nB\r\nNULL"):     `line 3: "NULL" stands for a missing value`,
		"forget --id key --id value --ids-from " + file("A,1\nB\n"):  "line 2: expected one value for each field",
		"remember --id key --ids-format xls --ids-from " + file("A"): "lines, csv or tsv",
	} {
		words := strings.Fields(command)
		app := newApp()
		app.Reader, app.Writer, app.ErrWriter = strings.NewReader(""), io.Discard, io.Discard
		err := app.RunContext(t.Context(), slices.Concat([]string{"dedup", words[0], "--yes", "--brokers", silentAddress(t),
			"--input", "in", "--output", "out", "--state-dir", t.TempDir()}, words[1:]))
		if exitStatus(err) != exitUsage || !strings.Contains(errorText(err), want) {
			t.Errorf("%s: got %v, want a usage error with %q", command, err, want)
		}
	}
}

// silentAddress is one at which no broker answers.
func silentAddress(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func editOf(kind mark.EditKind, outcomes ...admin.EditOutcome) *admin.Edit {
	e := &admin.Edit{Kind: kind, Pipeline: "orders", Topic: "in", IDs: 1200, WindowMs: (30 * 24 * time.Hour).Milliseconds()}
	for i, outcome := range outcomes {
		p := admin.PartitionEdit{Partition: int32(i), Outcome: outcome}
		if outcome != admin.EditNotBegun {
			p.Changed = e.IDs
		}
		e.Partitions = append(e.Partitions, p)
	}
	return e
}

func expectLines(t *testing.T, lines []string, want ...string) {
	t.Helper()
	if len(lines) != len(want) {
		t.Fatalf("want %d lines, got:\n%s", len(want), strings.Join(lines, "\n"))
	}
	for i, line := range lines {
		if !strings.Contains(line, want[i]) {
			t.Errorf("the line %q lacks %q", line, want[i])
		}
	}
}

func TestAnEditsPlanIsDescribed(t *testing.T) {
	listed := editJob{request: admin.EditRequest{IDs: &admin.IDList{}}, first: []string{"a\tb"}, notes: []string{"Line 1 is a header."}}
	e := editOf(mark.Remember, admin.EditNotBegun, admin.EditNotBegun)
	e.LeftOut, e.TurnsOn, e.Partitions[1].Unfinished = 3, "orders-state", mark.Forget
	expectLines(t, listed.describePlan(e), "take 1,200 ids as seen, in partitions 0-1 of in. It will drop their records for 30d", "Each partition gets every id",
		`The first id is "a\tb"`, "Line 1 is a header", "leaves out 3", "turns on the state topic orders-state",
		"`dedup forget` has not finished in partition 1", "each partition pauses", "run it again")

	e = editOf(mark.Remember, admin.EditNotBegun)
	e.NeverRun, e.CreatesTopics, e.WindowMs = true, true, mark.Forever
	expectLines(t, new(editJob).describePlan(e), "for ever", "no pipeline has run under the name orders", "topics will be created", "run it again")

	e = editOf(mark.Forget, admin.EditNotBegun, admin.EditNotBegun)
	e.Since, e.Until, e.Partitions[0].Found, e.Partitions[1].Found = time.Unix(0, 0), time.Unix(60, 0), new(int64(1000)), new(int64(7))
	expectLines(t, new(editJob).describePlan(e), "from 1970-01-01T00:00:00Z until 1970-01-01T00:01:00Z", "partition's clock", "hold 1,007 of them", "pauses", "run it again")
}

func TestAnEditsResultSaysWhatIsLeft(t *testing.T) {
	listed, span := editJob{request: admin.EditRequest{IDs: &admin.IDList{}}}, editJob{}
	e := editOf(mark.Remember, admin.EditDone, admin.EditDone)
	if lines := listed.describeResult(e); !slices.Equal(lines[1:], []string{"Partition 1: done, preloaded 1,200 ids", "Done."}) {
		t.Errorf("got %q", lines)
	}
	e.Partitions[0].Changed = 1
	expectLines(t, listed.describeResult(e), "preloaded 1 id", "preloaded 1,200 ids", "Done. The other ids were remembered already")
	e = editOf(mark.Forget, admin.EditDone)
	e.Partitions[0].Changed = 0
	expectLines(t, listed.describeResult(e), "forgot 0 ids", "Done, but the file has 1,200 ids. The others were not remembered")
	expectLines(t, listed.describeResult(editOf(mark.Forget, admin.EditNotBegun)), "No id was changed.")
	expectLines(t, listed.describeResult(editOf(mark.Remember, admin.EditCutShort)), "cut short, preloaded at least", "not finished in partition 0", "Run it again. That is safe")

	// A span that was given as "1h" would move, so the second run gets the times of the first.
	e = editOf(mark.Forget, admin.EditDone, admin.EditCutShort, admin.EditNotBegun)
	e.Until = time.Unix(60, 0)
	expectLines(t, span.describeResult(e), "0: done, forgot 1,200 ids", "1: cut short", "2: not begun", "not finished in partitions 1-2",
		"with --partitions 1-2, giving the span as --since earliest --until 1970-01-01T00:01:00Z. That loses no record")
}
