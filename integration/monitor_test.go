package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/integration/internal/harness"
)

const anyPort = "127.0.0.1:0"

var statusURL = regexp.MustCompile(`http://[\d.:]+/`)

// site is what a process serves.
type site struct {
	t   *testing.T
	url string
}

func siteOf(t *testing.T, process *harness.Process) site {
	t.Helper()
	return site{t, statusURL.FindString(process.WaitLog("msg=listening").Log())}
}

// await waits until a path gives the status, with all the parts in its body.
func (s site) await(path string, status int, parts ...string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		response, err := http.Get(s.url + path)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		for _, part := range append(parts, "") {
			if response.StatusCode != status || !strings.Contains(string(body), part) {
				return fmt.Errorf("/%s gives %d, want %d with %q:\n%s", path, response.StatusCode, status, part, body)
			}
		}
		return err
	})
}

func TestMonitorFollowsARecoveryAndAStop(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2)
	p.Send("A/0 B/1")
	p.Pinned().RunToEnd()
	p.LoseDisk()
	p.Send("A/0 C/0 C/0 -/0 D/1")
	p.SetOffset(1, 2)
	fault, release := pause(t, "before Scan partition=0")
	process := p.WithFaults(fault).Start("--listen", anyPort).WaitLog("fault fired")
	s := siteOf(t, process)
	s.await("readyz", http.StatusServiceUnavailable, "partition 0")
	s.await("healthz", http.StatusOK)

	release()
	s.await("readyz", http.StatusOK)
	labels := fmt.Sprintf(`pipeline=%q,stage="dedup",topic=%q}`, p.Name, p.Input)
	first := func(name string, value int) string {
		return fmt.Sprintf("dedup_%s{partition=\"0\",%s %d\n", name, labels, value)
	}
	s.await("metrics", http.StatusOK, first("records_in_total", 4), first("records_out_total", 2), first("records_duplicate_total", 2),
		first("records_bad_total", 1), first("lag_records", 0), first("window_seconds", 7*24*60*60),
		`dedup_partition_stopped{cause="offset-moved",partition="1",`+labels+" 1", `le="10"} `)
	s.await("", http.StatusOK, "<html")
	process.Stop()
}

func TestAnOpenPageIsShownTheLastStop(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).With("--listen", anyPort, "--on-bad-record", "stop")
	process := p.Start()
	s := siteOf(t, process)
	const asAPage = "page/data.json?viewer=test"
	s.await(asAPage, http.StatusOK, `"state":"running"`)
	p.Send("-")
	// Only an answer from after the pipeline's end will do, so luck cannot pass this.
	s.await(asAPage, http.StatusOK, `"ended":true`, "Partition 0 stopped: bad-record", "--on-bad-record pass", `"restart":true`)
	process.WaitExit(3)
}

func TestADeletedTopicLeavesAnEstateReady(t *testing.T) {
	t.Parallel()
	e := harness.NewEstate(t, 1, 1)
	e.Env = append(e.Env, "TEST_PATIENCE=4s")
	gone, kept := e.Topics[0], e.Topics[1]
	process := e.Start("--listen", anyPort).WaitLines(2, harness.Running)
	s := siteOf(t, process)
	gone.DeleteTopic(gone.Output)
	gone.Send("A")
	labels := func(p *harness.Pipeline) string {
		return fmt.Sprintf(`pipeline=%q,stage="dedup",topic=%q}`, e.Name, p.Input)
	}
	s.await("metrics", http.StatusOK, `dedup_stalled_seconds{cause="topic",partition="",`+labels(gone), `dedup_lag_records{partition="0",`+labels(kept)+" 0",
		fmt.Sprintf("dedup_ready{pipeline=%q} 1", e.Name), fmt.Sprintf("dedup_lag_known{pipeline=%q} 1", e.Name))
	s.await("readyz", http.StatusOK)
	s.await("page/data.json", http.StatusOK, "Topic "+gone.Input+" cannot be used")
}

func TestMonitorAnswersBeforeTheBrokersDo(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", anyPort)
	harness.Must(t, err)
	defer silent.Close()
	p := harness.New(t, 1)
	p.Brokers = silent.Addr().String()
	process := p.Start("--listen", anyPort)
	s := siteOf(t, process)
	s.await("readyz", http.StatusServiceUnavailable, "waiting for the brokers")
	s.await("healthz", http.StatusOK)
	s.await("metrics", http.StatusOK, fmt.Sprintf("dedup_ready{pipeline=%q} 0", p.Name))
	process.Stop()

	p.Start("--listen", silent.Addr().String()).WaitExit(1).WaitLog("choose another address", "--listen")
	p.Start("--listen", "9464").WaitExit(2).WaitLog("HOST:PORT")
}

func TestASpareMemberIsReady(t *testing.T) {
	t.Parallel()
	forEachProtocol(t, 1, func(t *testing.T, p *harness.Pipeline) {
		p = p.With("--listen", anyPort)
		owner := siteOf(t, p.Start().WaitLog(harness.Running))
		siteOf(t, p.Elsewhere().Start()).await("readyz", http.StatusOK)
		owner.await("readyz", http.StatusOK)
	})
}

func TestMonitorAndStatusShowBothStagesAndTheBackups(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 1).With("--repartition", "--backup-to", "file://"+t.TempDir(), "--backup-every", "200ms")
	p.Send("A B A")
	process := p.Start("--listen", anyPort)
	labels := func(stage string) string {
		return fmt.Sprintf(`{partition="0",pipeline=%q,stage=%q,topic=%q}`, p.Name, stage, p.Input)
	}
	siteOf(t, process).await("metrics", http.StatusOK, "dedup_records_out_total"+labels("repartition")+" 3",
		"dedup_records_out_total"+labels("dedup")+" 2", "dedup_backup_age_seconds"+labels("dedup"))
	process.Stop()
	if table := p.Command("status").WaitExit(0).Stdout(); !regexp.MustCompile(`\nrepartition 0 +\S+ +3 +3 +0 .*\ndedup 0 `).MatchString(table) {
		t.Error(table)
	}
}

func TestDemoStaysUpWithTraffic(t *testing.T) {
	t.Parallel()
	process := harness.Exec(t, nil, "demo", "--listen", anyPort, "--partition-count", "2")
	s := site{t: t}
	harness.Eventually(t, func() error {
		if s.url = statusURL.FindString(process.Stdout()); s.url == "" {
			return io.EOF
		}
		return nil
	})
	s.await("readyz", http.StatusOK)
	s.await("page/data.json", http.StatusOK, `"number":1,"state":"running"`)
	process.Stop()
}

type standing struct {
	Owner      string
	Position   *int64
	Lag        int64
	LastCommit time.Time
}

func standings(t *testing.T, p *harness.Pipeline) []standing {
	t.Helper()
	var report struct{ Partitions []standing }
	// It needs neither the id rule nor the state directory.
	process := harness.Exec(t, nil, "status", "--json", "--brokers", p.Brokers, "--input", p.Input, "--output", p.Output, "--name", p.Name)
	harness.Must(t, json.Unmarshal([]byte(process.WaitExit(0).Stdout()), &report))
	return report.Partitions
}

func TestStatusBeforeDuringAndAfterARun(t *testing.T) {
	t.Parallel()
	p := harness.New(t, 2).Pinned()
	p.Send("A/0 A/0 B/1")
	if s := standings(t, p); len(s) != 2 || s[0] != (standing{Lag: 2}) {
		t.Errorf("before any run: %+v", s)
	}
	began := time.Now().Add(-time.Second)
	p.RunToEnd()

	// The offset is in an open transaction, which nothing ends while status runs.
	p.Send("C/0")
	fault, release := pause(t, "before Commit records")
	process := p.WithFaults(fault).Start("-X", "transaction.timeout.ms=600000").WaitLog("fault fired")
	if s := standings(t, p)[0]; *s.Position != 2 || s.Lag != 1 || !strings.Contains(s.Owner, ":") || s.LastCommit.Before(began) {
		t.Errorf("behind an open transaction: %+v at %d", s, *s.Position)
	}
	release()
	p.WaitCaughtUp()
	process.Stop()

	p.SetOffset(1, 0)
	table := p.Command("status").WaitExit(0).Stdout()
	if !regexp.MustCompile(`lag 1\n(?s:.*)\n0 +\S+:\d+ +3 +3 +0 +\w+ ago\n1 +- +0 +1 +1 +something other`).MatchString(table) {
		t.Errorf("after the run:\n%s", table)
	}
}
