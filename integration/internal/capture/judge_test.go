package capture

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
)

func load(t *testing.T, name string) (*Capture, []change) {
	t.Helper()
	c, err := Load(filepath.Join("testdata", name))
	expect.NoError(t, err)
	changes, err := c.changes()
	expect.NoError(t, err)
	return c, changes
}

func addresses(changes []change, passes func(change) bool) (passed []Address) {
	for _, change := range changes {
		if passes(change) {
			passed = append(passed, change.Address)
		}
	}
	return passed
}

func isNew(c change) bool { return !c.replay }

// names lists the captures in testdata.
func names(t *testing.T) (all []string) {
	paths, err := filepath.Glob("testdata/*/*.jsonl")
	if err != nil || len(paths) == 0 {
		t.Fatalf("there are no captures: %v", err)
	}
	for _, path := range paths {
		all = append(all, strings.TrimPrefix(path, "testdata/"))
	}
	return all
}

func TestJudgeFindsEachFault(t *testing.T) {
	c, changes := load(t, "postgres/plain-accounts.jsonl")
	_, err := c.Judge(addresses(changes, isNew))
	expect.NoError(t, err)

	for fault, passes := range map[string]func(change) bool{
		"an ordinary replay passed":      func(change) bool { return true },
		"a new change was dropped":       func(c change) bool { return isNew(c) && (c.row == nil || c.row.State != "open") },
		"absent in a sink on the output": func(c change) bool { return isNew(c) || c.op == opTombstone },
	} {
		_, err := c.Judge(addresses(changes, passes))
		expect.Error(t, err, fault)
	}
	_, err = c.Judge(slices.Repeat(addresses(changes, isNew), 2))
	expect.Error(t, err, "passed twice")
}

func TestJudgeRefusesACaptureThatProvesNothing(t *testing.T) {
	for fault, spoil := range map[string]func(*Capture){
		"no change was replayed": func(c *Capture) { c.Records = slices.DeleteFunc(c.Records, func(r Record) bool { return r.Run == 3 }) },
		"and the database made":  func(c *Capture) { c.Changes++ },
		"in the database":        func(c *Capture) { c.Rows[1000] = Row{State: "unseen"} },
	} {
		c, _ := load(t, "postgres/plain-accounts.jsonl")
		spoil(c)
		_, err := c.Judge(nil)
		expect.Error(t, err, fault)
	}
}
