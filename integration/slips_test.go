package integration

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/check"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/offsets"
	"example.com/kafka-dedup/stream"
)

// findingsOf runs a check that must end with a status.
func findingsOf(t *testing.T, p *harness.Pipeline, status int, flags ...string) []check.Finding {
	t.Helper()
	var report check.Report
	harness.Must(t, json.Unmarshal([]byte(p.With("--json").Command("check", flags...).WaitExit(status).Stdout()), &report))
	return report.Findings
}

// expectFinding wants one finding that holds all the parts, in the form "LEVEL SUBJECT CAUSE: FOUND; FIX".
func expectFinding(t *testing.T, findings []check.Finding, parts ...string) {
	t.Helper()
	var lines []string
	for _, f := range findings {
		line := fmt.Sprintf("%s %s %s: %s; %s", f.Level, f.Subject, f.Cause, f.Found, f.Fix)
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			return
		}
		lines = append(lines, line)
	}
	t.Errorf("no finding has %q:\n%s", parts, strings.Join(lines, "\n"))
}

// traces lists what a command could change: the state directory and the commits.
func traces(t *testing.T, p *harness.Pipeline) string {
	t.Helper()
	var files []string
	_ = filepath.WalkDir(p.StateDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil {
			info, err := entry.Info()
			harness.Must(t, err)
			files = append(files, fmt.Sprint(path, info.Size(), info.ModTime()))
		}
		return nil
	})
	return fmt.Sprint(files, commitsOf(t, p))
}

func commitsOf(t *testing.T, p *harness.Pipeline) string {
	t.Helper()
	commits, _ := p.Broker.Admin.FetchOffsets(harness.Context(t), p.Name) // The group may be gone.
	return fmt.Sprint(commits)
}

func sendValues(p *harness.Pipeline, values ...string) {
	for _, value := range values {
		record := harness.Script("K")[0]
		if record.Value = []byte(value); value == "" {
			record.Value = nil
		}
		p.Produce(record)
	}
}

func TestTheFirstLogLineSaysWhatRuns(t *testing.T) {
	t.Parallel()
	for want, command := range map[string]string{
		`window=2d rule="key header:h" changelog=false`:        "run --id key --id header:h --window 1d --window 48h",
		`window=7d rule=key changelog=false`:                   "run --id key --repartition",
		`window=7d rule=preset:debezium changelog=true`:        "run --preset debezium",
		`window=1m rule="assemble key part header:p from 1`:    "assemble --id key --part header:p --total header:t --timeout 1M",
		`window=none rule="sort by timestamp" changelog=false`: "sort",
	} {
		p := harness.New(t, 1)
		p.Flags, p.Env = nil, []string{"DEDUP_WINDOWS=1d"}
		words := strings.Fields(command)
		process := p.With("--listen", "127.0.0.1:0").Command(words[0], words[1:]...).WaitLog("created a topic").WaitLog("DEDUP_WINDOWS").Kill()
		if first, _, _ := strings.Cut(process.Log(), "\n"); !strings.Contains(first, "msg=starting") || !strings.Contains(first, want) {
			t.Errorf("%s begins with %s", command, first)
		}
	}
}

func TestCheckForetellsEachStopAndChangesNothing(t *testing.T) {
	t.Parallel()
	for _, stop := range stops {
		t.Run(string(stop.cause), func(t *testing.T) {
			t.Parallel()
			p := withHistory(t)
			stop.happen(t, p)
			p.Send("A -")
			before := traces(t, p)
			expectFinding(t, findingsOf(t, p, 1), "fault ", string(stop.cause)+":", "would stop with "+string(stop.cause))
			if after := traces(t, p); after != before {
				t.Errorf("the check turned\n%s into\n%s", before, after)
			}
		})
	}
}

func TestCheckForetellsTheStopOfADeletedOutput(t *testing.T) {
	t.Parallel()
	p := withHistory(t)
	p.DeleteTopic(p.Output)
	expectFinding(t, findingsOf(t, p, 1), "fault stops", "dedup resolve")
	p.Start().WaitExit(3)
}

func TestCheckForetellsTheStopOfARename(t *testing.T) {
	t.Parallel()
	p := withHistory(t)
	earlier := p.Name
	p.Name += "-renamed"
	expectFinding(t, findingsOf(t, p, 1), "fault stops other-pipeline", "--name "+earlier)
}

func TestCheckForetellsAShortageOfOpenFiles(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 20)
	for level, variant := range map[string]*harness.Pipeline{"fault    open-files": p.Pinned(), "warning  open-files": p} {
		status, printed := variant.RunUnder("-n 200", "check")
		if (status == 1) != strings.HasPrefix(level, "fault") || !strings.Contains(printed, level) || !strings.Contains(printed, "ulimit -n") {
			t.Errorf("status %d:\n%s", status, printed)
		}
	}
}

func TestCheckForetellsStopsUnderRepartition(t *testing.T) {
	t.Parallel()
	p := withHistory(t)
	expectFinding(t, findingsOf(t, p, 1, "--repartition"), "fault stops", "partition 0 of "+p.Name+"-repartition")

	p = harness.New(t, 2).With("--repartition")
	p.Send("A B A/1")
	p.RunToEnd()
	expectFinding(t, findingsOf(t, p, 0, "--window", "1d"), "warning window", "from 7d to 1d")
	expectFinding(t, findingsOf(t, p, 1, "--id", "value"), "fault stops rule-changed", "partitions 0-1 of "+p.Input)
	p.Start("--window", "1M").WaitExit(2)
}

func TestCheckKnowsWhetherABlockedRecordStillBlocks(t *testing.T) {
	t.Parallel()
	t.Run("bad", func(t *testing.T) {
		t.Parallel()
		p := harness.New(t, 1)
		p.Send("A - B")
		waitStop(p.Start("--on-bad-record", "stop"), offsets.BadRecord)
		// The sample does not reach back to the record.
		expectFinding(t, findingsOf(t, p, 1, "--on-bad-record", "stop", "--sample", "1"), "fault stops bad-record", "offset 1", "--on-bad-record pass")
		expectFinding(t, findingsOf(t, p, 0), "ok stops")
	})
	t.Run("unreadable", func(t *testing.T) {
		t.Parallel()
		p := harness.New(t, 1).Pinned()
		p.Transact("A", kgo.TryCommit)
		p.Produce(&kgo.Record{Key: []byte("B"), Headers: slices.Repeat([]kgo.RecordHeader{{Key: "h"}}, 100_001)})
		p.Send("C")
		waitStop(p.Start(), offsets.InputUnreadable)
		expectFinding(t, findingsOf(t, p, 1, "--sample", "1"), "fault stops input-unreadable", "100000 headers", "dedup resolve")
	})
	t.Run("refused", func(t *testing.T) {
		t.Parallel()
		const setting = "message.timestamp.after.max.ms"
		p := harness.New(t, 1, setting+"=86400000")
		p.CreateTopic(p.Output, setting+"=3600000")
		p.Send("A B@36000")
		waitStop(p.Start(), offsets.RecordRefused)
		expectFinding(t, findingsOf(t, p, 1), "fault stops record-refused", "offset 1", setting)
		expectFinding(t, findingsOf(t, p, 0, "--dead-letter-topic", p.Name+"-dead"), "ok stops")
		p.SetConfig(p.Output, setting, "86400000")
		expectFinding(t, findingsOf(t, p, 0), "ok stops")
	})
}

func TestCheckBesideABusyWorkerFindsOnlyRealStops(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 3).Pinned()
	process := p.Start().WaitLines(3, harness.Running)
	stop := p.Load(p.Traffic(1), 300)
	waitProgress(t, p)
	expectFinding(t, findingsOf(t, p, 0), "ok stops")
	expectFinding(t, findingsOf(t, p, 1, "--id", "value"), "fault stops rule-changed", "partitions 0-2", "earlier id rule")
	stop()
	p.Check()
	process.Stop().ExpectLines(3, harness.Running)
}

func TestCheckDoesNotWaitForTheTransactionOfADeadWorker(t *testing.T) {
	t.Parallel()
	p := withHistory(t).Pinned().With("-X", "transaction.timeout.ms=600000")
	p.Send("C")
	p.WithFaults("kill before Commit records").Start().WaitKilled()
	expectFinding(t, findingsOf(t, p, 1, "--id", "value"), "fault stops rule-changed")
	expectFinding(t, findingsOf(t, p, 0), "warning stops", "open transaction")
}

func TestAWindowOfOneMonthOrMinute(t *testing.T) {
	t.Parallel()
	p := withHistory(t).Pinned().With("--backup-to", "file://"+t.TempDir())
	p.RunToEnd()
	refused := func() {
		t.Helper()
		before := commitsOf(t, p)
		p.Start("--window", "1M").WaitExit(2).WaitLog("--window 1M is ambiguous", "from 7d to 1m", "30d")
		expectFinding(t, findingsOf(t, p, 1, "--window", "1M"), "fault window", "from 7d to 1m")
		if after := commitsOf(t, p); after != before {
			t.Fatalf("the commit went from %s to %s", before, after)
		}
	}
	refused()
	p.SetOffset(0, 3) // Only the store knows the window,
	refused()
	p.LoseDisk() // and then only the backup.
	refused()

	p.RunToEnd().ExpectLines(0, "check=window")
	expectFinding(t, findingsOf(t, p, 0, "--window", "1m"), "warning window", "from 7d to 1m")
	p.Send("C")
	p.RunToEnd("--window", "1m").ExpectLines(1, "level=WARN", "from 7d to 1m")
	p.RunToEnd("--window", "1M").ExpectLines(1, "level=WARN", "minutes, not months")

	harness.New(t, 1).Pinned().RunToEnd("--window", "1M").ExpectLines(1, "level=WARN", "minutes, not months")
	expectFinding(t, findingsOf(t, p, 0, "--window", "1m"), "ok window", "in minutes and not months")
}

func TestACommaSeparatesTheFieldsOfAnID(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Pinned()
	p.Flags = p.Flags[2:]
	sendValues(p, `{"a":1,"b":1}`, `{"a":1,"b":2}`)
	// This is the rule that release 9443e2e made of json:a,json:b.
	p.RunToEnd("--id", `json:["a,json:b"]`)
	editCommit(t, p, func(m *mark.Mark) string {
		if m.Rule != mark.RuleHash("json:a,json:b") {
			t.Errorf("the quoted name gives another rule: %v", m)
		}
		return m.String()
	})

	p = p.With("--id", "json:a,json:b")
	sendValues(p, `{"b":1,"a":1}`, `{"a":2,"b":1}`)
	process := p.Start()
	waitStop(process, offsets.RuleChanged)
	process.WaitLog("took json:a,json:b for a single field", "dedup resolve")
	p.Command("resolve", "--yes").WaitExit(0)
	p.RunToEnd()
	expectOffsets(t, p, 0, 1, 3)
	expectPrinted(t, p.Command("lookup", "2", "1").WaitExit(0), "offset 3")
}

func TestTimestampsInAnotherUnitAreNamed(t *testing.T) {
	t.Parallel()
	now := time.Now()
	for unit, timestamp := range map[string]int64{"seconds": now.Unix(), "microseconds": now.UnixMicro(), "nanoseconds": now.UnixNano()} {
		t.Run(unit, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 1, "retention.ms=-1", "message.timestamp.after.max.ms=9223372036854775807").Pinned()
			sendTimestamp(t, p, timestamp)
			example := strconv.FormatInt(timestamp, 10)
			expectFinding(t, findingsOf(t, p, 0), "warning time-unit", "like "+unit, example)
			p.RunToEnd().ExpectLines(1, "level=WARN", "like "+unit, example)
		})
	}
}

// sendTimestamp uses dedup's own client, since the other counts in nanoseconds and overflows.
func sendTimestamp(t *testing.T, p *harness.Pipeline, timestamp int64) {
	t.Helper()
	ctx := harness.Context(t)
	session, err := pipeline.Connect(ctx, pipeline.Options{
		Brokers: p.Brokers, Input: p.Input, Output: p.Output, Name: p.Name + "-source", Log: slog.New(slog.DiscardHandler),
	}.With(pipeline.NoStage))
	harness.Must(t, err)
	defer session.Close()
	producer, err := session.Cluster.Fence(ctx, 0)
	harness.Must(t, err)
	defer producer.Close()
	harness.Must(t, producer.Send(ctx, p.Input, []stream.Record{{Key: []byte("A"), TimestampMs: timestamp}}), producer.Flush(ctx), producer.Commit(ctx))
}

func TestTheWarningOfRecordsWithoutIDsFollowsTheirRecentShare(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).Pinned()
	p.Send(strings.Repeat("A ", 1000) + "-")
	process := p.Start().WaitLog("level=WARN", "some records have no usable id")
	p.Send(strings.Repeat("- ", 30) + "B")
	process.WaitLog("level=ERROR", "MOST RECENT RECORDS HAVE NO USABLE ID").Stop()
}

func TestSignsOfAChangeStreamAreWarnedOf(t *testing.T) {
	t.Parallel()
	tombstones := func(p *harness.Pipeline) { sendValues(p, `{"lsn":1}`, "") }
	for name, test := range map[string]struct {
		flags, subject string
		send           func(*harness.Pipeline)
	}{
		"a dropped tombstone":     {"--id key", "tombstones", tombstones},
		"a tombstone with no id":  {"--id json:lsn", "tombstones", tombstones},
		"a replay of old records": {"--id key --window 10s", "old-records", func(p *harness.Pipeline) { p.Send("A@0 B@60 A@0 B@60") }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, 1)
			p.Flags = strings.Fields(test.flags + " --partitions 0")
			test.send(p)
			expectFinding(t, findingsOf(t, p, 0), "warning "+test.subject, "--changelog")
			p.RunToEnd().ExpectLines(1, "level=WARN", "check="+test.subject, "--changelog")
		})
	}
}

func TestAChangelogIsNotToldToRepartition(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2)
	p.Flags = []string{"--id", "json:lsn", "--changelog", "--partitions", "0-1"}
	sendValues(p, `{"lsn":1}`, "")
	for partition := range int32(2) {
		p.Produce(&kgo.Record{Partition: partition, Value: []byte(`{"lsn":2}`), Timestamp: harness.Epoch},
			&kgo.Record{Partition: partition, Key: []byte("L"), Value: []byte(`{"lsn":3}`), Timestamp: harness.Epoch})
	}
	findings := findingsOf(t, p, 0)
	expectFinding(t, findings, "ok ids")
	expectFinding(t, findings, "ok doubts")
	expectFinding(t, findings, "warning partitioning", "1 id is")
	process := p.RunToEnd().WaitLog("more than one partition").WaitLog("msg=finished", "doubts=").ExpectLines(0, "usable id")
	if said := fmt.Sprint(findings) + process.Log(); strings.Contains(said, "--repartition") {
		t.Error(said)
	}
}
