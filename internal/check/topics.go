package check

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/offsets"
)

func (r *Report) checkPartitions(f facts) {
	const subject = "partitions"
	in := f.topics.first(input)
	if f.config.Repartition && in.Partitions > repartition.MaxSources {
		r.add(Fault, subject, "partition it by the id instead", "topic %s has %d partitions, and repartitioning takes at most %d",
			in.name, in.Partitions, repartition.MaxSources).about(setting.Repartition)
	}
	source := in
	if routed := f.topics.first(intermediate); routed.Partitions > 0 {
		source = routed
	}
	var missing []string
	for _, t := range f.topics[1:] {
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

func (r *Report) checkCompaction(f facts) {
	const subject, fix = "compaction", "set cleanup.policy=delete"
	for _, t := range f.topics {
		switch {
		case !t.config.Compacted():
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
	in, out := f.topics.first(input), f.topics.first(output)
	if have := in.config.RetentionMs(); have/2 < f.config.HoldMs {
		r.add(Warning, subject, setRetention(in.name, 2*f.config.HoldMs),
			"the input's retention is short: %s could delete records that are held for %s", formatMs(have), formatMs(f.config.HoldMs))
	}
	if routed := f.topics.first(intermediate); routed.config.RetentionMs() != math.MaxInt64 {
		r.add(Warning, subject, setRetention(routed.name, math.MaxInt64), "topic %s could delete records before they are read; dedup trims it by itself", routed.name)
	}
	for _, t := range f.topics {
		if needed := t.role == output || t.role == intermediate || t.role == input && f.config.Holds(); needed && t.config.Int("retention.bytes", -1) >= 0 {
			r.add(Warning, subject, "set retention.bytes=-1", "topic %s has retention.bytes, which could delete records that a recovery needs", t.name)
		}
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
	in, out := f.topics.first(input).config, f.topics.first(output)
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
	if have < want {
		r.add(Warning, "retention", setRetention(out.name, max(want, in.RetentionMs())), "the output's retention is "+risk, formatMs(have))
	}
}

func (r *Report) checkSizes(f facts) {
	const subject = "message-size"
	largest := max(f.topics.first(input).config.MaxMessageBytes(), f.config.RecordBytes)
	for _, t := range f.topics[1:] {
		if limit := t.config.MaxMessageBytes(); t.config != nil && limit < largest {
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
	in, out := f.topics.first(input), f.topics.first(output)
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
