package monitor

import (
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/stall"
)

// render returns the page as Chromium has it after a few refreshes.
func render(t *testing.T, server *Monitor) string {
	t.Helper()
	site := httptest.NewServer(server.Handler())
	defer site.Close()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + t.TempDir(),
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server",
		"--window-size=1440,1000", "--virtual-time-budget=5500", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root without it.
	}
	return runTool(t, "chromium", "", append(args, site.URL)...)
}

func TestPageShowsEachPartitionAndKeepsUp(t *testing.T) {
	t.Parallel()
	// The first answers have no partitions, so only a page that
	// refreshes itself shows them.
	var requests atomic.Int64
	server := monitorOf(func() Snapshot {
		if requests.Add(1) <= 2 {
			return Snapshot{Waiting: "waiting for the brokers"}
		}
		return troubled()
	})
	for second := range int64(30) {
		snapshot := troubled()
		// The lag is known except for one second, which leaves a gap in its line.
		if second != 10 {
			snapshot.Partitions[2].Position = 0
		}
		snapshot.Total.In, snapshot.Total.Duplicates = 2000*second, 500*second
		server.history.add(snapshot, time.Unix(second, 0))
	}
	page := render(t, server)
	expectAll(t, page, "orders → orders-unique", "2 stopped · 1 stalled · 2 recovering · 43 running",
		"Partition 6 stalled for 2 min: open-transaction", `held by &lt;img`, "find-hanging", "11 passed in doubt (11 out-of-order)",
		"Partitions 3-4 stopped: offset-moved", `found &lt;img id="injected"`, "put it back",
		"Partition 2 recovering after an error", "no leader", `from the output">rebuilding 25%<progress value="0.25"`,
		"Partition 5 could not be backed up", "no such bucket", "5 h ago",
		"state topic billing-state", ">3.0 MiB<", ">filling<", "Edit at 1970-01-02T00:00:00Z: forget, 1,200 ids, unfinished",
		"<strong>2,000</strong>", "<strong>25.0%</strong>", "<strong>329</strong>")
	for part, want := range map[string]int{`<tr class=`: 48, `class="curve`: 5, `<img id="injected"`: 0, "NaN": 0, "undefined": 0, "://": 0} {
		if got := strings.Count(page, part); got != want {
			t.Errorf("the page has %q %d times, want %d", part, got, want)
		}
	}
	if t.Failed() {
		t.Log(page)
	}
}

func TestPageSaysWhatAProcessWaitsFor(t *testing.T) {
	t.Parallel()
	page := render(t, monitorOf(func() Snapshot { return Snapshot{Waiting: "waiting for the brokers"} }))
	expectAll(t, page, `role="status">waiting for the brokers<`, "Since the start: 0 in")
}

func TestPageShowsAFaultAndNoLag(t *testing.T) {
	t.Parallel()
	server := monitorOf(func() Snapshot { return faulty(stall.Brokers, running(0)) })
	for second := range int64(3) {
		server.history.add(server.source()[0], time.Unix(second, 0))
	}
	expectAll(t, render(t, server), `role="status">Kafka does not answer<`, "all is lost", "restore the cluster",
		"<strong>unknown</strong>", "<td>unknown</td>", `<tr class="stalled"`)
}
