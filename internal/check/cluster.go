package check

import (
	"context"
	"fmt"
	"strings"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/pipeline"
)

// facts is what the findings on a cluster rest on.
type facts struct {
	*Inspector
	topics topics
	// marks are the last of the stage that writes the output.
	marks   []*mark.Mark
	state   pipeline.StateChoice
	brokers int64
	// broker is one broker's settings, or nil if the user may not read them.
	broker kafka.Config
	// noTopicIDs says that the brokers give every topic the id zero.
	noTopicIDs bool
}

// CheckCluster adds what the settings of the brokers and the topics mean for
// the pipeline. It skips a topic whose settings the user may not read, and
// reports whether the brokers have answered.
func (r *Report) CheckCluster(ctx context.Context, i *Inspector) (answered bool) {
	f := facts{Inspector: i}
	err := f.survey(ctx)
	if err == nil {
		f.brokers, f.broker, err = i.client.Brokers(ctx)
	}
	var described kafka.Topic
	if err == nil && f.topics.input().Partitions > 0 {
		described, err = i.client.Topic(ctx, f.topics.input().name)
		f.noTopicIDs = strings.Trim(described.ID, "A") == "" // That is zero, in base64.
	}
	if err != nil {
		r.add(Fault, "topics", askAgain, "the topics' settings could not be checked: %v", err)
		return false
	}
	r.judge(f)
	return true
}

func (r *Report) judge(f facts) {
	r.checkTransactions(f)
	r.checkPartitions(f)
	r.checkReplication(f)
	r.checkElections(f)
	r.checkSides(f)
	if f.noTopicIDs {
		r.add(Warning, "topic-ids", "before you recreate one of the pipeline's topics, stop the pipeline; afterwards run `dedup reset`",
			"the brokers report no topic ids, so a topic that is deleted and created again is noticed only in part, and its first records could be skipped")
	}
	if in, out := f.topics.input(), f.topics.first(output); in.config != nil && (out.config != nil || out.Missing) {
		r.checkVersion(in.config)
		r.checkState(f)
		r.checkCompaction(f)
		r.checkRetention(f)
		r.checkSizes(f)
		r.checkTimestamps(f)
	}
}

// checkVersion goes by the settings that a topic has, since brokers do not
// tell clients their release.
func (r *Report) checkVersion(topic kafka.Config) {
	_, since36 := topic["message.timestamp.after.max.ms"]
	_, before40 := topic["message.format.version"]
	switch {
	case !since36:
		r.add(Warning, "version", "use Apache Kafka 3.6 or later",
			"the broker is older than Kafka 3.6, or another product; a delayed write could then join the wrong transaction")
	case before40:
		r.add(OK, "version", "", "Kafka 3.6 to 3.9, judging by its settings")
	default:
		r.add(OK, "version", "", "Kafka 4.0 or later, judging by its settings")
	}
}

func (r *Report) checkTransactions(f facts) {
	const subject = "transactions"
	if f.broker == nil {
		r.otherwise(subject, "the brokers' settings were not checked, which would take DescribeConfigs on the Cluster")
		return
	}
	if f.broker["transaction.partition.verification.enable"] == "false" {
		r.add(Fault, subject, "set it to true on the brokers", "transaction.partition.verification.enable is off, so a delayed write could join the wrong transaction")
	}
	if wantMs := f.transactionTimeout.Milliseconds(); f.broker.Int("transaction.max.timeout.ms", wantMs) < wantMs {
		r.add(Fault, subject, "raise it, or lower the Kafka setting transaction.timeout.ms", "the brokers' transaction.max.timeout.ms is under the %d that the pipeline asks for", wantMs).about(setting.Kafka)
	}
	for _, name := range []string{"transaction.state.log.replication.factor", "offsets.topic.replication.factor"} {
		if replicas := f.broker.Int(name, 0); replicas > f.brokers {
			r.add(Warning, subject, "start more brokers, or lower the setting",
				"%s is %d and %d brokers are up, so a new cluster cannot commit anything", name, replicas, f.brokers)
		}
	}
	r.otherwise(subject, "the brokers' settings allow them, and verify each write")
}

// durability returns what a topic has, or would be created with.
func (f facts) durability(t topic) (replicas int64, config kafka.Config) {
	if t.Missing {
		return f.broker.Int("default.replication.factor", 0), f.broker
	}
	return t.Replicas, t.config
}

func (r *Report) checkReplication(f facts) {
	const subject = "replication"
	if f.brokers == 1 {
		r.add(Warning, subject, "in production, use three brokers, three replicas and min.insync.replicas=2",
			"the cluster has one broker, so the promise lasts only as long as its disk").usual = true
		return
	}
	for _, t := range f.topics {
		replicas, config := f.durability(t)
		needed := min(config.Int("min.insync.replicas", 1), replicas)
		switch {
		case config == nil || t.role == input:
		case !t.Missing && t.InSync < needed:
			r.add(Fault, subject, "bring the brokers back", "a partition of topic %s has %d replicas in sync and needs %d, so it takes no records", t.name, t.InSync, needed)
		case needed < 2:
			r.add(Warning, subject, "give it three replicas and min.insync.replicas=2",
				"%s confirms a write that one broker has, so losing that broker could lose committed records", t.title())
		}
	}
	r.otherwise(subject, "%d brokers are up, and no topic is known to confirm a write that only one has", f.brokers)
}

func (r *Report) checkElections(f facts) {
	for _, t := range f.topics {
		if _, config := f.durability(t); config["unclean.leader.election.enable"] == "true" {
			r.add(Fault, "elections", "set unclean.leader.election.enable=false", "%s allows unclean leader election, which can undo committed records", t.title())
		}
	}
	r.otherwise("elections", "no topic is known to allow unclean leader election")
}

func (t topic) title() string {
	if t.Missing {
		return fmt.Sprintf("topic %s, once created with the brokers' defaults,", t.name)
	}
	return "topic " + t.name
}
