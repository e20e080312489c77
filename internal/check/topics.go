package check

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/offsets"
)

func (r *Report) checkPartitions(f facts) {
	const subject = "partitions"
	inputs, written := f.topics.split()
	if in := f.topics.input(); f.config.Merges {
		r.checkMerge(inputs)
	} else if f.config.Repartition && in.Partitions > repartition.MaxSources {
		r.add(Fault, subject, "partition it by the id instead", "topic %s has %d partitions, and repartitioning takes at most %d",
			in.name, in.Partitions, repartition.MaxSources).about(setting.Repartition)
	}
	source := f.topics.source()
	var missing []string
	for _, t := range written {
		if t.Missing {
			missing = append(missing, t.name)
		} else if t.Partitions > 0 && t.Partitions < source.Partitions {
			r.add(Fault, subject, fmt.Sprintf("kafka-topics.sh --alter --topic %s --partitions %d", t.name, source.Partitions),
				"topic %s has %d partitions and %s has %d; records keep their partition", t.name, t.Partitions, source.name, source.Partitions)
		}
	}
	if len(missing) > 0 {
		r.otherwise(subject, "topic %s has %d; the first run creates %s to match", source.name, source.Partitions, strings.Join(missing, ", "))
	}
	r.otherwise(subject, "topic %s has %d, and no destination has fewer", source.name, source.Partitions)
}

// checkSides finds a side topic that is missing although the pipeline has used it.
func (r *Report) checkSides(f facts) {
	for _, t := range f.topics {
		used := func(m *mark.Mark) bool {
			return slices.ContainsFunc(m.Sides, func(side mark.Side) bool { return side.Topic == t.name })
		}
		if t.role == side && t.Missing && slices.ContainsFunc(f.marks, used) {
			r.add(Fault, "topics", "create it again, or restart the pipeline, which does so",
				"side topic %s was deleted, with its records; a running process does no work until it is back", t.name)
		}
	}
}

func (r *Report) checkCompaction(f facts) {
	const subject, fix = "compaction", "set cleanup.policy=delete"
	for _, t := range f.topics {
		switch {
		case !t.config.Compacted() || t.role == state:
		case t.role == output && f.state.Used() != "":
			r.add(OK, subject, "", "topic %s is compacted, which is safe since the state topic has the ids", t.name)
		case t.role == output && f.state.Unavailable != nil:
			r.addStop(offsets.OutputCompacted, subject, "let the pipeline have a state topic, or "+fix,
				"topic %s is compacted, and state topic %s cannot be used: %v; it would stop with %s", t.name, f.state.Topic, f.state.Unavailable, offsets.OutputCompacted)
		case t.role == side:
			r.add(Warning, subject, fix, "topic %s is compacted, so it refuses records without a key and keeps only the last of each key", t.name)
		case t.role != input:
			r.addStop(offsets.OutputCompacted, subject, fix, "topic %s is compacted, so records that the pipeline needs could vanish unseen; it would stop with %s",
				t.name, offsets.OutputCompacted)
		case f.config.Holds():
			r.addStop(offsets.InputCompacted, subject, fix, "topic %s is compacted, so records could vanish from it unseen while they are held; the pipeline would stop with %s",
				t.name, offsets.InputCompacted)
		}
	}
	if f.state.CompactsOutput {
		r.otherwise(subject, "the first run creates the output with the input's compaction, so deleted rows go from it too")
	}
	r.otherwise(subject, "compaction cannot remove a record that the pipeline needs")
}

func formatMs(ms int64) string { return units.FormatDuration(stage.Window(ms)) }

func setRetention(topic string, ms int64) string {
	if ms == math.MaxInt64 {
		ms = -1
	}
	return fmt.Sprintf("set retention.ms=%d on topic %s", ms, topic)
}

func (r *Report) checkRetention(f facts) {
	const subject = "retention"
	in, out := f.topics.input(), f.topics.first(output)
	if have := in.config.RetentionMs(); have/2 < f.config.HoldMs {
		r.add(Warning, subject, setRetention(in.name, 2*f.config.HoldMs),
			"the input's retention is short: %s could delete records that are held for %s", formatMs(have), formatMs(f.config.HoldMs))
	}
	if routed := f.topics.first(intermediate); routed.config.RetentionMs() != math.MaxInt64 {
		r.add(Warning, subject, setRetention(routed.name, math.MaxInt64), "topic %s could delete records before they are read; dedup trims it by itself", routed.name)
	}
	hasState := f.state.Used() != ""
	for _, t := range f.topics {
		if needed := t.role == output && !hasState || t.role == intermediate || t.role == input && f.config.Holds(); needed && t.config.Int("retention.bytes", -1) >= 0 {
			r.add(Warning, subject, "set retention.bytes=-1", "topic %s has retention.bytes, which could delete records that a recovery needs", t.name)
		}
	}
	if hasState {
		r.otherwise(subject, "the state topic has the ids, so the output needs only what its readers do")
		return
	}
	if out.Missing {
		r.otherwise(subject, "the output will be created with enough for a rebuild")
		return
	}
	r.checkOutputRetention(f)
	r.otherwise(subject, "the output's is %s, which is enough for a rebuild", formatMs(out.config.RetentionMs()))
}

// checkOutputRetention knows that with backups, a rebuild needs only what
// followed the oldest that is kept.
func (r *Report) checkOutputRetention(f facts) {
	in, out := f.topics.input().config, f.topics.first(output)
	if f.config.Repartition {
		in = in.Routed(f.config.WindowMs)
	}
	want, risk := in.OutputRetentionMs(f.config.ReachMs()), "short: %s could delete ids that a rebuild needs, or an old backlog before it is read"
	if backup := f.config.Backup; backup.Target != nil {
		oldest := backup.Every * time.Duration(cmp.Or(backup.Keep, pipeline.DefaultBackupKeep))
		want, risk = min(want, 2*oldest.Milliseconds()), "short even with backups: %s could delete the records that follow a backup"
	}
	have := out.config.RetentionMs()
	if have >= want {
		want, risk = in.RetentionMs(), "shorter than the input's: %s could delete an old backlog before it is read or backed up"
	}
	if have >= want {
		return
	}
	finding := r.add(Warning, "retention", setRetention(out.name, max(want, in.RetentionMs())), "the output's retention is "+risk, formatMs(have))
	if f.config.CanKeepState() {
		finding.Fix += ", or name a state topic"
		finding.about(setting.StateTopic)
	}
}

func (r *Report) checkSizes(f facts) {
	const subject = "message-size"
	largest := max(f.topics.input().config.MaxMessageBytes(), f.config.RecordBytes)
	_, written := f.topics.split()
	for _, t := range written {
		if limit := t.config.MaxMessageBytes(); t.config != nil && t.role != state && limit < largest {
			r.add(Warning, subject, fmt.Sprintf("set max.message.bytes=%d on topic %s", min(largest+pipeline.HeaderSlack, math.MaxInt32), t.name),
				"topic %s takes %d bytes, and a record may have %d; %s", t.name, limit, largest, f.fateOfRefused(t))
		}
	}
	if out := f.topics.first(output); !out.Missing && out.config.MaxMessageBytes() == largest {
		r.otherwise(subject, "the output takes %d bytes as the input does, so only a record at that limit has no room for its header", largest)
	}
	r.otherwise(subject, "every destination takes a record of %d bytes", largest)
}

func (f facts) fateOfRefused(t topic) string {
	switch {
	case t.role == side:
		return "one that it refuses is written without its content"
	case t.role == output && f.config.DeadLetters != "":
		return "one that it refuses is dead-lettered, or stops its partition"
	}
	return "one that it refuses stops its partition"
}

func (r *Report) checkTimestamps(f facts) {
	const subject, kind, appendTime = "timestamps", "message.timestamp.type", "LogAppendTime"
	in, out := f.topics.input(), f.topics.first(output)
	if routed := f.topics.first(intermediate); routed.config != nil && routed.config[kind] != appendTime {
		r.add(Fault, subject, "set "+kind+"="+appendTime+" on it", "the window runs on the append time of topic %s, which does not record it", routed.name)
	}
	if out.config[kind] == appendTime {
		r.add(Warning, subject, "set "+kind+"=CreateTime on it", "topic %s has %s, so records lose their own timestamps", out.name, appendTime)
	} else {
		// A backlog is older when it is copied than when the input took it.
		const before, after = "message.timestamp.before.max.ms", "message.timestamp.after.max.ms"
		needs := []int64{in.config.RetentionMs(), in.config.Int(after, 0)}
		if in.config[kind] == appendTime {
			needs[1] = 0
		}
		for n, name := range []string{before, after} {
			if limit := out.config.Int(name, math.MaxInt64); limit < needs[n] {
				r.add(Warning, subject, fmt.Sprintf("set %s=%d on it", name, needs[n]),
					"topic %s has %s=%d, and a record may be further from the present; %s", out.name, name, limit, f.fateOfRefused(out))
			}
		}
	}
	r.otherwise(subject, "the input has %s, and the output keeps each record's", cmp.Or(in.config[kind], "CreateTime"))
}
