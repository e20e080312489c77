package harness

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/twmb/franz-go/pkg/kerr"

	"example.com/kafka-dedup/internal/mark"
)

// entries returns the group's entries for the input, by partition.
func (p *Pipeline) entries() (entries map[int32]kadm.OffsetResponse) {
	p.t.Helper()
	ctx := Context(p.t)
	Eventually(p.t, func() error {
		fetched, err := p.Broker.Admin.FetchOffsets(ctx, p.Name)
		if entries = fetched[p.Input]; errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		if errors.Is(fetched.Error(), kerr.UnknownTopicID) {
			// The client forgets the names of some topics whenever it looks up others.
			_, err = p.Broker.Admin.ListTopics(ctx)
		}
		return errors.Join(err, fetched.Error())
	})
	return entries
}

// Owners returns the owner that each partition's last commit names, or "". An
// owner identifies one recovery by one process.
func (p *Pipeline) Owners() []string {
	p.t.Helper()
	owners := make([]string, p.Partitions)
	for partition, entry := range p.entries() {
		_, rest, _ := strings.Cut(entry.Metadata, `"owner":"`)
		owners[partition], _, _ = strings.Cut(rest, `"`)
	}
	return owners
}

// WaitShared waits until the processes have claimed all partitions, in equal
// shares, and returns the Owners.
func (p *Pipeline) WaitShared(processes ...*Process) (owners []string) {
	p.t.Helper()
	share := int(p.Partitions) / len(processes)
	Eventually(p.t, func() error {
		owners = p.Owners()
		for _, process := range processes {
			isOthers := func(owner string) bool { return !strings.Contains(owner, fmt.Sprintf(":%d/", process.PID())) }
			if own := slices.DeleteFunc(slices.Clone(owners), isOthers); len(own) != share {
				return fmt.Errorf("process %d has %d partitions, want %d; the owners are %q", process.PID(), len(own), share, owners)
			}
		}
		return nil
	})
	return owners
}

// WaitMarks waits until each partition's last commit has a mark that is as described, and
// returns the marks.
func (p *Pipeline) WaitMarks(described string, is func(*mark.Mark) bool) []*mark.Mark {
	p.t.Helper()
	marks := make([]*mark.Mark, p.Partitions)
	Eventually(p.t, func() error {
		entries := p.entries()
		for partition := range p.Partitions {
			metadata := entries[partition].Metadata
			if marks[partition] = (mark.Commit{Metadata: metadata}).Mark(); marks[partition] == nil || !is(marks[partition]) {
				return fmt.Errorf("the mark of partition %d is not %s: %s", partition, described, metadata)
			}
		}
		return nil
	})
	return marks
}

// WaitWhole waits until the state topic has all ids of each partition, and returns the marks.
func (p *Pipeline) WaitWhole() []*mark.Mark {
	p.t.Helper()
	return p.WaitMarks("that of a whole state topic", func(m *mark.Mark) bool { return m.State.Whole })
}

// Committed returns the group's offset for each input partition, or -1.
func (p *Pipeline) Committed() []int64 {
	p.t.Helper()
	offsets := slices.Repeat([]int64{-1}, int(p.Partitions))
	for partition, entry := range p.entries() {
		offsets[partition] = entry.At
	}
	return offsets
}

// SetOffset moves the group's offset and drops its metadata, as Kafka's own
// tools do. The group must have no members.
func (p *Pipeline) SetOffset(partition int32, offset int64) {
	p.t.Helper()
	ctx := Context(p.t)
	Eventually(p.t, func() error {
		return p.Broker.Admin.CommitAllOffsets(ctx, p.Name, oneOffset(p.Input, partition, offset))
	})
}

// DeleteGroup deletes the group with its offsets, once it has no members.
func (p *Pipeline) DeleteGroup() {
	p.t.Helper()
	ctx := Context(p.t)
	Eventually(p.t, func() error {
		_, err := p.Broker.Admin.DeleteGroup(ctx, p.Name)
		return err
	})
}

// WaitCaughtUp waits until the group's lag is 0 on the given partitions, or on
// all, against the input as it stands now.
func (p *Pipeline) WaitCaughtUp(partitions ...int32) {
	p.t.Helper()
	ends := p.Ends(p.Input)
	Eventually(p.t, func() error {
		committed := p.Committed()
		for partition, offset := range committed {
			if offset < ends[partition] && (len(partitions) == 0 || slices.Contains(partitions, int32(partition))) {
				return fmt.Errorf("the group's offsets are %v and the input ends at %v", committed, ends)
			}
		}
		return nil
	})
}
