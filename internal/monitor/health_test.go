package monitor

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/testkit/expect"
)

func TestProbes(t *testing.T) {
	in := func(state task.State, still time.Duration) Snapshot {
		p := healthyPartition(1)
		p.State, p.Beat = state, time.Now().Add(-still)
		return Snapshot{Partitions: []Partition{healthyPartition(0), p}, BeatLimit: time.Hour}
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
		"lost cluster":      {faulty(stall.Brokers, healthyPartition(0)), true, false},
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

func TestProbesConsiderEveryPipeline(t *testing.T) {
	second := estate(2)
	second.partition(1, 2).State = task.Recovering
	second.partition(0, 1).Beat = time.Now().Add(-2 * time.Hour)
	server := listen(t, fixed(named(billing, Snapshot{}), second))
	for path, reason := range map[string]string{
		"readyz":  "pipeline shop: partition 2 of topic shop.t0001 in stage dedup is recovering",
		"healthz": "pipeline shop: partition 1 of topic shop.t0000 in stage dedup has been stuck",
	} {
		status, body := request(t, server, http.MethodGet, path)
		expect.Equal(t, path, status, http.StatusServiceUnavailable)
		expectAll(t, body, reason)
	}
	_, metrics := request(t, server, http.MethodGet, "metrics")
	expectAll(t, metrics, `dedup_ready{pipeline="billing"} 1`, `dedup_ready{pipeline="shop"} 0`, `dedup_healthy{pipeline="billing"} 1`, `dedup_healthy{pipeline="shop"} 0`)
}

func TestAnUnusableTopicAmongManyLeavesTheOthersAlone(t *testing.T) {
	s := estate(3)
	s.deleteTopic(0)
	s.Stalls = append(s.Stalls, stall.Report{Stage: "dedup", Topic: "shop.new", Stall: stall.Stall{Cause: stall.Input, Since: time.Now()}})
	denied := s.partition(1, 0)
	denied.State, denied.Position, denied.Err = task.Recovering, -1, kafka.Denied{{Resource: kafka.TopicResource}}
	expect.NoError(t, s.ready())
	lag, known := s.Lag()
	expect.Equal(t, "the lag of five partitions", ifKnown(lag, known), new(int64(5*7)))
	_, metrics := request(t, listen(t, fixed(s)), http.MethodGet, "metrics")
	expectAll(t, metrics, `dedup_lag_known{pipeline="shop"} 1`, `dedup_lag_records{partition="0",pipeline="shop",stage="dedup",topic="shop.t0002"} 7`,
		`dedup_stalled_seconds{cause="topic",partition="",pipeline="shop",stage="dedup",topic="shop.t0000"}`)
	expectNone(t, metrics, `dedup_lag_records{partition="0",pipeline="shop",stage="dedup",topic="shop.t0000"}`)

	s.partition(2, 0).State = task.Recovering
	expect.Error(t, s.ready(), "shop.t0002")
	s.deleteTopic(1)
	s.deleteTopic(2)
	if _, known := s.Lag(); known {
		t.Error("with no usable topic, the lag is known")
	}
}

func TestLagIsUnknownAndNotZero(t *testing.T) {
	blind := healthyPartition(0)
	blind.EndIsStale = true
	for name, snapshot := range map[string]Snapshot{
		"lost cluster":       faulty(stall.Brokers, healthyPartition(0)),
		"partitions revoked": faulty(stall.Topic),
		"no leader":          {Partitions: []Partition{blind}},
		"not in the group":   {Waiting: "waiting to be given partitions"},
	} {
		server := serve(t, func() Snapshot { return snapshot })
		server.history.add(server.source(), time.Now().Add(time.Second))
		server.history.add(server.source(), time.Now().Add(2*time.Second))
		_, metrics := request(t, server, http.MethodGet, "metrics")
		_, page := request(t, server, http.MethodGet, "page/data.json")
		expectAll(t, metrics+page, `dedup_lag_known{pipeline="billing"} 0`, `"lag":null`)
		if strings.Contains(metrics, "dedup_lag_records") || strings.Count(page, `"lag":`) != strings.Count(page, `"lag":null`) {
			t.Errorf("%s: a lag is given:\n%s%s", name, page, metrics)
		}
	}
}
