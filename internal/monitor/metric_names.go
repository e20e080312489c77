package monitor

import "github.com/prometheus/client_golang/prometheus"

// Users' queries depend on these names and labels. Add to them, but change none.
var (
	pipelineInfo    = ofPipeline("dedup_pipeline_info", "Always 1; the labels name the topics.", "input", "output")
	topicInfo       = ofPipeline("dedup_topic_info", "Always 1; the labels name an input and its output.", "topic", "output")
	pipelineReady   = ofPipeline("dedup_ready", "1 if the pipeline lets /readyz pass.")
	pipelineHealthy = ofPipeline("dedup_healthy", "1 if the pipeline lets /healthz pass.")
	lagKnown        = ofPipeline("dedup_lag_known", "1 if the process knows the lag of every partition that it should be working on, apart from unusable topics among many.")

	recordsIn          = ofPartition("dedup_records_in_total", "Input records whose offset has been committed.")
	recordsOut         = ofPartition("dedup_records_out_total", "Records committed to the output.")
	recordsDuplicate   = ofPartition("dedup_records_duplicate_total", "Records whose id had been seen.")
	recordsBad         = ofPartition("dedup_records_bad_total", "Records with no usable id.")
	recordsDeadLetter  = ofPartition("dedup_records_dead_letter_total", "Records committed to the dead-letter topic.")
	recordsLate        = ofPartition("dedup_records_late_total", "Records that came too late to be judged, sorted or assembled.")
	messagesIncomplete = ofPartition("dedup_messages_incomplete_total", "Messages that went out incomplete or failed.")
	recordsTombstone   = ofPartition("dedup_records_tombstone_total", "Tombstones that were dropped as duplicates, or passed with no id, outside a changelog.")
	recordsStale       = ofPartition("dedup_records_stale_total", "Records that passed with a timestamp more than a window behind the clock.")
	recordsDoubt       = ofPartition("dedup_records_doubt_total", "Records of a changelog that passed although they may be repeats.", "reason")
	heldRecords        = ofPartition("dedup_held_records", "Records that the stage has read and holds back.")
	positionOffset     = ofPartition("dedup_position_offset", "The next input offset to commit.")
	lagRecords         = ofPartition("dedup_lag_records", "Input offsets between the position and the input's end.")

	lastCommitAge    = ofPartition("dedup_last_commit_age_seconds", "Time since the last commit. An idle partition commits once a minute.")
	commitDuration   = ofPartition("dedup_commit_duration_seconds", "Time from the end of a batch until Kafka has committed it.")
	partitionState   = ofPartition("dedup_partition_state", "1 for the state that the partition is in.", "state")
	partitionStopped = ofPartition("dedup_partition_stopped", "1 while the partition is stopped; the label says why.", "cause")
	stalledSeconds   = ofPartition("dedup_stalled_seconds", "How long a partition has been stalled, or a whole topic or stage if those labels are empty.", "cause")
	recoveries       = ofPartition("dedup_recoveries_total", "Recoveries begun, the first one included.")
	recoveryProgress = ofPartition("dedup_recovery_progress_ratio", "How far a recovery is through its present source; 1 outside one.")

	storeSize         = ofPartition("dedup_store_size_bytes", "The size of the store on disk.")
	windowSeconds     = ofPartition("dedup_window_seconds", "The window in force; +Inf for ever.")
	stateNeeded       = ofPartition("dedup_state_needed_bytes", "The size of the state topic's entries that are still needed.")
	stateWhole        = ofPartition("dedup_state_whole", "1 if the state topic alone can give every live id.")
	stateTrimFailures = ofPartition("dedup_state_trim_failures_total", "Attempts to trim the state topic that failed.")
	backupInterval    = ofPartition("dedup_backup_interval_seconds", "The time that is meant to pass between backups.")
	backupFailures    = ofPartition("dedup_backup_failures_total", "Attempts at a backup that failed.")
	backupAge         = ofPartition("dedup_backup_age_seconds", "The age of the last good backup that this process took.")

	standbyLag         = ofPartition("dedup_standby_lag_records", "Input offsets between a standby's store and the owner's last commit.")
	standbyCaughtUpAge = ofPartition("dedup_standby_caught_up_age_seconds", "Time since a standby's store last had all that was committed.")
	standbyFailing     = ofPartition("dedup_standby_failing", "1 if a standby's last attempt to catch up has failed.")
	standbyStoreSize   = ofPartition("dedup_standby_store_size_bytes", "The size of a standby's store on disk.")
)

func ofPipeline(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"pipeline"}, labels...), nil)
}

func ofPartition(name, help string, labels ...string) *prometheus.Desc {
	return ofPipeline(name, help, append([]string{"stage", "topic", "partition"}, labels...)...)
}
