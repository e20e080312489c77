package monitor

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os/exec"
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

func healthyPartition(number int32) Partition {
	return Partition{Stage: "dedup", Topic: "orders", Status: task.Status{
		Partition: number, State: task.Running, Position: 100, End: 107, WindowMs: 60_000, Recoveries: 1, Held: 5,
		Counts:  stage.Counts{In: 100, Out: 88, Duplicates: 9, Bad: 4, DeadLetters: 3},
		Commits: 2, CommitTime: time.Second, LastCommit: time.Now(), Beat: time.Now(),
	}}
}

// troubled has 48 partitions, of which 1 rebuilds, 2 meets errors, 3 and 4 have
// stopped, 5 cannot be backed up, and 6 is held back. 0 is of a changelog, and 7 and 8 have a state topic.
// Its standbys are warm, behind and failing.
func troubled() Snapshot {
	s := Snapshot{BeatLimit: time.Hour}
	for number := range int32(48) {
		s.Partitions = append(s.Partitions, healthyPartition(number))
	}
	p := s.Partitions
	p[1].State, p[1].Progress = task.Recovering, recovery.Progress{Source: recovery.FromOutput, Done: 1, Total: 4}
	p[2].Status = task.Status{Partition: 2, State: task.Recovering, Position: -1, End: -1, WindowMs: mark.Forever, Err: errors.New("no leader")}
	stop := &offsets.Stop{Cause: offsets.OffsetMoved, Detail: "found " + markup, WayOut: "put it back, or run `dedup resolve`"}
	p[3].State, p[3].Stop, p[4].State, p[4].Stop = task.Stopped, stop, task.Stopped, stop
	p[5].Backup = &pipeline.BackupStatus{Every: time.Minute, LastGood: time.Now().Add(-330 * time.Minute), Failures: 6, Err: errors.New("no such bucket")}
	p[6].Stall = &stall.Stall{Cause: stall.OpenTransaction, Detail: "held by " + markup, Since: time.Now().Add(-150 * time.Second)}
	p[0].Changelog, p[0].Counts.Doubts[stage.OutOfOrder], p[0].Counts.Tombstones, p[0].Counts.Stale = true, 11, 12, 13
	p[7].StateTopic, p[7].TrimFailures = mark.StateSummary{Name: "billing-state", Whole: true, Bytes: 3 << 20}, 2
	p[8].StateTopic = mark.StateSummary{Name: "billing-state", Edits: []mark.Edit{{Kind: mark.Forget, WallMs: 86_400_000, IDs: 1200, Unfinished: true}}}
	s.Topics = []Topic{{"orders", "orders-unique"}}
	s.Standbys = []Standby{
		{Stage: "dedup", Topic: "orders", Partition: 48, Behind: 3, CaughtUp: time.Now()},
		{Stage: "dedup", Topic: "orders", Partition: 49, Behind: 250_000, CaughtUp: time.Now().Add(-330 * time.Second)},
		{Stage: "dedup", Topic: "orders", Partition: 50, Behind: -1, Err: errors.New("the disk is full")},
	}
	s.Total.Doubts = p[0].Counts.Doubts
	return s
}

// faulty returns a process with these partitions whose stage has a fault.
func faulty(cause stall.Cause, partitions ...Partition) Snapshot {
	fault := stall.Stall{Cause: cause, Detail: "all is lost", Since: time.Now()}
	return Snapshot{Partitions: partitions, Stalls: []stall.Report{{Stage: "dedup", Stall: fault}}}
}

// estate has the topics shop.t0000 and so on, each with three partitions and nothing wrong.
func estate(topics int) Snapshot {
	s := Snapshot{Pipeline: Pipeline{Name: "shop", Input: `shop\..*`, Output: "{topic}.unique", ManyInputs: true}, BeatLimit: time.Hour}
	for i := range topics {
		topic := fmt.Sprintf("shop.t%04d", i)
		s.Topics = append(s.Topics, Topic{topic, topic + ".unique"})
		for number := range int32(3) {
			p := healthyPartition(number)
			p.Topic, p.Held = topic, 0
			s.Partitions = append(s.Partitions, p)
		}
	}
	return s
}

// partition finds one of an estate.
func (s Snapshot) partition(topic, number int) *Partition { return &s.Partitions[3*topic+number] }

func (p *Partition) stop(detail, wayOut string) {
	p.State, p.Stop = task.Stopped, &offsets.Stop{Cause: offsets.InputDeleted, Detail: detail, WayOut: wayOut}
}

// deleteTopic leaves an estate's topic as the brokers' answers would.
func (s *Snapshot) deleteTopic(topic int) {
	name := s.Topics[topic].Input
	s.Stalls = append(s.Stalls, stall.Report{Stage: "dedup", Topic: name, Stall: stall.Stall{
		Cause: stall.Topic, Detail: "the input topic " + name + " does not exist", Since: time.Now(),
	}})
	for number := range 3 {
		p := s.partition(topic, number)
		p.State, p.EndIsStale, p.Err = task.Recovering, true, errors.New("unknown topic")
	}
}

func fixed(snapshots ...Snapshot) *Monitor { return New(func() []Snapshot { return snapshots }) }

func named(pipeline Pipeline, s Snapshot) Snapshot {
	s.Pipeline = pipeline
	return s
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
	return listen(t, monitorOf(source))
}

func listen(t *testing.T, monitor *Monitor) served {
	t.Helper()
	server, err := monitor.Listen("127.0.0.1:0", slog.Default())
	expect.NoError(t, err)
	t.Cleanup(func() { _ = server.http.Close() })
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

// findTool returns the path of a program that tools/need provides.
func findTool(t *testing.T, name string) string {
	t.Helper()
	installing.Lock()
	defer installing.Unlock()
	return strings.TrimSpace(outputOf(t, "", "../../tools/need", name))
}

func runTool(t *testing.T, name, stdin string, args ...string) string {
	t.Helper()
	return outputOf(t, stdin, findTool(t, name), args...)
}

func outputOf(t *testing.T, stdin, program string, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stdin, command.Stderr = strings.NewReader(stdin), &complaints
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, out, &complaints)
	}
	return string(out)
}

func expectAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing", part)
		}
	}
}

func expectNone(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is there", part)
		}
	}
}
