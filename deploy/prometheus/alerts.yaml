# Each alert has an entry of the same name in docs/runbook.md.
groups:
  - name: dedup
    rules:
      - alert: DedupPartitionStopped
        expr: dedup_partition_stopped == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has stopped partition {{ $labels.partition }} of {{ $labels.topic }}: {{ $labels.cause }}"
          runbook: docs/runbook.md#deduppartitionstopped

      - alert: DedupKafkaUnreachable
        expr: max by (job, instance, pipeline) (dedup_stalled_seconds{cause="brokers", partition=""})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} gets no answer from Kafka at {{ $labels.instance }}"
          runbook: docs/runbook.md#dedupkafkaunreachable

      # The topic is empty if the whole pipeline is held up.
      - alert: DedupTopicUnusable
        expr: max by (pipeline, topic) (dedup_stalled_seconds{cause=~"topic|input", partition=""})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A topic of {{ $labels.pipeline }} is missing, denied or unusable{{ with $labels.topic }}, for input {{ . }}{{ end }}"
          runbook: docs/runbook.md#deduptopicunusable

      # The cause is left out, since it may change while a stall lasts. A fault has its own
      # alert, and hides only the stalls that it explains: those of its pipeline, or of its topic.
      - alert: DedupStalled
        expr: |
          max by (job, instance, pipeline, topic) (dedup_stalled_seconds{cause=~"group|leader|open-transaction|error|no-progress"})
            unless on (job, instance, pipeline) dedup_stalled_seconds{cause=~"brokers|topic|input", topic="", partition=""}
            unless on (job, instance, pipeline, topic) dedup_stalled_seconds{cause=~"topic|input", partition=""}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has been held up{{ with $labels.topic }} on {{ . }}{{ end }} for {{ $value | humanizeDuration }} at {{ $labels.instance }}"
          runbook: docs/runbook.md#dedupstalled

      - alert: DedupNotTrimming
        expr: max by (pipeline, topic) (dedup_stalled_seconds{cause="trim"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The state topic or the intermediate topic of {{ $labels.pipeline }} cannot be trimmed{{ with $labels.topic }} for {{ . }}{{ end }}, so it grows"
          runbook: docs/runbook.md#dedupnottrimming

      - alert: DedupStateIncomplete
        expr: min by (pipeline, topic) (dedup_state_whole) == 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The state topic of {{ $labels.pipeline }} lacks ids of {{ $labels.topic }}, so it could not replace a lost disk"
          runbook: docs/runbook.md#dedupstateincomplete

      # Change the job's name here if yours does not hold "dedup".
      - alert: DedupDown
        expr: up{job=~".*dedup.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "dedup does not answer at {{ $labels.instance }}"
          runbook: docs/runbook.md#dedupdown

      # Under service discovery, a process that has gone leaves no target to be down.
      - alert: DedupPipelineGone
        expr: count by (pipeline) (last_over_time(dedup_pipeline_info[1d])) unless count by (pipeline) (dedup_pipeline_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No process runs {{ $labels.pipeline }}"
          runbook: docs/runbook.md#deduppipelinegone

      - alert: DedupStuck
        expr: dedup_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A worker of {{ $labels.pipeline }} is stuck at {{ $labels.instance }}"
          runbook: docs/runbook.md#dedupstuck

      - alert: DedupNotCommitting
        expr: |
          dedup_last_commit_age_seconds > 180
            unless ignoring (cause) dedup_partition_stopped
            unless on (job, instance) changes(dedup_recovery_progress_ratio[3m]) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Partition {{ $labels.partition }} of {{ $labels.topic }} in {{ $labels.pipeline }} has committed nothing for minutes"
          runbook: docs/runbook.md#dedupnotcommitting

      - alert: DedupNotReady
        expr: dedup_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} is still starting or recovering at {{ $labels.instance }}"
          runbook: docs/runbook.md#dedupnotready

      - alert: DedupRecoveringOften
        expr: increase(dedup_recoveries_total[15m]) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Partition {{ $labels.partition }} of {{ $labels.topic }} in {{ $labels.pipeline }} keeps failing and recovering"
          runbook: docs/runbook.md#deduprecoveringoften

      - alert: DedupFallingBehind
        expr: dedup_lag_records > 10000 and deriv(dedup_lag_records[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The lag of partition {{ $labels.partition }} of {{ $labels.topic }} in {{ $labels.pipeline }} keeps growing"
          runbook: docs/runbook.md#dedupfallingbehind

      - alert: DedupStandbyBehind
        expr: |
          count by (job, instance, pipeline, topic) (
            dedup_standby_lag_records > 100000 or dedup_standby_caught_up_age_seconds > 900 or dedup_standby_failing == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Standbys of {{ $labels.topic }} in {{ $labels.pipeline }} are far behind at {{ $labels.instance }}, so a takeover would be slow"
          runbook: docs/runbook.md#dedupstandbybehind

      # Topics share transactions, so this one is for the whole pipeline.
      - alert: DedupCommitsSlow
        expr: histogram_quantile(0.99, sum by (pipeline, le) (rate(dedup_commit_duration_seconds_bucket[5m]))) > 2.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Commits of {{ $labels.pipeline }} take seconds"
          runbook: docs/runbook.md#dedupcommitsslow

      - alert: DedupBadRecords
        expr: |
          sum by (pipeline, stage, topic) (rate(dedup_records_bad_total[5m]))
            / sum by (pipeline, stage, topic) (rate(dedup_records_in_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the records of {{ $labels.topic }} in {{ $labels.pipeline }} have no usable id"
          runbook: docs/runbook.md#dedupbadrecords

      - alert: DedupBackupsFailing
        expr: sum by (pipeline, topic) (increase(dedup_backup_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Backups of {{ $labels.topic }} in {{ $labels.pipeline }} keep failing"
          runbook: docs/runbook.md#dedupbackupsfailing

      # Until its first backup a partition has no age, and the process's stands in.
      - alert: DedupBackupOld
        expr: |
          (dedup_backup_age_seconds
            or time() - max by (job, instance) (process_start_time_seconds)
              + on (job, instance) group_right 0 * dedup_backup_interval_seconds)
            > 3 * dedup_backup_interval_seconds
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Partition {{ $labels.partition }} of {{ $labels.topic }} in {{ $labels.pipeline }} has had no backup for {{ $value | humanizeDuration }}"
          runbook: docs/runbook.md#dedupbackupold
