package monitor

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/offsets"
)

// markup must reach a reader as text.
const markup = `<img id="injected" src="x">`

var billing = Pipeline{Name: "billing", Input: "orders", Output: "orders-unique"}

func running(number int32) Partition {
	return Partition{Stage: "dedup", Status: task.Status{
		Partition: number, State: task.Running, Position: 100, End: 107, WindowMs: 60_000, Recoveries: 1, Held: 5,
		Counts:  stage.Counts{In: 100, Out: 88, Duplicates: 9, Bad: 4, DeadLetters: 3},
		Commits: 2, CommitTime: time.Second, LastCommit: time.Now(), Beat: time.Now(),
	}}
}

// troubled has 48 partitions, of which 1 rebuilds, 2 meets errors, 3 and 4 have
// stopped, 5 cannot be backed up, and 6 is held back. 0 is of a changelog, and 7 and 8 have a state topic.
func troubled() Snapshot {
	s := Snapshot{BeatLimit: time.Hour}
	for number := range int32(48) {
		s.Partitions = append(s.Partitions, running(number))
	}
	p := s.Partitions
	p[1].State, p[1].Progress = task.Recovering, recovery.Progress{Source: recovery.FromOutput, Done: 1, Total: 4}
	p[2].Status = task.Status{Partition: 2, State: task.Recovering, Position: -1, End: -1, WindowMs: mark.Forever, Err: errors.New("no leader")}
	stop := &offsets.Stop{Cause: offsets.OffsetMoved, Detail: "found " + markup, WayOut: "put it back"}
	p[3].State, p[3].Stop, p[4].State, p[4].Stop = task.Stopped, stop, task.Stopped, stop
	p[5].Backup = &pipeline.BackupStatus{Every: time.Minute, LastGood: time.Now().Add(-330 * time.Minute), Failures: 6, Err: errors.New("no such bucket")}
	p[6].Stall = &stall.Stall{Cause: stall.OpenTransaction, Detail: "held by " + markup, Since: time.Now().Add(-150 * time.Second)}
	p[0].Changelog, p[0].Counts.Doubts[stage.OutOfOrder], p[0].Counts.Tombstones, p[0].Counts.Stale = true, 11, 12, 13
	p[7].StateTopic, p[7].TrimFailures = mark.StateSummary{Name: "billing-state", Whole: true, Bytes: 3 << 20}, 2
	p[8].StateTopic = mark.StateSummary{Name: "billing-state", Edits: []mark.Edit{{Kind: mark.Forget, WallMs: 86_400_000, IDs: 1200, Unfinished: true}}}
	s.Total.Doubts = p[0].Counts.Doubts
	return s
}

// faulty returns a process with these partitions whose stage has a fault.
func faulty(cause stall.Cause, partitions ...Partition) Snapshot {
	fault := stall.Stall{Cause: cause, Detail: "all is lost", Since: time.Now()}
	return Snapshot{Partitions: partitions, Stalls: []stall.Report{{Stage: "dedup", Stall: fault}}}
}

// monitorOf shows one pipeline, which is billing.
func monitorOf(source func() Snapshot) *Monitor {
	return New(func() []Snapshot {
		snapshot := source()
		snapshot.Pipeline = billing
		return []Snapshot{snapshot}
	})
}

type served struct {
	*Monitor
	*Server
}

func serve(t *testing.T, source func() Snapshot) served {
	t.Helper()
	monitor := monitorOf(source)
	server, err := monitor.Listen("127.0.0.1:0", slog.Default())
	expect.NoError(t, err)
	t.Cleanup(server.Close)
	return served{monitor, server}
}

func request(t *testing.T, server served, method, path string) (status int, body string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, server.URL()+path, nil)
	expect.NoError(t, err)
	response, err := http.DefaultClient.Do(r)
	expect.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	expect.NoError(t, err)
	return response.StatusCode, string(text)
}

func scrape(t *testing.T, source func() Snapshot) string {
	t.Helper()
	_, metrics := request(t, serve(t, source), http.MethodGet, "metrics")
	return metrics
}

// installing keeps parallel tests from fetching a tool twice at once.
var installing sync.Mutex

// runTool runs a program that tools/need provides, and returns its stdout.
func runTool(t *testing.T, name, stdin string, args ...string) string {
	t.Helper()
	run := func(command *exec.Cmd) string {
		var complaints strings.Builder
		command.Stdin, command.Stderr = strings.NewReader(stdin), &complaints
		out, err := command.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s%s", command, err, out, &complaints)
		}
		return string(out)
	}
	find := func() string {
		installing.Lock()
		defer installing.Unlock()
		return strings.TrimSpace(run(exec.CommandContext(t.Context(), "../../tools/need", name)))
	}
	return run(exec.CommandContext(t.Context(), find(), args...))
}

func expectAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing", part)
		}
	}
}

func TestProbes(t *testing.T) {
	in := func(state task.State, still time.Duration) Snapshot {
		p := running(1)
		p.State, p.Beat = state, time.Now().Add(-still)
		return Snapshot{Partitions: []Partition{running(0), p}, BeatLimit: time.Hour}
	}
	for name, c := range map[string]struct {
		snapshot       Snapshot
		healthy, ready bool
	}{
		"running":           {in(task.Running, time.Minute), true, true},
		"wedged":            {in(task.Running, 2*time.Hour), false, true},
		"long recovery":     {in(task.Recovering, 2*time.Hour), true, false},
		"stopped partition": {in(task.Stopped, 2*time.Hour), true, true},
		"no brokers yet":    {Snapshot{Waiting: "waiting for the brokers"}, true, false},
		"lost cluster":      {faulty(stall.Brokers, running(0)), true, false},
		"deleted topic":     {faulty(stall.Topic), true, false},
		"spare":             {Snapshot{}, true, true},
	} {
		server := serve(t, func() Snapshot { return c.snapshot })
		for path, passes := range map[string]bool{"healthz": c.healthy, "readyz": c.ready} {
			want := map[bool]int{true: http.StatusOK, false: http.StatusServiceUnavailable}[passes]
			if status, body := request(t, server, http.MethodGet, path); status != want {
				t.Errorf("%s: /%s gives %d %q, want %d", name, path, status, body, want)
			}
		}
	}
}

func TestOnlyReadingIsServed(t *testing.T) {
	server := serve(t, troubled)
	if status, _ := request(t, server, http.MethodPost, ""); status != http.StatusMethodNotAllowed {
		t.Errorf("POST / gives %d", status)
	}
	if status, _ := request(t, server, http.MethodGet, "health"); status != http.StatusNotFound {
		t.Errorf("a misspelt probe gives %d", status)
	}
}

func TestMetrics(t *testing.T) {
	snapshot := troubled()
	snapshot.Partitions[0].StoreDir = t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(snapshot.Partitions[0].StoreDir, "1.sst"), make([]byte, 1234), 0o600))
	metrics := strings.ReplaceAll(scrape(t, func() Snapshot { return snapshot }), `,pipeline="billing",stage="dedup"`, "")
	expectAll(t, metrics, strings.SplitAfter(`dedup_records_in_total{partition="0"} 100
dedup_records_out_total{partition="0"} 88
dedup_records_duplicate_total{partition="0"} 9
dedup_records_bad_total{partition="0"} 4
dedup_records_dead_letter_total{partition="0"} 3
dedup_lag_records{partition="0"} 7
dedup_held_records{partition="0"} 5
dedup_commit_duration_seconds_count{partition="0"} 2
dedup_store_size_bytes{partition="0"} 1234
dedup_window_seconds{partition="0"} 60
dedup_window_seconds{partition="2"} +Inf
dedup_recovery_progress_ratio{partition="0"} 1
dedup_recovery_progress_ratio{partition="1"} 0.25
dedup_partition_state{partition="3",state="stopped"} 1
dedup_partition_stopped{cause="offset-moved",partition="3"} 1
dedup_backup_failures_total{partition="5"} 6
dedup_backup_interval_seconds{partition="5"} 60
dedup_state_needed_bytes{partition="7"} 3.145728e+06
dedup_state_whole{partition="7"} 1
dedup_state_whole{partition="8"} 0
dedup_state_trim_failures_total{partition="7"} 2
dedup_ready{pipeline="billing"} 0
dedup_lag_known{pipeline="billing"} 0
dedup_records_doubt_total{partition="0",pipeline="billing",reason="out-of-order",stage="dedup"} 11
dedup_records_doubt_total{partition="0",pipeline="billing",reason="no-id",stage="dedup"} 0
dedup_records_tombstone_total{partition="0"} 12
dedup_records_stale_total{partition="0"} 13
dedup_stalled_seconds{cause="open-transaction",partition="6"} 15`, "\n")...)
	if strings.Contains(metrics, `dedup_lag_records{partition="2"}`) {
		t.Error("a lag that is not known is reported")
	}
	if strings.Contains(metrics, `dedup_state_whole{partition="0"}`) {
		t.Error("a partition without a state topic seems to have one that lacks ids")
	}
}

func TestLagIsUnknownAndNotZero(t *testing.T) {
	blind := running(0)
	blind.EndIsStale = true
	for name, snapshot := range map[string]Snapshot{
		"lost cluster":       faulty(stall.Brokers, running(0)),
		"partitions revoked": faulty(stall.Topic),
		"no leader":          {Partitions: []Partition{blind}},
		"not in the group":   {Waiting: "waiting to be given partitions"},
	} {
		server := serve(t, func() Snapshot { return snapshot })
		server.history.add(snapshot, time.Now().Add(time.Second))
		server.history.add(snapshot, time.Now().Add(2*time.Second))
		_, metrics := request(t, server, http.MethodGet, "metrics")
		_, page := request(t, server, http.MethodGet, "page/data.json")
		expectAll(t, metrics+page, `dedup_lag_known{pipeline="billing"} 0`, `"lag":null`)
		if strings.Contains(metrics, "dedup_lag_records") || strings.Count(page, `"lag":`) != strings.Count(page, `"lag":null`) {
			t.Errorf("%s: a lag is given:\n%s%s", name, page, metrics)
		}
	}
}

func TestHistoryGivesRatesAndIsBounded(t *testing.T) {
	var h history
	for second := range int64(2 * keptPoints) {
		p := running(0)
		p.Counts = stage.Counts{In: 10 * second, Out: 8 * second, Duplicates: 2 * second}
		h.add(Snapshot{Total: p.Counts, Partitions: []Partition{p}}, time.Unix(second, 0))
	}
	points, latest := h.read()
	want := point{(2*keptPoints - 1) * 1000, rates{10, 8, 2}, new(int64(7))}
	if last := points[len(points)-1]; len(points) != keptPoints || !reflect.DeepEqual(last, want) || latest[taskID{"dedup", 0}] != want.rates {
		t.Errorf("%d points end in %v, with %v; want %v", len(points), last, latest, want)
	}
}
