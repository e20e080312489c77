package check

import (
	"cmp"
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
		stages := map[string]int32{i.config.Name: all[0].Partitions}
		if i.config.Repartition {
			stages[repartition.Name(i.config.Name)] = all[0].Partitions
			stages[i.config.Name] = cmp.Or(all.first(intermediate).Partitions, all[0].Partitions)
		}
		err = r.checkWithoutPrefix(ctx, i, stages, commitsAllowed)
	}
	if kafka.IsDeniedOn(err, kafka.TransactionResource) {
		err = kafka.Denied{onIDs(prefix)}
	}
	r.tried("transactions", fix, err)
}

func onIDs(prefix string) kafka.Permission {
	return kafka.Permission{Operation: kafka.Write, Resource: kafka.TransactionResource, Name: prefix}
}

// checkWithoutPrefix takes each stage's name and partition count. It returns a denial
// if the pipeline cannot run.
func (r *Report) checkWithoutPrefix(ctx context.Context, i *Inspector, stages map[string]int32, commitsAllowed bool) (err error) {
	// Other checks report a denial or a missing topic, with which no pipeline can be running.
	var commits map[int32]mark.Commit
	if commitsAllowed {
		commits, err = i.client.LastCommits(ctx)
	}
	if err != nil && !kafka.IsDenied(err) && !errors.Is(err, kafka.ErrNoTopic) {
		return err
	}
	for name, partitions := range stages {
		if err := i.tryOwnIDs(ctx, name, partitions, commits); err != nil {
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
func (i *Inspector) tryOwnIDs(ctx context.Context, name string, partitions int32, commits map[int32]mark.Commit) error {
	if members, err := i.client.MembersOf(ctx, name); len(members) > 0 || err != nil && !kafka.IsDenied(err) {
		return err
	}
	tries, ctx := errgroup.WithContext(ctx)
	tries.SetLimit(triesAtOnce)
	for partition := int32(0); partition < partitions && ctx.Err() == nil; partition++ {
		// A pinned process is not in the group.
		if m := commits[partition].Mark(); m == nil || time.Since(time.UnixMilli(m.CommittedMs)) > liveMarkAge {
			id := kafka.OwnID(name, kafka.Address{Topic: i.config.Input, Partition: partition}, i.config.Feed != "")
			tries.Go(func() error { return i.client.TryTransactions(ctx, id) })
		}
	}
	return tries.Wait()
}
