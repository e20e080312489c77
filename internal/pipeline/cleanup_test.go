package pipeline

import (
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/mark"
)

func TestOnlyAStoreWhosePartitionWorksElsewhereIsDeleted(t *testing.T) {
	const owned, moved, stalled, unknown = 0, 1, 2, 3
	session := &Session{Config: Config{PerPartition: true, StateDir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}}
	f := newFeed(newGroup(t.Context(), session), session)
	f.members[owned] = &member{}
	s, all := newCleaner(f), []int32{owned, moved, stalled, unknown}
	for _, number := range all {
		if err := os.MkdirAll(string(session.Config.StoreDir(number)), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	now := s.began.Add(keepRevoked)
	if s.isOverdue(moved, now.Add(-time.Second)) || !s.isOverdue(moved, now) {
		t.Errorf("a store should be kept for exactly %v", keepRevoked)
	}
	commitAt := func(at time.Time) mark.Commit {
		m := mark.Mark{Time: mark.Time{Windows: []mark.Window{{}}}, CommittedMs: at.UnixMilli()}
		return mark.Commit{Metadata: m.String()}
	}
	s.erase(all, map[int32]mark.Commit{owned: commitAt(now), moved: commitAt(now), stalled: commitAt(s.began)}, now)
	left := slices.DeleteFunc(all, func(number int32) bool {
		_, err := os.Stat(string(session.Config.StoreDir(number)))
		return err != nil
	})
	if !slices.Equal(left, []int32{owned, stalled, unknown}) {
		t.Errorf("the stores of partitions %v are left", left)
	}
}
