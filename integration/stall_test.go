package integration

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/testkit/testbroker"
	"example.com/kafka-dedup/offsets"
)

// impatient returns a variant that shows a wait after seconds, and serves a site.
func impatient(p *harness.Pipeline) *harness.Pipeline {
	variant := p.With("--listen", anyPort)
	variant.Env = append(variant.Env, "TEST_PATIENCE=4s")
	return variant
}

// awaitMetricsWithout waits until the metrics have none of the parts.
func (s site) awaitMetricsWithout(parts ...string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		response, err := http.Get(s.url + "metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		for _, part := range parts {
			if strings.Contains(string(body), part) {
				return fmt.Errorf("the metrics have %q:\n%s", part, body)
			}
		}
		return err
	})
}

// awaitStatus waits until `dedup status` prints all the parts.
func awaitStatus(t *testing.T, p *harness.Pipeline, exit int, parts ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		process := p.Command("status")
		status := process.Wait()
		for _, part := range parts {
			if status != exit || !strings.Contains(process.Stdout(), part) {
				return fmt.Errorf("status exits with %d, want %d with %q:\n%s%s", status, exit, part, process.Stdout(), process.Log())
			}
		}
		return nil
	})
}

// awaitStall waits until the log, the metrics and the page show a stall.
func awaitStall(t *testing.T, process *harness.Process, cause stall.Cause, detail string) {
	t.Helper()
	process.WaitLog("level=WARN msg=stalled", "cause="+string(cause), detail, "way_out=")
	s := siteOf(t, process)
	s.await("metrics", http.StatusOK, fmt.Sprintf("dedup_stalled_seconds{cause=%q", cause))
	s.await("page/data.json", http.StatusOK, fmt.Sprintf(`"cause":%q`, cause), detail)
	s.await("healthz", http.StatusOK)
}

func awaitFault(t *testing.T, process *harness.Process, cause stall.Cause, detail string) {
	t.Helper()
	awaitStall(t, process, cause, detail)
	s := siteOf(t, process)
	s.await("readyz", http.StatusServiceUnavailable, detail)
	s.await("page/data.json", http.StatusOK, `"fault":true`, `"lag":null}]`)
	s.awaitMetricsWithout("dedup_lag_records")
}

func awaitMended(t *testing.T, process *harness.Process) {
	t.Helper()
	s := siteOf(t, process)
	s.await("readyz", http.StatusOK)
	s.awaitMetricsWithout("dedup_stalled_seconds")
	s.await("page/data.json", http.StatusOK, `"lag":0}]`)
	process.WaitLog(`msg="a stall has ended"`)
}

func TestALostClusterIsAFaultUntilItIsBack(t *testing.T) {
	t.Parallel()
	broker := harness.StartBroker(t, testbroker.Options{})
	node, shared, pinned := broker.Nodes[0], impatient(broker.New(t, 1)), impatient(broker.New(t, 1).Pinned())
	owner := shared.Start().WaitLog(harness.Running)
	processes := []*harness.Process{owner, shared.Elsewhere().Start(), pinned.Start()}
	for _, process := range processes {
		siteOf(t, process).await("readyz", http.StatusOK)
	}
	harness.Must(t, node.Freeze())
	for _, process := range processes {
		awaitFault(t, process, stall.Brokers, "no answer from the brokers")
	}
	harness.Must(t, node.Thaw())
	for _, process := range processes {
		awaitMended(t, process)
	}

	node.Kill()
	processes[2].Kill()
	processes[2] = pinned.Start("--exit-at-end")
	awaitStatus(t, shared, 1, "lag unknown", "The work stalled for ", ": brokers", "way out: restore the cluster")
	for _, process := range processes {
		awaitFault(t, process, stall.Brokers, "no answer from the brokers")
	}
	harness.Must(t, node.Start(harness.Context(t)))
	awaitMended(t, processes[0])
	awaitMended(t, processes[1])
	processes[2].WaitExit(0)
	shared.Send("A A B")
	shared.Expect("A B")
}

func TestADeletedInputIsAFaultAndThenAStop(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, p *harness.Pipeline) {
		p = impatient(p).With("-X", "topic.metadata.refresh.interval.ms=1000")
		p.Send("A B")
		process := p.Start()
		p.Expect("A B")
		p.DeleteTopic(p.Input)
		awaitFault(t, process, stall.Topic, "the input topic "+p.Input+" does not exist")
		awaitStatus(t, p, 1, "lag unknown", ": topic")
		if !strings.Contains(strings.Join(p.Flags, " "), "--partitions") {
			process.WaitLog("giving up partitions")
		}
		p.CreateTopic(p.Input)
		p.Send("C D E")
		waitStop(process, offsets.InputRecreated)
		awaitStatus(t, p, 0, "lag 3", "Partition 0 stopped: input-recreated", "run `dedup resolve` to read the new input")
		awaitStatus(t, p.Elsewhere(), 0, "Partition 0 stopped: input-or-rule-changed")
	}
	forEachProtocol(t, 1, run)
	t.Run("pinned", func(t *testing.T) {
		t.Parallel()
		run(t, harness.New(t, 1).Pinned())
	})
}

func TestADeletedOutputIsAFaultAndThenAStop(t *testing.T) {
	t.Parallel()
	p := impatient(withHistory(t))
	process := p.Start().WaitLog(harness.Running)
	p.DeleteTopic(p.Output)
	awaitFault(t, process, stall.Topic, "the output topic "+p.Output+" does not exist")
	awaitStatus(t, p.Elsewhere(), 0, "The work stalled: topic", p.Output+" does not exist")
	p.CreateTopic(p.Output)
	waitStop(process, offsets.OutputRecreated)
}

func TestADeletedSideTopicIsAFaultUntilItIsBack(t *testing.T) {
	t.Parallel()
	p := impatient(harness.New(t, 1))
	side := p.Name + "-duplicates"
	p = p.With("--duplicates-topic", side)
	p.Send("A A")
	process := p.Start()
	p.Expect("A")
	p.DeleteTopic(side)
	awaitFault(t, process, stall.Topic, "the side topic "+side+" does not exist")
	p.CreateTopic(side)
	p.Send("A B")
	p.Expect("A B")
	awaitMended(t, process)
}

// holdBack opens a transaction on partition 0 of a topic, until abort is called.
func holdBack(t *testing.T, p *harness.Pipeline, topic string) (abort func()) {
	t.Helper()
	client := p.Broker.Client(t, kgo.TransactionalID(rand.Text()), kgo.TransactionTimeout(5*harness.Patience))
	record := harness.Script("X")[0]
	record.Topic = topic
	harness.Must(t, client.BeginTransaction(), client.ProduceSync(harness.Context(t), record).FirstErr())
	return func() { harness.Must(t, client.EndTransaction(harness.Context(t), kgo.TryAbort)) }
}

func TestAnOpenTransactionOnTheInputIsShown(t *testing.T) {
	t.Parallel()
	p := impatient(withHistory(t))
	abort := holdBack(t, p, p.Input)
	p.Send("C")
	process := p.Start()
	detail := "an open transaction holds topic " + p.Input + " back at offset 3"
	awaitStall(t, process, stall.OpenTransaction, detail)
	awaitStatus(t, p, 0, "Partition 0 stalled for ", detail)
	awaitStatus(t, p.Elsewhere(), 0, "Partition 0 stalled: open-transaction", detail)
	abort()
	p.Expect("A - B C")
	awaitMended(t, process)
}

func TestARecoveryBehindAnOpenTransactionIsShown(t *testing.T) {
	t.Parallel()
	p := impatient(withHistory(t))
	abort := holdBack(t, p, p.Output)
	process := p.Start()
	detail := "an open transaction holds topic " + p.Output + " back at offset 4"
	awaitStall(t, process, stall.OpenTransaction, detail)
	awaitStatus(t, p.Elsewhere(), 0, "Partition 0 stalled: open-transaction", detail)
	abort()
	awaitMended(t, process)
}

// Each try recovers and commits, so neither the state nor the last commit's age shows this.
func TestARegistryThatIsDownIsShown(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintf(w, `{"schema": %q}`, `{"type": "record", "name": "r", "fields": [{"name": "id", "type": "int"}]}`)
	}))
	defer registry.Close()
	p := harness.New(t, 1)
	p.Flags = []string{"--id", "avro:id", "--schema-registry", registry.URL}
	p = impatient(p)
	p.Produce(&kgo.Record{Value: []byte{0, 0, 0, 0, 1, 2}})
	process := p.Start()
	awaitStall(t, process, stall.Error, "503 Service Unavailable")
	awaitStatus(t, p, 0, "Partition 0 stalled for ", "schema registry")
	up.Store(true)
	p.WaitCaughtUp()
	awaitMended(t, process)
}

func TestABlockedCommitIsShownAndDoesNotBlockStatus(t *testing.T) {
	t.Parallel()
	p := impatient(withHistory(t))
	p.Send("A")
	// The first commit is recovery's. The second has an offset and no record.
	fault, release := pause(t, "before Commit n=2")
	process := p.WithFaults(fault).Start("-X", "transaction.timeout.ms=600000")
	awaitStall(t, process, stall.NoProgress, "nothing is committed past input offset 3")
	awaitStatus(t, p.Elsewhere(), 0, "lag 1", "a transaction that holds the group's offset has not ended")
	release()
	awaitMended(t, process)
}

func TestAWaitForARebuildSlotIsShown(t *testing.T) {
	t.Parallel()
	const partitions, records = 6, 2100
	p := impatient(harness.New(t, partitions).Pinned())
	var script strings.Builder
	for i := range partitions * records {
		fmt.Fprintf(&script, "K%d/%d ", i, i%partitions)
	}
	p.Send(script.String())
	p.RunToEnd()
	p.LoseDisk()
	process := p.WithFaults("slow before Scan ms=600000").Start()
	awaitStall(t, process, stall.RebuildQueue, "waits for its turn")
	awaitStall(t, process, stall.NoProgress, "recovery has met no error")
}

func TestAMemberThatTheGroupDoesNotAnswerIsNoSpareAndJoinsAfresh(t *testing.T) {
	t.Parallel()
	remote, network := proxied(t, impatient(harness.New(t, 1)))
	network.Stall(kmsg.JoinGroup)
	process := remote.Start()
	awaitStall(t, process, stall.Group, "has not admitted this process")
	siteOf(t, process).await("readyz", http.StatusServiceUnavailable)
	process.WaitLog("joining afresh")
	network.Heal()
	awaitMended(t, process)
	process.WaitLog(harness.Running).Stop()
}

func TestAJobSaysThatItWaitsForOthers(t *testing.T) {
	t.Parallel()
	p := impatient(harness.New(t, 1))
	fault, release := pause(t, "before Commit records")
	p.Send("A")
	p.WithFaults(fault).Start("-X", "transaction.timeout.ms=600000").WaitLog("fault fired")
	job := p.Elsewhere().Start("--exit-at-end")
	awaitStall(t, job, stall.OtherInstances, "has done its part")
	release()
	job.WaitExit(0)
}

func TestAJobWhoseInputIsDeletedDoesNotSucceed(t *testing.T) {
	t.Parallel()
	p := impatient(harness.New(t, 8)).With("-X", "topic.metadata.refresh.interval.ms=1000")
	p.Send("A/1")
	holdBack(t, p, p.Input)
	job := p.Start("--exit-at-end").WaitLines(8, harness.Running)
	awaitStall(t, job, stall.OpenTransaction, p.Input)
	p.DeleteTopic(p.Input)
	job.WaitLog("giving up partitions")
	awaitFault(t, job, stall.Topic, "does not exist")
	p.CreateTopic(p.Input)
	waitStop(job, offsets.InputRecreated)
}

func TestAStoppedPartitionsLagStaysCurrent(t *testing.T) {
	t.Parallel()
	p := impatient(harness.New(t, 2).Pinned())
	p.Send("A/0 B/1")
	p.RunToEnd()
	p.Send("C/1 D/1")
	p.DeleteRecords(p.Input, 1, 2)
	s := siteOf(t, p.Start().WaitLog("partition stopped"))
	lag := fmt.Sprintf(`dedup_lag_records{partition="1",pipeline=%q,stage="dedup",topic=%q} `, p.Name, p.Input)
	s.await("metrics", http.StatusOK, lag+"2\n")
	p.Send("E/1 F/1 G/1")
	s.await("metrics", http.StatusOK, lag+"5\n")
	awaitStatus(t, p, 0, "lag 5", "Partition 1 stopped: input-deleted", "way out: run `dedup resolve`")
}

func TestStatusShowsEachStop(t *testing.T) {
	t.Parallel()
	stopOf := func(t *testing.T, p *harness.Pipeline) (stop offsets.Stop) {
		var report struct{ Partitions []struct{ Stop offsets.Stop } }
		harness.Must(t, json.Unmarshal([]byte(p.Command("status", "--json").WaitExit(0).Stdout()), &report))
		return report.Partitions[0].Stop
	}
	// Without the store, these look like another cause or like none.
	elsewhere := map[offsets.Cause]offsets.Cause{offsets.InputRecreated: offsets.SourceChanged, offsets.OutputDeleted: ""}
	for _, c := range stops {
		t.Run(string(c.cause), func(t *testing.T) {
			t.Parallel()
			p := withHistory(t)
			c.happen(t, p)
			p.Start().WaitExit(3)
			if stop := stopOf(t, p); stop.Cause != c.cause || stop.Detail == "" || stop.WayOut == "" {
				t.Errorf("on the worker's directory it shows %+v", stop)
			}
			other, differs := elsewhere[c.cause]
			if stop := stopOf(t, p.Elsewhere()); stop.Cause != c.cause && (!differs || stop.Cause != other) {
				t.Errorf("on another machine it shows %+v", stop)
			}
		})
	}
}

// loseLeader gives the input's two partitions one replica each, starts dedup
// and kills the broker of partition 1.
func loseLeader(t *testing.T, p *harness.Pipeline) *harness.Process {
	t.Helper()
	p.DeleteTopic(p.Input)
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: p.Input, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Partition: 0, Replicas: []int32{0}}, {Partition: 1, Replicas: []int32{1}}},
	}}
	_, err := request.RequestWith(harness.Context(t), p.Broker.Client(t))
	harness.Must(t, err)
	p.Send("A/0 B/1")
	process := p.Start()
	p.WaitCaughtUp()
	p.Broker.Nodes[1].Kill()
	return process
}

func TestAnInputPartitionWithNoLeaderIsShown(t *testing.T) {
	t.Parallel()
	p := impatient(harness.StartBroker(t, testbroker.Options{Nodes: 3}).New(t, 2).Pinned())
	process := loseLeader(t, p)
	detail := "partition 1 of topic " + p.Input + " has no leader"
	awaitStall(t, process, stall.Leader, detail)
	s := siteOf(t, process)
	s.await("metrics", http.StatusOK, `dedup_lag_records{partition="0"`, fmt.Sprintf("dedup_lag_known{pipeline=%q} 0", p.Name))
	s.awaitMetricsWithout(`dedup_lag_records{partition="1"`)
	awaitStatus(t, p.Elsewhere(), 1, "lag unknown", "Partition 1 stalled: leader", detail)
	harness.Must(t, p.Broker.Nodes[1].Start(harness.Context(t)))
	awaitMended(t, process)
}
