package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/config/units"
	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
)

// This file says which partitions have a standby in this process, and when each catches up.

const (
	// passesAtOnce bounds what standbys take from the partitions that the process owns.
	passesAtOnce = 2
	// calmPassEvery spaces the passes of stores that lack little. Each pass opens connections and saves.
	calmPassEvery = 250 * time.Millisecond
)

// standbyKeeper is used by one goroutine.
type standbyKeeper struct {
	group  *Group
	passes *semaphore.Weighted
	// passEnded has a value after a pass has ended.
	passEnded chan struct{}
	// calmPass is when a store that lacked little last began one.
	calmPass time.Time

	// seed ranks the partitions, differently in each process. Under a limit on the disk,
	// the processes of a fleet so keep different ones.
	seed maphash.Seed
	// bytes is each store's size when it was last measured, also after it has been given up.
	bytes map[kafka.Address]int64
}

// candidate is a partition that has run, and has no task here.
type candidate struct {
	kafka.Address
	feed   *Feed
	commit mark.Commit
}

// keepStandbys runs until ctx ends, and then closes their stores.
func (g *Group) keepStandbys(ctx context.Context) {
	k := &standbyKeeper{
		group: g, passes: semaphore.NewWeighted(passesAtOnce), passEnded: make(chan struct{}, 1), seed: maphash.MakeSeed(), bytes: map[kafka.Address]int64{},
	}
	for looks, ticks := time.Tick(ObserveEvery()/2), time.Tick(calmPassEvery); ctx.Err() == nil; k.beginPasses(ctx) {
		select {
		case <-looks:
			k.look(ctx)
		case <-ticks:
		case <-k.passEnded:
		case <-ctx.Done():
		}
	}
	g.assigning.Lock()
	defer g.assigning.Unlock()
	g.eachFeed(func(f *Feed) { f.closeStandbys() })
}

// look reads the owners' commits, and chooses the standbys.
func (k *standbyKeeper) look(ctx context.Context) {
	g, asked := k.group, time.Now()
	var addresses []kafka.Address
	for _, f := range g.Feeds() {
		others := slices.DeleteFunc(f.Session.All(), func(number int32) bool { return f.member(number) != nil })
		addresses = append(addresses, kafka.Addresses(f.Session.Config.Input, others)...)
	}
	commits, err := g.Session.Client.LastCommitsAt(ctx, addresses)
	g.assigning.Lock()
	defer g.assigning.Unlock()
	var candidates []candidate
	for _, at := range addresses {
		f, m := g.feed(at.Topic), commits[at].Mark()
		if f == nil || f.member(at.Partition) != nil {
			continue
		}
		if m != nil && m.Reset {
			m = nil
		}
		if s := f.standby(at.Partition); s != nil {
			s.noteCommit(m, asked)
		} else if m == nil {
			continue
		}
		candidates = append(candidates, candidate{at, f, commits[at]})
	}
	// Before its first assignment, the process may be about to own them all.
	if err == nil && (g.options.Pinned || g.spare.assignedMs.Load() != 0) {
		k.choose(candidates, asked)
	}
}

// choose gives standbys to as many as the disk allows, and deletes the stores of those that no longer fit.
func (k *standbyKeeper) choose(candidates []candidate, asked time.Time) {
	limit := k.group.Session.Config.StandbyDiskBytes
	if limit > 0 {
		k.measure(candidates)
	}
	var total int64
	unmeasured := 0
	for _, c := range candidates {
		s, size := c.feed.standby(c.Partition), k.bytes[c.Address]
		if limit > 0 && total+size > limit {
			if s != nil {
				k.giveUp(c, size)
			}
			continue
		}
		// A store's size shows only as it is built, so under a limit few are built at a time.
		if size == 0 {
			unmeasured++
		}
		if total += size; s != nil || limit > 0 && size == 0 && unmeasured > maxUnmeasured {
			continue
		}
		s = c.feed.newStandby(c.Partition)
		s.noteCommit(c.commit.Mark(), asked)
		c.feed.mutex.Lock()
		c.feed.standbys[c.Partition] = s
		c.feed.mutex.Unlock()
	}
}

// maxUnmeasured is about as many small stores as are built between two looks.
const maxUnmeasured = 16

// measure also sorts the candidates: first those that have standbys, and then by rank.
func (k *standbyKeeper) measure(candidates []candidate) {
	newcomer := map[kafka.Address]int{}
	for _, c := range candidates {
		size := store.DirBytes(string(c.feed.Session.Config.StoreDir(c.Partition)))
		if s := c.feed.standby(c.Partition); s == nil || s.status().CaughtUp.IsZero() {
			newcomer[c.Address], size = 1, max(size, k.bytes[c.Address])
		}
		k.bytes[c.Address] = size
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(newcomer[a.Address]-newcomer[b.Address], cmp.Compare(maphash.Comparable(k.seed, a.Address), maphash.Comparable(k.seed, b.Address)))
	})
}

func (k *standbyKeeper) giveUp(c candidate, size int64) {
	c.feed.closeStandbys(c.Partition)
	c.feed.log.Info(fmt.Sprintf("the partition has no standby here, since its store of %s or more does not fit", units.FormatSize(size)),
		"partition", c.Partition, setting.Attr(setting.StandbyDisk))
	c.feed.cleaner.erase([]int32{c.Partition}, map[int32]mark.Commit{c.Partition: c.commit}, time.Now())
}

// beginPasses begins those that are due, as far as there is room: first those of the stores that
// are far behind, and then those that have waited longest.
func (k *standbyKeeper) beginPasses(ctx context.Context) {
	g := k.group
	g.assigning.Lock()
	defer g.assigning.Unlock()
	for ctx.Err() == nil && k.passes.TryAcquire(1) {
		next, urgent := k.next()
		if next == nil || !urgent && time.Since(k.calmPass) < calmPassEvery {
			k.passes.Release(1)
			return
		}
		if !urgent {
			k.calmPass = time.Now()
		}
		next.beginPass(ctx, func() {
			k.passes.Release(1)
			select {
			case k.passEnded <- struct{}{}:
			default:
			}
		})
	}
}

func (k *standbyKeeper) next() (next *standby, nextUrgent bool) {
	var nextTried time.Time
	for _, f := range k.group.Feeds() {
		for _, s := range f.standbysNow() {
			due, urgent, tried := s.need()
			// One that has waited for long is not passed over for ever.
			urgent = urgent || time.Since(tried) >= 24*ObserveEvery()
			if due && (next == nil || urgent && !nextUrgent || urgent == nextUrgent && tried.Before(nextTried)) {
				next, nextUrgent, nextTried = s, urgent, tried
			}
		}
	}
	return next, nextUrgent
}
