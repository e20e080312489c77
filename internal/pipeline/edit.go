package pipeline

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/semaphore"

	"example.com/kafka-dedup/internal/kafka"
	"example.com/kafka-dedup/internal/stage/repartition"
	"example.com/kafka-dedup/internal/task"
)

// Edit changes the ids of a draft's partition, as task.Task.Edit does. It catches the draft
// up first, so that the owner is kept waiting only briefly.
func (d *Draft) Edit(ctx context.Context, edit task.Edit) (changed int64, _ error) {
	d.Partition.Editing = true
	if err := d.CatchUp(ctx, d.HasStarted); err != nil {
		return 0, err
	}
	return task.New(d.Partition, task.Options{Owner: processName(), Until: task.NoEnd, Rebuilds: semaphore.NewWeighted(1)}).Edit(ctx, edit)
}

// copying keeps a process's drafts from taking each other for a worker.
var copying sync.Mutex

// CopyIfFree fills an empty draft from the local store, if there is one and no process is
// using the state directory. It holds that directory's lock only meanwhile.
func (d *Draft) CopyIfFree() error {
	if !d.Original.Exists() {
		return nil
	}
	copying.Lock()
	defer copying.Unlock()
	unlock, err := d.session.Config.Lock()
	if err == nil { // Otherwise the other sources serve.
		defer unlock()
		return d.Original.CloneTo(d.dir)
	}
	return nil
}

// ConnectIfCreated is Connect for a pipeline that may never have run. If it has no
// intermediate topic yet, the session is that of the router which would create it.
func ConnectIfCreated(ctx context.Context, config Config) (s *Session, created bool, err error) {
	if config.Repartition {
		routers, err := connectRouters(ctx, config)
		if err != nil {
			return nil, false, err
		}
		s = routers.Widest()
		if _, err = s.Client.Topic(ctx, repartition.Topic(&config.Spec)); errors.Is(err, kafka.ErrNoTopic) {
			return s, false, nil
		}
		s.Close()
	}
	if s, err = Connect(ctx, config); err != nil {
		return nil, false, err
	}
	if _, err = s.Client.Topic(ctx, config.Output); err != nil && !errors.Is(err, kafka.ErrNoTopic) {
		s.Close()
		return nil, false, err
	}
	return s, err == nil, nil
}

// CreateTopics creates those of a pipeline that are missing, as a start would.
func CreateTopics(ctx context.Context, config Config) error {
	if config.Repartition {
		routers, err := connectRouters(ctx, config)
		if err != nil {
			return err
		}
		err = prepareTopics(ctx, routers.Widest())
		if routers[0].Close(); err != nil {
			return err
		}
	}
	s, err := connect(ctx, config.SecondStage(), false)
	if err != nil {
		return err
	}
	defer s.Close()
	return prepareTopics(ctx, s)
}

// CreateStateTopic creates a state topic, unless it exists.
func (s *Session) CreateStateTopic(ctx context.Context, topic string) error {
	return s.stateTopics.Ensure(ctx, topic)
}
