package runner

import (
	"context"
	"os"
	"time"

	"example.com/kafka-dedup/internal/mark"
)

const (
	// keepRevoked is how long a store waits for its partition to come back.
	keepRevoked = time.Hour
	sweepEvery  = time.Minute
	// activeWithin is how recent a commit must be to show a working owner.
	activeWithin = 5 * time.Minute
)

// sweeper deletes the stores of partitions that the group has moved away.
type sweeper struct {
	process *Process
	// owned is when each partition was last seen here, or else began.
	owned        map[int32]time.Time
	began, swept time.Time
}

func newSweeper(process *Process) *sweeper {
	return &sweeper{process: process, owned: map[int32]time.Time{}, began: time.Now(), swept: time.Now()}
}

func (s *sweeper) tick(ctx context.Context, now time.Time) {
	p := s.process
	if p.fleet.options.Pinned || now.Sub(s.swept) < sweepEvery {
		return
	}
	s.swept = now
	var unused []int32
	for number := range p.InputPartitions {
		if _, err := os.Stat(string(p.StoreDir(number))); err == nil && s.isOverdue(number, now) {
			unused = append(unused, number)
		}
	}
	if len(unused) == 0 {
		return
	}
	commits, _ := p.Client.LastCommits(ctx) // Without them nothing is deleted.
	s.erase(unused, commits, now)
}

func (s *sweeper) isOverdue(number int32, now time.Time) bool {
	if s.process.fleet.worker(number) != nil {
		s.owned[number] = now
	}
	return now.Sub(s.began) >= keepRevoked && now.Sub(s.owned[number]) >= keepRevoked
}

// erase spares a store whose partition runs nowhere: it may be the only way on.
func (s *sweeper) erase(unused []int32, commits map[int32]mark.Commit, now time.Time) {
	p := s.process
	p.fleet.mutex.Lock()
	defer p.fleet.mutex.Unlock()
	for _, number := range unused {
		mark, err := mark.Parse(commits[number].Metadata)
		if err != nil || now.Sub(time.UnixMilli(mark.CommittedMs)) > activeWithin || p.fleet.members[number] != nil {
			continue
		}
		if err := p.StoreDir(number).Erase(); err != nil {
			p.Log.Warn("the store of a partition that has moved cannot be deleted", "partition", number, "error", err)
		} else {
			p.Log.Info("deleted the store of a partition that has moved", "partition", number, "owner", mark.Owner)
		}
	}
}
