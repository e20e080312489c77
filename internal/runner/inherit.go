package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/kafka-dedup/internal/mark"
)

// processName names this process in commits.
func processName() string {
	host, _ := os.Hostname() // Without it the name is only harder to read.
	return fmt.Sprintf("%.64s:%d", host, os.Getpid())
}

// ownerFile names the group member that uses the state directory. A clean stop
// removes it.
func (p *Process) ownerFile() string { return filepath.Join(p.PipelineDir(), "owner") }

// inherit starts the partitions of a predecessor that was killed, unless
// another member has claimed them. The lock on the state directory proves it
// dead, while the group would first wait for its session to end. This is only
// ever a head start: safety does not depend on who runs a partition.
func (p *Process) inherit(ctx context.Context) {
	predecessor, _ := os.ReadFile(p.ownerFile())                  // There may be none.
	_ = os.WriteFile(p.ownerFile(), []byte(processName()), 0o600) // A full disk shows elsewhere.
	if len(predecessor) == 0 {
		return
	}
	commits, _ := p.Client.LastCommits(ctx) // Without them, the group decides.
	var partitions []int32
	for number, committed := range commits {
		if mark, err := mark.Parse(committed.Metadata); err == nil && strings.HasPrefix(mark.Owner, string(predecessor)+"/") {
			partitions = append(partitions, number)
		}
	}
	p.fleet.mutex.Lock()
	p.fleet.inherited = slices.Clone(partitions)
	p.fleet.mutex.Unlock()
	p.fleet.take(partitions)
	// The group tells a member nothing when it gives it nothing.
	time.AfterFunc(inheritFor, func() { p.fleet.disinherit(partitions) })
}

// inheritFor is longer than either group protocol's default session.
const inheritFor = time.Minute

// confirm is a worker's partition.Options.Confirm. An inherited partition gets
// one attempt, since its error may be the doing of the group's own choice.
func (f *fleet) confirm(ctx context.Context, number int32, again bool) error {
	if !slices.Contains(f.inheritance(), number) {
		return f.session.Client.ConfirmMembership(ctx)
	}
	if !again {
		return nil
	}
	go f.disinherit([]int32{number}) // It waits for the worker that is asking.
	return errors.New("the partition was resumed before the group had answered, and is now left to it")
}

func (f *fleet) inheritance() []int32 {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return slices.Clone(f.inherited)
}

// disinherit ends those of the partitions that the group has not assigned since.
func (f *fleet) disinherit(partitions []int32) {
	f.handover.Lock()
	defer f.handover.Unlock()
	f.endInherited(slices.DeleteFunc(f.inheritance(), func(number int32) bool { return !slices.Contains(partitions, number) }))
}

func (f *fleet) endInherited(partitions []int32) {
	f.Revoke(partitions, false)
	f.dropInherited(partitions)
}

func (f *fleet) dropInherited(partitions []int32) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.inherited = slices.DeleteFunc(f.inherited, func(number int32) bool { return slices.Contains(partitions, number) })
}

func (p *Process) disown() {
	p.fleet.mutex.Lock()
	defer p.fleet.mutex.Unlock()
	p.fleet.inherited = nil
	_ = os.Remove(p.ownerFile()) // If it stays, the next start only looks at the commits in vain.
}
