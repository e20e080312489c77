package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/confluent"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/offsets"
)

// CheckConnection adds how the attempt to describe the input has ended, and
// how well the connection is protected.
func (r *Report) CheckConnection(i *Inspector, connecting error) {
	if _, denied := errors.AsType[kafka.Denied](connecting); connecting == nil || denied {
		r.add(OK, "connection", "", "%s answers", i.config.Brokers)
	} else {
		r.add(Fault, "connection", "fix that and check again; the cluster's other checks need it", "%v", connecting)
	}
	r.checkProtection(confluent.ProtectionOf(i.config.Settings))
}

func (r *Report) checkProtection(p confluent.Protection) {
	const subject = "security"
	switch {
	case p.Unused:
		r.add(Warning, subject, "set security.protocol to ssl or sasl_ssl, as the broker's port needs", "there are sasl or ssl settings that security.protocol leaves unused")
	case p.TLS && p.Unverified != "":
		r.add(Warning, subject, "leave that setting out, and set ssl.ca.location", "%s lets any server pose as a broker", p.Unverified)
	case !p.TLS && (p.Mechanism == "PLAIN" || p.Mechanism == "OAUTHBEARER"):
		r.add(Warning, subject, "use security.protocol=sasl_ssl", "SASL %s without TLS shows the credentials to the network", p.Mechanism)
	case p.TLS:
		r.add(OK, subject, "", "TLS, with the brokers' certificates and host names verified")
	default:
		r.add(OK, subject, "", "the connection is not encrypted")
	}
}

// checkAccess adds what the user may not do, and what else would keep the
// pipeline from starting. It reports whether every input can be read, and whether the
// commits can. Asking for commits that are denied only ends in a time-out.
func (r *Report) checkAccess(ctx context.Context, i *Inspector) (readable, commitsAllowed bool) {
	f := facts{Inspector: i}
	if err := f.survey(ctx); err != nil {
		r.tried("permissions", askAgain, err)
		return false, false
	}
	all := f.topics
	r.state = f.state
	if denied, _ := errors.AsType[kafka.Denied](f.state.Unavailable); f.state.Why == pipeline.StateCompactedOutput {
		r.lacks(denied)
	}
	var missing []string
	for _, t := range all {
		r.lacks(t.Lacks)
		if t.Missing && t.role == input && t.name != i.config.Input { // CheckConnection has told of that one.
			r.add(Fault, "topics", "create it, or check its name", "the input topic %s does not exist", t.name).about(setting.Input)
		} else if t.Missing && t.role != input {
			missing = append(missing, t.name)
			r.tried("partitions", "create the topic yourself", i.client.TryCreating(ctx, t.name, max(all.source().Partitions, 1)))
		}
	}
	groupErr := i.client.TryGroup(ctx, i.config.Name)
	r.tried("permissions", askAgain, groupErr)
	commitsAllowed = !kafka.IsDenied(groupErr)
	if i.config.Repartition {
		routerErr := i.client.TryGroup(ctx, repartition.Name(i.config.Name))
		r.tried("permissions", askAgain, routerErr)
		commitsAllowed = commitsAllowed && !kafka.IsDenied(routerErr)
	}
	r.checkTransactionalIDs(ctx, i, all, commitsAllowed)
	if len(missing) > 0 {
		r.otherwise("permissions", "none is missing, but Read and Write can be checked only once a topic exists: %s", strings.Join(missing, ", "))
	}
	r.otherwise("permissions", "the user may do all that the pipeline needs")
	inputs, _ := all.split()
	readable = !slices.ContainsFunc(inputs, func(t topic) bool { return !t.isReadable() })
	if readable && groupErr == nil && !i.config.Repartition {
		r.checkGrowth(ctx, i, all[0].Partitions)
	}
	return readable, commitsAllowed
}

const askAgain = "check again; if it lasts, look at the brokers' health"

// tried adds a fault if a question has failed. A missing permission has its own fix.
func (r *Report) tried(subject, fix string, err error) {
	if denied, ok := errors.AsType[kafka.Denied](err); ok {
		r.lacks(denied)
	} else if err != nil {
		r.add(Fault, subject, fix, "%v", err)
	}
}

var aclFlags = map[kafka.Resource]string{
	kafka.TopicResource: "--topic", kafka.GroupResource: "--group",
	kafka.TransactionResource: "--resource-pattern-type prefixed --transactional-id",
}

func (r *Report) lacks(denied kafka.Denied) {
	for _, p := range denied {
		r.add(Fault, "permissions", aclFix(p), "the user lacks %v", p)
	}
}

func aclFix(p kafka.Permission) string {
	return fmt.Sprintf("kafka-acls.sh --add --allow-principal User:USER --operation %s %s %s", p.Operation, aclFlags[p.Resource], p.Name)
}

// checkGrowth compares the input with what the pipeline has committed.
func (r *Report) checkGrowth(ctx context.Context, i *Inspector, partitions int32) {
	commits, err := i.client.LastCommits(ctx)
	r.tried("partitions", askAgain, err)
	for _, committed := range commits {
		if m := committed.Mark(); m != nil && !m.Reset && m.Partitions < partitions {
			r.addStop(offsets.PartitionsChanged, "partitions", "dedup resolve shows what going on would give up",
				"topic %s has grown from %d to %d partitions, so ids have moved and the pipeline would stop with %s",
				i.config.Input, m.Partitions, partitions, offsets.PartitionsChanged)
			return
		}
	}
}
