package task

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/wait"
	"example.com/kafka-dedup/offsets"
)

const (
	// fencedBackOff gives a rival time to claim the partition, and the group
	// time to say that it has moved.
	fencedBackOff = time.Second
	// revokeWait is how long a member that cannot ask its group, and meets a
	// rival's claim, waits to be told that the partition is no longer its own.
	revokeWait = 15 * time.Second
)

// ownership tells this task's commits from a rival's. The last producer to
// initialise wins, so two tasks that never looked would fence each other for ever.
type ownership struct {
	prefix string
	claims int
	// displaced is the owner that the last claim took over from.
	displaced string
}

func newOwnership(process string) ownership {
	return ownership{prefix: process + "/" + strings.ToLower(rand.Text()[:8]) + "/"}
}

// claim returns a token that no other commit has had.
func (o *ownership) claim(committed mark.Commit) string {
	o.claims++
	o.displaced = ownerOf(committed)
	return fmt.Sprint(o.prefix, o.claims)
}

// rival returns the owner that has committed since the last claim, or "".
func (o *ownership) rival(committed mark.Commit) string {
	if owner := ownerOf(committed); owner != o.displaced && !strings.HasPrefix(owner, o.prefix) {
		return owner
	}
	return ""
}

func ownerOf(committed mark.Commit) string {
	if m := committed.Mark(); m != nil {
		return m.Owner
	}
	return ""
}

// confirmMembership asks the group, if there is one. Recovery does so before it
// fences and again before it claims, since the process may have been paused.
func (t *Task) confirmMembership(ctx context.Context) error {
	if t.options.Confirm == nil {
		return nil
	}
	return t.options.Confirm(ctx, t.again)
}

// confirmOwnership returns nil if the task may fence. A group member asks the
// group, because commits can mislead: they do not show a new owner that has fenced but
// not yet committed, and a rival's commit may be the last act of an evicted process.
func (t *Task) confirmOwnership(ctx context.Context) error {
	isMember := t.options.Confirm != nil //rule:member-asks-group
	if isMember || t.owner.claims == 0 {
		return t.confirmMembership(ctx)
	}
	committed, err := t.state.Cluster.Committed(ctx, t.state.Number)
	if errors.Is(err, kafka.ErrUnstable) { //rule:rival-may-hang
		// The transaction may hang, which only a fence can repair.
		var commits map[int32]mark.Commit
		commits, err = t.state.Cluster.LastCommits(ctx)
		committed = commits[t.state.Number]
	}
	if err != nil {
		return err
	}
	rival := t.owner.rival(committed)
	if rival == "" { //rule:look-for-rival
		return nil
	}
	if t.options.Pinned { //rule:pinned-yields
		return &offsets.Stop{
			Cause:  offsets.OtherOwner,
			Detail: fmt.Sprintf("%s has taken the partition over and stands at input offset %d", rival, committed.Offset),
			WayOut: "give each partition to one process only; the other one carries on, and nothing is lost",
		}
	}
	t.state.Log.Warn("another task has claimed the partition; waiting to hear from the group", "owner", rival)
	wait.Sleep(ctx, revokeWait)
	return ctx.Err()
}
