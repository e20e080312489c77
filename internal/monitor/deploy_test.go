package monitor

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/testkit/expect"
)

const (
	alertsFile    = "../../deploy/prometheus/alerts.yaml"
	dashboardFile = "../../deploy/grafana/dashboard.json"
	manualFile    = "../../docs/monitoring.md"
	runbookFile   = "../../docs/runbook.md"
)

func TestAlertsDashboardAndManualNameOnlyRealMetrics(t *testing.T) {
	metrics := scrape(t, troubled)
	served := expect.Matches(t, `(?m)^(?:# TYPE )?(\w+)`, metrics)
	for _, file := range []string{alertsFile, dashboardFile, manualFile, runbookFile} {
		for _, name := range expect.Matches(t, `\b((?:dedup|process|go)_\w+)`, expect.File(t, file)) {
			if !slices.Contains(served, name) {
				t.Errorf("%s names %s, which is not served", file, name)
			}
		}
	}
	expectAll(t, expect.File(t, manualFile), expect.Matches(t, `# TYPE (dedup_\w+)`, metrics)...)
}

func TestEachAlertIsTestedAndInTheRunbook(t *testing.T) {
	const tests = "testdata/alerts_test.yaml"
	for _, alert := range expect.Matches(t, `alert: (\w+)`, expect.File(t, alertsFile)) {
		expectAll(t, expect.File(t, runbookFile), "## "+alert+"\n")
		expectAll(t, expect.File(t, tests), `alertname="`+alert+`"`)
	}
	runTool(t, "promtool", "", "test", "rules", tests)
}

func TestEachStopIsInTheRunbook(t *testing.T) {
	for _, cause := range expect.Matches(t, `Cause = "(.+)"`, expect.File(t, "../../offsets/stop.go")) {
		expectAll(t, expect.File(t, runbookFile), "\n| `"+cause+"` |")
	}
}

func TestEachStallIsInTheRunbook(t *testing.T) {
	for _, cause := range expect.Matches(t, `Cause = "(.+)"`, expect.File(t, "../stall/stall.go")) {
		expectAll(t, expect.File(t, runbookFile), "\n| `"+cause+"` |")
		if stall.Cause(cause).WayOut() == "" {
			t.Errorf("%s has no way out", cause)
		}
	}
}

func TestMetricsFollowTheConventions(t *testing.T) {
	runTool(t, "promtool", scrape(t, troubled), "check", "metrics")
}

func TestDashboardQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	expect.NoError(t, json.Unmarshal([]byte(expect.File(t, dashboardFile)), &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", len(rules), strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	path := filepath.Join(t.TempDir(), "rules.yaml")
	expect.NoError(t, os.WriteFile(path, []byte(rules), 0o600))
	expect.Matches(t, `SUCCESS: ([1-9])`, runTool(t, "promtool", "", "check", "rules", path))
}
