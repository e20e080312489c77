package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/check"
)

func TestCheckMeasuresASampleAndChangesNothing(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2)
	p.Send("old A@0 B@1 A@2 -@3 C@0/1 D@1/1")
	var report check.Report
	harness.Must(t, json.Unmarshal([]byte(p.Command("check", "--sample", "8", "--window", "1000s", "--json").WaitExit(0).Stdout()), &report))
	s := report.Sample
	if got := fmt.Sprint(s.Records, s.WithoutID, s.Duplicates, s.Scattered, s.IDsPerSecond, s.Examples[0].Place, s.Examples[0].ID); got != "6 1 1 0 1.5 0/1 [A]" {
		t.Errorf("the sample is %s", got)
	}
	// 1.5 ids a second, for 1,000 s, at 21 bytes each.
	if !slices.ContainsFunc(report.Findings, func(f check.Finding) bool { return f.Subject == "disk" && strings.Contains(f.Found, "31 KiB") }) {
		t.Errorf("the findings are %+v", report.Findings)
	}
	topics, err := p.Broker.Admin.ListTopics(harness.Context(t))
	harness.Must(t, err)
	if _, err := os.Stat(p.StateDir); err == nil || topics.Has(p.Output) || slices.Max(p.Committed()) >= 0 {
		t.Error("the check left a state directory, an output or an offset")
	}
}

func TestCheckFindsAnIDThatWillNotWork(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2)
	p.Send("A B - A/1")
	for want, flags := range map[string][]string{
		`such as "A" at 0/0 and 1/0`: {"--id", "key"},
		"not valid JSON (4)":         {"--id", "json:id"},
		"would stop its partition":   {"--id", "key", "--on-bad-record", "stop", "--partitions", "0"},
	} {
		p.Flags = flags
		if printed := p.Command("check").WaitExit(1).Stdout(); !strings.Contains(printed, want) {
			t.Errorf("%s prints no %q:\n%s", flags, want, printed)
		}
	}
}

func TestCheckNamesPlaceholdersAndWrongPathsOnATopic(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	for i, id := range []string{"A", "null", "A", "null", "null"} {
		p.Produce(&kgo.Record{Value: fmt.Appendf(nil, `{"event.id":%q,"total":%d}`, id, i%2*i), Timestamp: harness.Epoch})
	}
	p.Flags = []string{"--id", "json:event.id"}
	wrong := p.Command("check").WaitExit(1)
	p.Flags = []string{"--id", `json:["event.id"]`}
	right := p.Command("check").WaitExit(0)
	for text, process := range map[string]*harness.Process{
		`at 0/0, the value has no field "event", but has "event.id"`:      wrong,
		`it has: json:["event.id"], json:total`:                           wrong,
		`write --id 'json:["event.id"]'`:                                  wrong,
		`the most repeated of 2 ids: "null" (3 records), "A" (2 records)`: right,
		"look like placeholders":                                          right,
		`"null" has 2, such as 0/3, which differs from 0/1 in total`:      right,
	} {
		expectPrinted(t, process, text)
	}
}
