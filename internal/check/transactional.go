package check

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/stage/repartition"
)

const (
	// unusedID ends a transactional id that no producer has.
	unusedID = "check"
	// liveMarkAge is well over the time between the commits of an idle partition.
	liveMarkAge = 5 * time.Minute
	// triesAtOnce bounds the producers that ask about ids.
	triesAtOnce = 8
)

// checkTransactionalIDs adds what keeps the user from writing in transactions. One who
// lacks the pipeline's prefix can still run it with each partition's own id.
func (r *Report) checkTransactionalIDs(ctx context.Context, i *Inspector, all topics, commitsAllowed bool) {
	const fix = "make sure that there are as many brokers as transaction.state.log.replication.factor"
	prefix := i.config.Name + "-"
	err := i.client.TryTransactions(ctx, prefix+unusedID)
	if kafka.IsDeniedOn(err, kafka.TransactionResource) {
		err = r.checkWithoutPrefix(ctx, i, i.ownIDs(all), commitsAllowed)
	}
	if kafka.IsDeniedOn(err, kafka.TransactionResource) {
		err = kafka.Denied{onIDs(prefix)}
	}
	r.tried("transactions", fix, err)
}

// ownID is the transactional id of one partition.
type ownID struct {
	id        string
	partition int32
}

// ownIDs returns those of each stage, by its name.
func (i *Inspector) ownIDs(all topics) map[string][]ownID {
	stages := map[string][]ownID{}
	add := func(name, topic string, partitions int32, byTopic bool) {
		ids := stages[name]
		for partition := range partitions {
			ids = append(ids, ownID{kafka.OwnID(name, kafka.Address{Topic: topic, Partition: partition}, byTopic), partition})
		}
		stages[name] = ids
	}
	last := i.config.SecondStage()
	add(last.Name, last.Input, all.source().Partitions, last.Feed != "")
	if i.config.Repartition {
		inputs, _ := all.split()
		for _, t := range inputs {
			add(repartition.Name(i.config.Name), t.name, t.Partitions, i.config.Feed != "")
		}
	}
	return stages
}

func onIDs(prefix string) kafka.Permission {
	return kafka.Permission{Operation: kafka.Write, Resource: kafka.TransactionResource, Name: prefix}
}

// checkWithoutPrefix takes what ownIDs returns. It returns a denial
// if the pipeline cannot run.
func (r *Report) checkWithoutPrefix(ctx context.Context, i *Inspector, stages map[string][]ownID, commitsAllowed bool) (err error) {
	// Other checks report a denial or a missing topic, with which no pipeline can be running.
	var commits map[int32]mark.Commit
	if commitsAllowed {
		commits, err = i.client.LastCommits(ctx)
	}
	if err != nil && !kafka.IsDenied(err) && !errors.Is(err, kafka.ErrNoTopic) {
		return err
	}
	for name, ids := range stages {
		if err := i.tryOwnIDs(ctx, name, ids, commits); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(stages)) {
		err := i.client.TryTransactions(ctx, kafka.SharedID(name, unusedID))
		switch denied := kafka.IsDeniedOn(err, kafka.TransactionResource); {
		case denied && !namesSharedProducer(commits):
			if i.config.SharesTransactions() {
				r.add(Warning, "transactions", aclFix(onIDs(kafka.SharedID(name, ""))),
					"the Kafka user may not use a shared producer, so each partition has its own, which is slower")
			}
		case err != nil:
			return err
		}
	}
	return nil
}

// namesSharedProducer reports whether some partition's next owner must fence one.
func namesSharedProducer(commits map[int32]mark.Commit) bool {
	for _, commit := range commits {
		if commit.Shared() != "" {
			return true
		}
	}
	return false
}

// tryOwnIDs leaves out the ids that may be in use, so that it can fence nobody. The
// pipeline's own work shows that those are allowed.
func (i *Inspector) tryOwnIDs(ctx context.Context, name string, ids []ownID, commits map[int32]mark.Commit) error {
	if members, err := i.client.MembersOf(ctx, name); len(members) > 0 || err != nil && !kafka.IsDenied(err) {
		return err
	}
	tries, ctx := errgroup.WithContext(ctx)
	tries.SetLimit(triesAtOnce)
	for _, own := range ids {
		if ctx.Err() != nil {
			break
		}
		// A pinned process is not in the group.
		if m := commits[own.partition].Mark(); m == nil || time.Since(time.UnixMilli(m.CommittedMs)) > liveMarkAge {
			tries.Go(func() error { return i.client.TryTransactions(ctx, own.id) })
		}
	}
	return tries.Wait()
}
