package check

import (
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/field"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/store/bucket"
)

// soundFacts has an input that keeps one day, and a window of one day.
func soundFacts() facts {
	const dayMs = 24 * 60 * 60 * 1000
	f := facts{
		Inspector: &Inspector{config: &pipeline.Config{Spec: stage.Spec{Definition: stage.Definition{WindowMs: dayMs}}}, transactionTimeout: 30 * time.Second},
		brokers:   3, broker: kafka.Config{"default.replication.factor": "3", "min.insync.replicas": "2"},
	}
	for i, retentionMs := range []string{"86400000", "172800000"} {
		f.topics = append(f.topics, topic{role: []role{input, output}[i], Inspection: confluent.Inspection{Partitions: 4, Replicas: 3, InSync: 3}, config: kafka.Config{
			"retention.ms": retentionMs, "min.insync.replicas": "2", "message.timestamp.after.max.ms": "3600000",
		}})
	}
	return f
}

func concerns(r *Report) string {
	var found []string
	for _, finding := range r.Findings {
		if finding.Level != OK {
			found = append(found, string(finding.Level)+":"+finding.Subject)
		}
	}
	return strings.Join(found, " ")
}

func TestClusterIsJudged(t *testing.T) {
	onOutput := func(name, value string) func(*facts) { return func(f *facts) { f.topics[1].config[name] = value } }
	onBroker := func(name, value string) func(*facts) { return func(f *facts) { f.broker[name] = value } }
	withBackups := func(retentionMs string) func(*facts) {
		return func(f *facts) {
			f.config.Backup = pipeline.BackupConfig{Target: &bucket.Target{}, Every: time.Hour, Keep: 1}
			f.topics[1].config["retention.ms"] = retentionMs
		}
	}
	routed := func(config kafka.Config) func(*facts) {
		return func(f *facts) {
			config["min.insync.replicas"] = "2"
			f.topics = append(f.topics, topic{role: intermediate, Inspection: f.topics[1].Inspection, config: config})
		}
	}
	withState := func(name, value string, then func(*facts)) func(*facts) {
		return func(f *facts) {
			config := pipeline.StateTopicConfig()
			config["min.insync.replicas"], config[name] = "2", value
			f.config.IDs, f.config.StateTopic, f.state = field.Rule{}, "state", pipeline.StateChoice{Topic: "state", Why: pipeline.StateNamed}
			f.topics = append(f.topics, topic{name: "state", role: state, Inspection: f.topics[1].Inspection, config: config})
			then(f)
		}
	}
	nothing := func(*facts) {}
	for name, test := range map[string]struct {
		change func(*facts)
		want   string
	}{
		"sound":                  {func(*facts) {}, ""},
		"broker settings hidden": {func(f *facts) { f.broker = nil }, ""},
		"old broker":             {func(f *facts) { delete(f.topics[0].config, "message.timestamp.after.max.ms") }, "warning:version"},
		"no verification":        {onBroker("transaction.partition.verification.enable", "false"), "fault:transactions"},
		"low time-out":           {onBroker("transaction.max.timeout.ms", "29999"), "fault:transactions"},
		"too few brokers":        {onBroker("transaction.state.log.replication.factor", "4"), "warning:transactions"},
		"one confirms":           {onOutput("min.insync.replicas", "1"), "warning:replication"},
		"one replica":            {func(f *facts) { f.topics[1].Replicas, f.topics[1].InSync = 1, 1 }, "warning:replication"},
		"out of sync":            {func(f *facts) { f.topics[1].InSync = 1 }, "fault:replication"},
		"weak default": {func(f *facts) {
			f.topics[1], f.broker["default.replication.factor"] = topic{role: output, Inspection: confluent.Inspection{Missing: true}}, "1"
		}, "warning:replication"},
		"under two windows":     {onOutput("retention.ms", "172799999"), "warning:retention"},
		"enough with backups":   {withBackups("86400000"), ""},
		"short with backups":    {withBackups("3600000"), "warning:retention"},
		"under the input's":     {withBackups("7200000"), "warning:retention"},
		"retention by size":     {onOutput("retention.bytes", "1000000"), "warning:retention"},
		"refuses a backlog":     {onOutput("message.timestamp.before.max.ms", "3600000"), "warning:timestamps"},
		"refuses the future":    {onOutput("message.timestamp.after.max.ms", "0"), "warning:timestamps"},
		"larger results":        {func(f *facts) { f.config.RecordBytes = 16 << 20 }, "warning:message-size"},
		"sound intermediate":    {routed(kafka.Config{"message.timestamp.type": "LogAppendTime"}), ""},
		"ordinary intermediate": {routed(kafka.Config{"retention.ms": "604800000"}), "warning:retention fault:timestamps"},
		"compacted, no state":   {onOutput("cleanup.policy", "compact"), "fault:compaction"},
		"compacted, with state": {withState("", "", onOutput("cleanup.policy", "compact")), ""},
		"short, with state":     {withState("", "", onOutput("retention.ms", "1000")), ""},
		"compacted state":       {withState("cleanup.policy", "compact", nothing), "warning:state-topic"},
		"state with retention":  {withState("retention.ms", "604800000", nothing), "warning:state-topic"},
		"narrow state":          {withState("max.message.bytes", "999999", nothing), "fault:state-topic"},
		"one confirms state":    {withState("min.insync.replicas", "1", nothing), "warning:replication"},
	} {
		f, r := soundFacts(), &Report{}
		test.change(&f)
		if r.judge(f); concerns(r) != test.want {
			t.Errorf("%s: got %q, want %q", name, concerns(r), test.want)
		}
	}
}

func TestWeakProtectionIsWarnedOf(t *testing.T) {
	for settings, weak := range map[string]bool{
		"": false, "security.protocol=SASL_SSL sasl.mechanism=PLAIN": false,
		"security.protocol=sasl_plaintext sasl.mechanism=SCRAM-SHA-512":    false,
		"security.protocol=sasl_plaintext sasl.mechanisms=PLAIN":           true,
		"security.protocol=ssl enable.ssl.certificate.verification=False":  true,
		"security.protocol=ssl ssl.endpoint.identification.algorithm=none": true,
		"sasl.username=dedup": true, "ssl.ca.location=ca.pem": true,
	} {
		i, r := &Inspector{config: &pipeline.Config{Settings: map[string]string{}}}, &Report{}
		for setting := range strings.FieldsSeq(settings) {
			name, value, _ := strings.Cut(setting, "=")
			i.config.Settings[name] = value
		}
		if r.CheckConnection(i, nil); (concerns(r) == "warning:security") != weak {
			t.Errorf("%q: got %q", settings, concerns(r))
		}
	}
}

func TestFreeSpaceIsComparedWithTheEstimate(t *testing.T) {
	r := &Report{storeBytes: 1 << 60}
	if r.checkStateDir(t.TempDir() + "/not/yet"); concerns(r) != "warning:state-dir" {
		t.Errorf("got %+v", r.Findings)
	}
}
