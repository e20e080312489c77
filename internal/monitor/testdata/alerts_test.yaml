# For `promtool test rules`. Each pipeline has the fault that it is named for,
# and must raise that alert alone; "sound", "rebuilding", "queued", "blip" and "young" must raise none.
rule_files: [../../../deploy/prometheus/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="dedup", instance="sound"}', values: 1+0x30}
      - {series: 'dedup_pipeline_info{pipeline="sound"}', values: 1+0x30}
      - {series: 'dedup_healthy{pipeline="sound"}', values: 1+0x30}
      - {series: 'dedup_ready{pipeline="sound"}', values: 0+0x5 1+0x24}
      - {series: 'dedup_last_commit_age_seconds{pipeline="sound", instance="sound"}', values: 59+0x30}
      - {series: 'dedup_state_whole{pipeline="sound"}', values: 1+0x25 0+0x4}
      - {series: 'dedup_recoveries_total{pipeline="sound"}', values: 1+0x20 2+0x9}
      - {series: 'dedup_lag_records{pipeline="sound"}', values: 900000-1000x30}
      - {series: 'dedup_records_in_total{pipeline="sound"}', values: 0+1000x30}
      - {series: 'dedup_records_bad_total{pipeline="sound"}', values: 0+1x30}
      - {series: 'dedup_backup_failures_total{pipeline="sound"}', values: 0+0x26 1+0x3}
      - {series: 'dedup_backup_age_seconds{pipeline="sound", instance="sound"}', values: 310+0x30}
      - {series: 'dedup_backup_interval_seconds{pipeline="sound", instance="sound"}', values: 300+0x30}
      - {series: 'process_start_time_seconds{instance="sound"}', values: 0+0x30}
      - {series: 'dedup_last_commit_age_seconds{pipeline="rebuilding", instance="rebuilding"}', values: 0+60x30}
      - {series: 'dedup_recovery_progress_ratio{pipeline="rebuilding", instance="rebuilding"}', values: 0+0.01x30}
      - {series: 'dedup_backup_interval_seconds{pipeline="young", instance="young"}', values: 3600+0x30}
      - {series: 'process_start_time_seconds{instance="young"}', values: 0+0x30}
      - {series: 'process_start_time_seconds{instance="kubelet", metrics_path="/metrics"}', values: 0+0x30}
      - {series: 'process_start_time_seconds{instance="kubelet", metrics_path="/metrics/probes"}', values: 0+0x30}
      - {series: 'dedup_stalled_seconds{pipeline="queued", partition="3", cause="rebuild-queue"}', values: 60+60x30}
      - {series: 'dedup_stalled_seconds{pipeline="blip", cause="brokers"}', values: _x30 5}

      - {series: 'dedup_stalled_seconds{pipeline="cut-off", cause="brokers"}', values: _x29 5 65}
      - {series: 'dedup_stalled_seconds{pipeline="deleted", cause="topic"}', values: 0+60x30}
      - {series: 'dedup_stalled_seconds{pipeline="deleted", partition="0", cause="error"}', values: 60+60x30}
      - {series: 'dedup_stalled_seconds{pipeline="held", partition="0", cause="no-progress"}', values: _x28 60 120 stale}
      - {series: 'dedup_stalled_seconds{pipeline="held", partition="0", cause="open-transaction"}', values: _x30 180}
      - {series: 'dedup_stalled_seconds{pipeline="forgotten", cause="group"}', values: 60+60x30}
      - {series: 'dedup_stalled_seconds{pipeline="growing", cause="trim"}', values: 60+60x30}
      - {series: 'dedup_state_whole{pipeline="incomplete"}', values: 0+0x30}
      - {series: 'dedup_partition_stopped{pipeline="stopped", cause="offset-moved"}', values: 1+0x30}
      - {series: 'dedup_last_commit_age_seconds{pipeline="stopped"}', values: 0+60x30}
      - {series: 'up{job="dedup", pipeline="down"}', values: 0+0x30}
      - {series: 'dedup_pipeline_info{pipeline="gone"}', values: 1+0x5}
      - {series: 'dedup_healthy{pipeline="stuck"}', values: 0+0x30}
      - {series: 'dedup_last_commit_age_seconds{pipeline="silent", instance="silent"}', values: 0+60x30}
      - {series: 'dedup_recovery_progress_ratio{pipeline="silent", instance="silent"}', values: 0+0x30}
      - {series: 'dedup_ready{pipeline="unready"}', values: 0+0x30}
      - {series: 'dedup_recoveries_total{pipeline="failing"}', values: 0+1x30}
      - {series: 'dedup_lag_records{pipeline="behind"}', values: 20000+1000x30}
      - {series: 'dedup_commit_duration_seconds_bucket{pipeline="slow", le="2.5"}', values: 0+1x30}
      - {series: 'dedup_commit_duration_seconds_bucket{pipeline="slow", le="5"}', values: 0+9x30}
      - {series: 'dedup_commit_duration_seconds_bucket{pipeline="slow", le="+Inf"}', values: 0+9x30}
      - {series: 'dedup_records_in_total{pipeline="bad"}', values: 0+1000x30}
      - {series: 'dedup_records_bad_total{pipeline="bad"}', values: 0+50x30}
      - {series: 'dedup_backup_failures_total{pipeline="unsaved"}', values: 0+4x30}
      - {series: 'dedup_backup_age_seconds{pipeline="stale"}', values: 600+60x30}
      - {series: 'dedup_backup_interval_seconds{pipeline="stale"}', values: 300+0x30}
      - {series: 'dedup_backup_interval_seconds{pipeline="unanswered", instance="unanswered"}', values: 120+0x30}
      - {series: 'dedup_backup_failures_total{pipeline="unanswered", instance="unanswered"}', values: 0+0x30}
      - {series: 'process_start_time_seconds{instance="unanswered"}', values: 0+0x30}
    promql_expr_test:
      - expr: count by (alertname, pipeline) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="DedupKafkaUnreachable", pipeline="cut-off"}', value: 1}
          - {labels: '{alertname="DedupTopicUnusable", pipeline="deleted"}', value: 1}
          - {labels: '{alertname="DedupStalled", pipeline="held"}', value: 1}
          - {labels: '{alertname="DedupStalled", pipeline="forgotten"}', value: 1}
          - {labels: '{alertname="DedupNotTrimming", pipeline="growing"}', value: 1}
          - {labels: '{alertname="DedupStateIncomplete", pipeline="incomplete"}', value: 1}
          - {labels: '{alertname="DedupPartitionStopped", pipeline="stopped"}', value: 1}
          - {labels: '{alertname="DedupDown", pipeline="down"}', value: 1}
          - {labels: '{alertname="DedupPipelineGone", pipeline="gone"}', value: 1}
          - {labels: '{alertname="DedupStuck", pipeline="stuck"}', value: 1}
          - {labels: '{alertname="DedupNotCommitting", pipeline="silent"}', value: 1}
          - {labels: '{alertname="DedupNotReady", pipeline="unready"}', value: 1}
          - {labels: '{alertname="DedupRecoveringOften", pipeline="failing"}', value: 1}
          - {labels: '{alertname="DedupFallingBehind", pipeline="behind"}', value: 1}
          - {labels: '{alertname="DedupCommitsSlow", pipeline="slow"}', value: 1}
          - {labels: '{alertname="DedupBadRecords", pipeline="bad"}', value: 1}
          - {labels: '{alertname="DedupBackupsFailing", pipeline="unsaved"}', value: 1}
          - {labels: '{alertname="DedupBackupOld", pipeline="stale"}', value: 1}
          - {labels: '{alertname="DedupBackupOld", pipeline="unanswered"}', value: 1}

  # In one pipeline with many inputs, each topic raises its own alert, and hides no other's.
  # "sound" and "cold-for-a-while" must raise none.
  - interval: 1m
    input_series:
      - {series: 'dedup_stalled_seconds{pipeline="shop", topic="deleted", cause="topic"}', values: 0+60x30}
      - {series: 'dedup_stalled_seconds{pipeline="shop", topic="deleted", partition="0", cause="error"}', values: 60+60x30}
      - {series: 'dedup_stalled_seconds{pipeline="shop", topic="refused", cause="input"}', values: 0+60x30}
      - {series: 'dedup_stalled_seconds{pipeline="shop", topic="held", partition="0", cause="open-transaction"}', values: 60+60x30}
      - {series: 'dedup_stalled_seconds{pipeline="unmatched", cause="input"}', values: 0+60x30}
      - {series: 'dedup_stalled_seconds{pipeline="single", cause="topic"}', values: 0+60x30}
      - {series: 'dedup_stalled_seconds{pipeline="single", topic="orders", partition="0", cause="error"}', values: 60+60x30}
      - {series: 'dedup_partition_stopped{pipeline="shop", topic="stopped", partition="0", cause="offset-moved"}', values: 1+0x30}
      - {series: 'dedup_last_commit_age_seconds{pipeline="shop", topic="stopped", partition="0"}', values: 0+60x30}
      - {series: 'dedup_last_commit_age_seconds{pipeline="shop", topic="silent", partition="0"}', values: 0+60x30}
      - {series: 'dedup_records_in_total{pipeline="shop", topic="sound"}', values: 0+100000x30}
      - {series: 'dedup_records_bad_total{pipeline="shop", topic="sound"}', values: 0+0x30}
      - {series: 'dedup_records_in_total{pipeline="shop", topic="bad"}', values: 0+10x30}
      - {series: 'dedup_records_bad_total{pipeline="shop", topic="bad"}', values: 0+10x30}
      - {series: 'dedup_standby_lag_records{pipeline="shop", topic="sound"}', values: 5000+0x30}
      - {series: 'dedup_standby_caught_up_age_seconds{pipeline="shop", topic="sound"}', values: 30+0x30}
      - {series: 'dedup_standby_failing{pipeline="shop", topic="sound"}', values: 0+0x30}
      - {series: 'dedup_standby_lag_records{pipeline="shop", topic="cold-for-a-while"}', values: 0+0x20 900000+0x9}
      - {series: 'dedup_standby_lag_records{pipeline="shop", topic="cold"}', values: 900000+0x30}
      - {series: 'dedup_standby_caught_up_age_seconds{pipeline="shop", topic="old"}', values: 900+60x30}
      - {series: 'dedup_standby_failing{pipeline="shop", topic="failing"}', values: 1+0x30}
    promql_expr_test:
      - expr: count by (alertname, pipeline, topic) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="DedupTopicUnusable", pipeline="shop", topic="deleted"}', value: 1}
          - {labels: '{alertname="DedupTopicUnusable", pipeline="shop", topic="refused"}', value: 1}
          - {labels: '{alertname="DedupTopicUnusable", pipeline="unmatched"}', value: 1}
          - {labels: '{alertname="DedupTopicUnusable", pipeline="single"}', value: 1}
          - {labels: '{alertname="DedupStalled", pipeline="shop", topic="held"}', value: 1}
          - {labels: '{alertname="DedupPartitionStopped", pipeline="shop", topic="stopped"}', value: 1}
          - {labels: '{alertname="DedupNotCommitting", pipeline="shop", topic="silent"}', value: 1}
          - {labels: '{alertname="DedupBadRecords", pipeline="shop", topic="bad"}', value: 1}
          - {labels: '{alertname="DedupStandbyBehind", pipeline="shop", topic="cold"}', value: 1}
          - {labels: '{alertname="DedupStandbyBehind", pipeline="shop", topic="old"}', value: 1}
          - {labels: '{alertname="DedupStandbyBehind", pipeline="shop", topic="failing"}', value: 1}
