package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/kafka/memlog"
	"example.com/kafka-dedup/internal/kafka/shared"
	"example.com/kafka-dedup/internal/mark"
)

var sharingReaches = []string{
	"error before shared Commit", "error after shared Commit", "crash before shared Commit", "error after FenceShared",
	"fenced shared commit", "late EndTxn of a shared producer", "marker of a shared producer skipped",
	"shared transaction aborted by hand", "shared producer fenced", "shared producer fenced by a member that does not share",
	"handed over", "group emptied", "orphan has sent", "shared producer was refused",
	"the partition uses a producer of its own for a while, since a record is very large or may be refused",
	"the partition was not handed over cleanly, so its next owner will fence the shared producer",
}

func (p *process) newPool(cluster kafka.Cluster, commitInterval time.Duration) *shared.Pool {
	w := p.world
	return shared.NewPool(shared.Options{
		Cluster: cluster, Group: membership{p, w.oneIn(2)}, Input: inputTopic, Output: outputTopic, CommitInterval: commitInterval,
		Producers: 1, QueueBytes: pick[int64](w, 1000, 1<<20), AfterWait: p.afterWait,
		NewName: func() string {
			p.names++
			return fmt.Sprint(p.name, "-", p.names)
		},
	})
}

// membership is a member's shared.Group.
type membership struct {
	*process
	// classic says that it knows its id before any assignment.
	classic bool
}

func (m membership) MemberID(context.Context) (string, error) {
	if m.isDead() || m.member.inherited && !m.classic {
		return "", kafka.ErrNoMember
	}
	return m.member.id, nil
}

func (m membership) ConfirmMember(ctx context.Context, id string) error {
	if !m.isDead() && time.Since(m.member.listed) < trust {
		return nil
	}
	return m.do(ctx, "ConfirmMember", func() error {
		if m.member.evicted || m.member.id != id {
			m.world.notes.reach("shared producer was refused")
			return errors.New("the group has evicted this process")
		}
		m.member.listed = time.Now()
		return nil
	})
}

// sharedProducer is what the world knows of a shared transactional id.
type sharedProducer struct {
	world *world
	id    string
	// fenced says that the id has been initialised again.
	fenced bool
	// orphan says that the group's offsets were lost in its time, so that no mark may
	// name it. woke says that it has sent something since.
	orphan, woke bool
}

func (w *world) producerOf(id string) *sharedProducer {
	if i := slices.IndexFunc(w.producers, func(s *sharedProducer) bool { return s.id == id }); i >= 0 {
		return w.producers[i]
	}
	return nil
}

func (n network) FenceShared(ctx context.Context, name string) (kafka.SharedProducer, error) {
	return ask(ctx, n.process, "FenceShared", func() (kafka.SharedProducer, error) {
		w, id := n.world, kafka.SharedID(pipelineName, name)
		s := w.producerOf(id)
		if s == nil {
			s = &sharedProducer{world: w, id: id}
			w.producers = append(w.producers, s)
		} else if !s.fenced {
			s.fenced = true
			n.checkMayTake("FenceShared", "fenced the shared producer of")
			if w.notes.reach("shared producer fenced"); n.member == nil || !n.member.shares {
				w.notes.reach("shared producer fenced by a member that does not share")
			}
		}
		inner, err := n.client.FenceShared(ctx, name)
		return producer{process: n.process, inner: inner.(*memlog.Producer), shared: s}, err
	})
}

func (p producer) SendOffsets(ctx context.Context, offsets map[kafka.Address]mark.Commit) error {
	return p.do(ctx, "SendOffsets", func() error {
		if commit := offsets[kafka.Address{Topic: inputTopic}]; commit.Metadata != "" && commit.Shared() == "" {
			p.world.notes.reach("handed over")
		}
		p.shared.noteSend()
		p.world.history.committing = p.process
		return p.inner.SendOffsets(ctx, offsets)
	})
}

// noteSend does nothing for nil.
func (s *sharedProducer) noteSend() {
	if s != nil && s.orphan && !s.fenced {
		s.woke = true
		s.world.notes.reach("orphan has sent")
	}
}

// breaksGuarantee reports whether the request would make the history that the guarantee
// excludes: the offsets are lost while an instance is paused, and a delayed request of
// that instance commits what it sends on waking.
func (e heldEnd) breaksGuarantee() bool { return e.commits && e.shared != nil && e.shared.woke }

// mayShare reports whether a shared producer may have the partition.
func (w *world) mayShare() bool {
	return w.log.Offset(pipelineName, inputTopic, 0).Shared() != "" ||
		slices.ContainsFunc(w.processes, func(p *process) bool { return p.member != nil && p.member.shares })
}

func (w *world) orphanProducers() {
	for _, s := range w.producers {
		s.orphan = true
	}
}

// abortOrphans is the operator, who alone can end what hangs under an id that no mark names.
func (w *world) abortOrphans() {
	for _, s := range w.producers {
		if !s.orphan {
			continue
		}
		for _, topic := range []string{outputTopic, stateTopicName, otherStateTopic, memlog.OffsetsTopic} {
			if w.log.AbortHanging(s.id, topic) {
				w.notes.reach("orphan aborted by hand")
			}
		}
	}
}
