package monitor

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/testkit/expect"
)

func viewOf(t *testing.T, monitor *Monitor, query string) (v view, bytes int) {
	t.Helper()
	answer := httptest.NewRecorder()
	monitor.Handler().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/page/data.json?"+query, nil))
	expect.NoError(t, json.Unmarshal(answer.Body.Bytes(), &v))
	return v, answer.Body.Len()
}

func TestTheViewStaysSmallWhenEverythingHasStopped(t *testing.T) {
	s := estate(2000)
	for i := range s.Partitions {
		s.Partitions[i].stop(fmt.Sprint("offset ", i, " is gone"), fmt.Sprint("go back to offset ", i))
		s.Standbys = append(s.Standbys, Standby{Topic: s.Partitions[i].Topic, Partition: int32(3 + i%3), Err: errors.New("the disk is full")})
	}
	v, bytes := viewOf(t, fixed(s), "")
	if bytes > 50_000 {
		t.Errorf("the view has %d bytes", bytes)
	}
	stops := v.Notices.Items[0]
	expect.Equal(t, "title", stops.Title, "6000 partitions of 2000 topics stopped: input-deleted")
	// No partition is given the way out of another.
	expect.Equal(t, "way out", stops.WayOut, "")
	expect.Equal(t, "finding", stops.Findings.Items[1], finding{"shop.t0000 1", "offset 1 is gone", "go back to offset 1"})
	expect.Equal(t, "the rest", stops.Findings.More, 6000-usualFindings)
	expect.Equal(t, "standbys", v.Notices.Items[1].Findings.Items, []finding{{
		Where: "shop.t0000 3-5; shop.t0001 3-5; shop.t0002 3-5; shop.t0003 3-5; shop.t0004 3-5; and 1995 more", Detail: "the disk is full",
	}})
}

func TestABusyPartitionIsNotCalledLagging(t *testing.T) {
	s := estate(1)
	s.partition(0, 0).End, s.partition(0, 1).End, s.partition(0, 2).End = 50_000, 50_000, 900
	monitor := fixed(s)
	monitor.history.add(monitor.source(), time.Unix(0, 0))
	s.partition(0, 0).Counts.In += 40_000
	monitor.history.add(monitor.source(), time.Unix(1, 0))
	v, _ := viewOf(t, monitor, "")
	expect.Equal(t, "counts", v.Pipelines[0].Counts, map[condition]int{lagging: 1, running: 2})
	expect.Equal(t, "the lagging one", v.Pipelines[0].Topics.Items[0].Partitions.Items[0].Number, 1)
}

func TestOddQueriesAreAnswered(t *testing.T) {
	monitor := fixed(estate(60))
	for query, topics := range map[string]int{
		"show=-1+topics/shop": usualTopics, "show=x&sort=nothing&%zz": usualTopics, "show=999999999+topics/shop": 60,
		"filter=T0007+%232": 1, "filter=%23": 0, "filter=%5B*": 0,
	} {
		v, _ := viewOf(t, monitor, query)
		expect.Equal(t, query, len(v.Pipelines[0].Topics.Items), topics)
	}
}
