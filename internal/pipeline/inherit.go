package pipeline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// inheritFor is longer than the default session of either group protocol.
const inheritFor = time.Minute

// processName names this process in commits.
func processName() string {
	host, _ := os.Hostname() // Without it the name is only harder to read.
	return fmt.Sprintf("%.64s:%d", host, os.Getpid())
}

// ownerFile names the process that uses the state directory. A clean stop removes it.
func (g *Group) ownerFile() string { return filepath.Join(g.Session.Config.PipelineDir(), "owner") }

// inherit starts the partitions of a killed process that used this state directory,
// unless another member has claimed them. The consumer group would first wait for
// that process's session to end, but holding the lock proves that it is dead.
// This only saves time: safety does not depend on who runs a partition.
func (g *Group) inherit(ctx context.Context) {
	predecessor, _ := os.ReadFile(g.ownerFile())                  // There may be none.
	_ = os.WriteFile(g.ownerFile(), []byte(processName()), 0o600) // A full disk shows elsewhere.
	if len(predecessor) > 0 {
		g.assigning.Lock()
		defer g.assigning.Unlock()
		g.eachFeed(func(f *Feed) { f.inherit(ctx, string(predecessor)) })
	}
}

func (f *Feed) inherit(ctx context.Context, predecessor string) {
	commits, _ := f.Session.Client.LastCommits(ctx) // Without them, the consumer group decides.
	var partitions []int32
	for number, committed := range commits {
		if m := committed.Mark(); m != nil && strings.HasPrefix(m.Owner, predecessor+"/") {
			partitions = append(partitions, number)
		}
	}
	f.mutex.Lock()
	f.inherited = slices.Clone(partitions)
	f.mutex.Unlock()
	f.take(partitions)
	// A member that gets no partitions may never be told so.
	time.AfterFunc(inheritFor, func() { f.disinherit(partitions) })
}

// confirm is a task's Options.Confirm. An inherited partition gets only one attempt,
// since its error may mean that the consumer group has given it to another member.
func (f *Feed) confirm(ctx context.Context, number int32, again bool) error {
	if f.Session.Config.Feed != "" {
		if err := f.Session.topicsExist(ctx); err != nil {
			return err
		}
	}
	if !slices.Contains(f.inheritedNow(), number) {
		return f.Session.Client.ConfirmMembership(ctx)
	}
	if !again {
		return nil
	}
	go f.disinherit([]int32{number}) // It waits for the task that is asking.
	return errors.New("the partition was resumed before the group had answered, and is now left to it")
}

func (f *Feed) inheritedNow() []int32 {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return slices.Clone(f.inherited)
}

// disinherit gives up those of the partitions that have not been assigned meanwhile.
func (f *Feed) disinherit(partitions []int32) {
	f.group.assigning.Lock()
	defer f.group.assigning.Unlock()
	f.revokeInherited(slices.DeleteFunc(f.inheritedNow(), func(number int32) bool { return !slices.Contains(partitions, number) }))
}

func (f *Feed) revokeInherited(partitions []int32) {
	f.revoke(partitions, false)
	f.forgetInherited(partitions)
}

func (f *Feed) forgetInherited(partitions []int32) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.inherited = slices.DeleteFunc(f.inherited, func(number int32) bool { return slices.Contains(partitions, number) })
}

func (g *Group) disown() {
	for _, f := range g.Feeds() {
		f.forgetInherited(f.inheritedNow())
	}
	_ = os.Remove(g.ownerFile()) // If it stays, the next start only reads the commits in vain.
}
