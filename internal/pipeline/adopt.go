package pipeline

import (
	"context"

	"example.com/kafka-dedup/internal/mark"
	"example.com/kafka-dedup/internal/store"
	"example.com/kafka-dedup/internal/store/rocks"
)

// adoptStores moves an input's stores to where they belong, after its pipeline has gone from
// one input to many or back. It only saves a rebuild: recovery checks whose each store is.
func adoptStores(ctx context.Context, s *Session) error {
	c, former := &s.Config, s.Config
	if former.Feed = ""; c.Feed == "" {
		former.Feed = c.Input
	}
	numbers := former.LocalStores()
	if len(numbers) == 0 {
		return nil
	}
	input, err := s.Client.Topic(ctx, c.Input)
	if err != nil {
		return err
	}
	commits, err := s.Client.LastCommits(ctx)
	for _, number := range numbers {
		// Without topic ids, only a commit shows which input the pipeline had.
		isOwn := !mark.NoTopicID(input.ID) || commits[number].OtherID
		if err != nil || c.StoreDir(number).Exists() || !isOwn || s.inputIDOf(former.StoreDir(number)) != input.ID {
			continue
		}
		if failure := c.StoreDir(number).ReplaceWith(former.StoreDir(number)); failure != nil {
			c.Log.Warn("a store cannot be moved to its input's directory, and is rebuilt instead", "partition", number, "error", failure)
		}
	}
	return err
}

// inputIDOf returns "" for a store that cannot be read.
func (s *Session) inputIDOf(dir rocks.Dir) (id string) {
	share := s.memory.Share()
	defer share.Release()
	_ = WithStore(&rocks.ReadOnly{Dir: dir}, share, func(ids *store.Store) error {
		if m := ids.Mark(); m != nil {
			id = m.InputID
		}
		return nil
	})
	return id
}
