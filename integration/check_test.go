package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/check"
)

// expectFindings runs a check, and compares the subjects that are not ok. It
// leaves out replication, of which one broker always earns a warning, and
// differences, since no two values of a script are the same.
func expectFindings(t *testing.T, p *harness.Pipeline, status int, want string) {
	t.Helper()
	var report check.Report
	harness.Must(t, json.Unmarshal([]byte(p.Command("check", "--json").WaitExit(status).Stdout()), &report))
	var found []string
	for _, finding := range report.Findings {
		if finding.Level != check.OK && finding.Subject != "replication" && finding.Subject != "differences" {
			found = append(found, string(finding.Level)+":"+finding.Subject)
		}
		if finding.Level != check.OK && finding.Fix == "" {
			t.Errorf("%+v has no fix", finding)
		}
	}
	if slices.Sort(found); strings.Join(found, " ") != want {
		t.Errorf("the check found %q, want %q", found, want)
	}
}

func TestCheckAndRunFindWhatIsWrongWithAnOutput(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	p.Send("A B")
	p.CreateTopic(p.Output, "retention.ms=86400000", "max.message.bytes=2000", "message.timestamp.type=LogAppendTime", "unclean.leader.election.enable=true")
	file := filepath.Join(t.TempDir(), "file")
	harness.Must(t, os.WriteFile(file, nil, 0o600))
	expectFindings(t, p.With("--backup-to", file+"/backups", "--state-dir", file), 1,
		"fault:backups fault:elections fault:state-dir warning:message-size warning:timestamps")
	process := p.Start()
	for _, subject := range []string{"elections", "message-size", "timestamps"} {
		process.WaitLog("level=WARN", "check="+subject, "fix=")
	}
	p.WaitCaughtUp()
	process.Stop()

	p.SetConfig(p.Output, "cleanup.policy", "compact")
	p.Grow(2, p.Input)
	// The output and the state topic have too few partitions, and the input more than it had.
	expectFindings(t, p, 1, "fault:elections fault:partitions fault:partitions fault:partitions warning:message-size warning:timestamps")
}

func TestCheckWorksBeforeTheFirstRunOfEveryStage(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2, "cleanup.policy=compact")
	p.Send("A A/1 B")
	expectFindings(t, p.With("--repartition", "--duplicates-topic", p.Name+"-side"), 0, "")
	expectFindings(t, p.With("--part", "header:part", "--total", "header:total"), 1, "fault:compaction")
	p.Flags = []string{"--delay", "5d"}
	expectFindings(t, p, 1, "fault:compaction warning:retention")
	topics, err := p.Broker.Admin.ListTopics(harness.Context(t))
	harness.Must(t, err)
	if topics.Has(p.Output) || topics.Has(p.Name+"-side") || topics.Has(p.Name+"-state") || topics.Has(p.Name+"-repartition") {
		t.Error("the check created a topic")
	}
	p.Input += "-misspelt"
	expectFindings(t, p, 1, "fault:connection")
}

func TestCheckLeavesAQuietWorkerAlone(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1)
	p.Send("A")
	process := p.Start().WaitLog(harness.Running).WaitLog("check=replication")
	if log := p.Command("check").WaitExit(0).Log(); strings.Contains(log, "librdkafka") {
		t.Errorf("the check logs %s", log)
	}
	p.Send("A B")
	p.Expect("A B")
	process.Stop()
	if len(process.Lines(harness.Running)) != 1 || len(process.Lines("check=")) != 1 || len(process.Lines("level=WARN", "check=")) != 0 {
		t.Error("the worker was disturbed, or is noisy")
	}
	ids, err := p.Broker.Admin.DescribeTransactions(harness.Context(t), p.Name+"-check")
	if harness.Must(t, err); ids[p.Name+"-check"].Err == nil {
		t.Error("the check left a transactional id")
	}
}
