package monitor

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/kafka-dedup/internal/stall"
	"example.com/kafka-dedup/internal/testkit/expect"
)

func TestMetrics(t *testing.T) {
	snapshot := troubled()
	snapshot.Partitions[0].StoreDir = t.TempDir()
	snapshot.Partitions[0].CommitsWithin[1] = 1
	snapshot.Standbys[1].StoreDir = snapshot.Partitions[0].StoreDir
	expect.NoError(t, os.WriteFile(filepath.Join(snapshot.Partitions[0].StoreDir, "1.sst"), make([]byte, 1234), 0o600))
	metrics := strings.ReplaceAll(scrape(t, func() Snapshot { return snapshot }), `,pipeline="billing",stage="dedup",topic="orders"`, "")
	expectAll(t, metrics, strings.SplitAfter(`dedup_records_in_total{partition="0"} 100
dedup_records_out_total{partition="0"} 88
dedup_records_duplicate_total{partition="0"} 9
dedup_records_bad_total{partition="0"} 4
dedup_records_dead_letter_total{partition="0"} 3
dedup_lag_records{partition="0"} 7
dedup_held_records{partition="0"} 5
dedup_commit_duration_seconds_count{partition="0"} 2
dedup_commit_duration_seconds_sum{partition="0"} 1
dedup_commit_duration_seconds_bucket{partition="0",le="0.01"} 1
dedup_store_size_bytes{partition="0"} 1234
dedup_window_seconds{partition="0"} 60
dedup_window_seconds{partition="2"} +Inf
dedup_recovery_progress_ratio{partition="0"} 1
dedup_recovery_progress_ratio{partition="1"} 0.25
dedup_partition_state{partition="3",pipeline="billing",stage="dedup",state="stopped",topic="orders"} 1
dedup_partition_stopped{cause="offset-moved",partition="3"} 1
dedup_backup_failures_total{partition="5"} 6
dedup_backup_interval_seconds{partition="5"} 60
dedup_state_needed_bytes{partition="7"} 3.145728e+06
dedup_state_whole{partition="7"} 1
dedup_state_whole{partition="8"} 0
dedup_state_trim_failures_total{partition="7"} 2
dedup_ready{pipeline="billing"} 0
dedup_lag_known{pipeline="billing"} 0
dedup_records_doubt_total{partition="0",pipeline="billing",reason="out-of-order",stage="dedup",topic="orders"} 11
dedup_records_doubt_total{partition="0",pipeline="billing",reason="no-id",stage="dedup",topic="orders"} 0
dedup_records_tombstone_total{partition="0"} 12
dedup_records_stale_total{partition="0"} 13
dedup_pipeline_info{input="orders",output="orders-unique",pipeline="billing"} 1
dedup_topic_info{output="orders-unique",pipeline="billing",topic="orders"} 1
dedup_standby_lag_records{partition="49"} 250000
dedup_standby_store_size_bytes{partition="49"} 1234
dedup_standby_failing{partition="49"} 0
dedup_standby_failing{partition="50"} 1
dedup_stalled_seconds{cause="open-transaction",partition="6"} 15`, "\n")...)
	expectAll(t, metrics, `dedup_standby_caught_up_age_seconds{partition="49"} 33`)
	expectNone(t, metrics, `dedup_standby_lag_records{partition="50"}`, `dedup_standby_caught_up_age_seconds{partition="50"}`)
	if strings.Contains(metrics, `dedup_lag_records{partition="2"}`) {
		t.Error("a lag that is not known is reported")
	}
	if strings.Contains(metrics, `dedup_state_whole{partition="0"}`) {
		t.Error("a partition without a state topic seems to have one that lacks ids")
	}
}

// Gather fails if any series is there twice.
func TestTwoWorkersShareARegistry(t *testing.T) {
	repartitioned := estate(2)
	for _, p := range estate(2).Partitions {
		p.Stage = "repartition"
		repartitioned.Partitions = append(repartitioned.Partitions, p)
	}
	trim := stall.Report{Stage: "dedup", Topic: "shop.t0000", Stall: stall.Stall{Cause: stall.Trim, Since: time.Now()}}
	repartitioned.Stalls = []stall.Report{trim, trim}
	merged := named(Pipeline{Name: "merged", Input: "shop.t0000,shop.t0001", Output: "all", ManyInputs: true}, estate(3))
	for i := range 6 {
		merged.Partitions[i].Stage = "repartition"
	}

	registry := prometheus.NewPedanticRegistry()
	expect.NoError(t, registry.Register(fixed(repartitioned, merged).Collector()),
		prometheus.WrapRegistererWith(prometheus.Labels{"app": "a"}, registry).Register(fixed(named(billing, troubled())).Collector()))
	families, err := registry.Gather()
	expect.NoError(t, err)
	counts := map[string]int{}
	for _, family := range families {
		counts[family.GetName()] = len(family.GetMetric())
	}
	for name, want := range map[string]int{"dedup_pipeline_info": 3, "dedup_topic_info": 2 + 3 + 1, "dedup_records_in_total": 12 + 9 + 48, "dedup_stalled_seconds": 2} {
		expect.Equal(t, name, counts[name], want)
	}
}

func BenchmarkSixThousandPartitions(b *testing.B) {
	handler := fixed(estate(2000)).Handler()
	for _, path := range []string{"metrics", "page/data.json", "readyz"} {
		b.Run(filepath.Base(path), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				answer := httptest.NewRecorder()
				handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/"+path, nil))
				b.ReportMetric(float64(answer.Body.Len()), "bytes")
			}
		})
	}
}
