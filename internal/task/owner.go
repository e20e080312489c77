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

// ownership tells this worker's commits from a rival's. The last producer to
// initialise wins, so two workers that never looked would fence each other for ever.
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
	if mark, err := mark.Parse(committed.Metadata); err == nil {
		return mark.Owner
	}
	return ""
}

// confirmMembership asks the group, if there is one. Recovery does so before it
// fences and again before it claims, since the process may have been paused.
func (w *Task) confirmMembership(ctx context.Context) error {
	if w.options.Confirm == nil {
		return nil
	}
	return w.options.Confirm(ctx, w.Status().Err != nil)
}

// confirmOwnership returns nil if the worker may fence. The group's word comes
// first: commits show neither a new owner that has fenced but not yet claimed,
// nor that a rival's claim was the last act of an evicted process.
func (w *Task) confirmOwnership(ctx context.Context) error {
	if w.options.Confirm != nil || w.owner.claims == 0 {
		return w.confirmMembership(ctx)
	}
	committed, err := w.state.Cluster.Committed(ctx, w.state.Number)
	if errors.Is(err, kafka.ErrUnstable) {
		// The transaction may hang, which only a fence can mend.
		var commits map[int32]mark.Commit
		commits, err = w.state.Cluster.LastCommits(ctx)
		committed = commits[w.state.Number]
	}
	if err != nil {
		return err
	}
	rival := w.owner.rival(committed)
	switch {
	case rival == "":
		return nil
	case w.options.Pinned:
		return &offsets.Stop{
			Cause:  offsets.OtherOwner,
			Detail: fmt.Sprintf("%s has taken the partition over and stands at input offset %d", rival, committed.Offset),
			WayOut: "give each partition to one process only; the other one carries on, and nothing is lost",
		}
	}
	w.state.Log.Warn("another worker has claimed the partition; waiting to hear from the group", "owner", rival)
	wait.Sleep(ctx, revokeWait)
	return ctx.Err()
}
