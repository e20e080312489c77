package pipeline

import (
	"context"
	"os"
	"time"

	"example.com/kafka-dedup/internal/mark"
)

const (
	// keepRevoked is how long a store is kept in case its partition comes back.
	keepRevoked = time.Hour
	cleanEvery  = time.Minute
	// activeWithin is how recent a commit must be to show a working owner.
	activeWithin = 5 * time.Minute
)

// cleaner deletes the stores of partitions that the consumer group has moved away.
type cleaner struct {
	feed *Feed
	// owned is when each partition last had a task or a standby here.
	owned          map[int32]time.Time
	began, cleaned time.Time
}

func newCleaner(f *Feed) *cleaner {
	return &cleaner{feed: f, owned: map[int32]time.Time{}, began: time.Now(), cleaned: time.Now()}
}

func (c *cleaner) tick(ctx context.Context, now time.Time) {
	f := c.feed
	if f.group.options.Pinned || now.Sub(c.cleaned) < cleanEvery {
		return
	}
	c.cleaned = now
	var unused []int32
	for number := range f.Session.InputPartitions {
		if _, err := os.Stat(string(f.Session.Config.StoreDir(number))); err == nil && c.isOverdue(number, now) {
			unused = append(unused, number)
		}
	}
	if len(unused) == 0 {
		return
	}
	commits, _ := f.Session.Client.LastCommits(ctx) // Without them nothing is deleted.
	c.erase(unused, commits, now)
}

func (c *cleaner) isOverdue(number int32, now time.Time) bool {
	if c.feed.member(number) != nil || c.feed.standby(number) != nil {
		c.owned[number] = now
	}
	return now.Sub(c.began) >= keepRevoked && now.Sub(c.owned[number]) >= keepRevoked
}

// erase keeps the store of a partition that runs nowhere, since recovery may need it.
func (c *cleaner) erase(unused []int32, commits map[int32]mark.Commit, now time.Time) {
	f := c.feed
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, number := range unused {
		m := commits[number].Mark()
		if m == nil || now.Sub(time.UnixMilli(m.CommittedMs)) > activeWithin || f.members[number] != nil || f.standbys[number] != nil {
			continue
		}
		if err := f.Session.Config.StoreDir(number).Erase(); err != nil {
			f.log.Warn("the store of a partition that runs elsewhere cannot be deleted", "partition", number, "error", err)
		} else {
			f.log.Info("deleted the store of a partition that runs elsewhere", "partition", number, "owner", m.Owner)
		}
	}
}
