package runner

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"example.com/kafka-dedup/internal/lookup"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/pipeline/control"
	"example.com/kafka-dedup/internal/store"
)

// partingPatience bounds the wait for a backup that was told to stop.
const partingPatience = 5 * time.Second

// attend answers commands, takes backups and keeps the sentry at work. Call stop once the workers have ended.
func (p *Process) attend(ctx context.Context) (stop func()) {
	p.lookout.started.Store(true)
	p.ClearScratch()
	var server control.Server
	pipeline.BackupRoute.Handle(&server, p.answerBackup)
	lookup.Route.Handle(&server, p.answerLookup)
	pipeline.WorkersRoute.Handle(&server, p.answerWorkers)
	stopListening, err := server.Listen(p.ControlDir())
	if err != nil {
		p.Log.Warn("dedup backup and dedup lookup cannot reach this process", "error", err)
		stopListening = func() {}
	}
	periodic, stopPeriodic := context.WithCancel(ctx)
	if p.Backup.Target != nil {
		go p.backUpPeriodically(periodic)
	}
	var looking sync.WaitGroup
	looking.Go(func() { newSentry(p).run(periodic) })
	return func() {
		stopListening()
		stopPeriodic()
		looking.Wait()
		p.awaitBackup()
	}
}

// awaitBackup reports whether a backup that was told to stop has done so.
func (p *Process) awaitBackup() bool {
	idle := make(chan struct{})
	go func() {
		p.backups.turn.Lock()
		defer p.backups.turn.Unlock()
		close(idle)
	}()
	select {
	case <-idle:
		return true
	case <-time.After(partingPatience):
		return false
	}
}

// owned returns the partitions that the process has workers for, in order.
func (p *Process) owned() (numbers []int32) {
	statuses, _ := p.fleet.statuses()
	for _, status := range statuses {
		numbers = append(numbers, status.Partition)
	}
	return numbers
}

var errNotOwned = errors.New("the running worker does not own this partition")

func (p *Process) visitRunning(number int32) pipeline.Visitor {
	if worker := p.fleet.worker(number); worker != nil {
		return worker.WithStore
	}
	return func(context.Context, func(*store.Store) error) error { return errNotOwned }
}

func (p *Process) answerBackup(ctx context.Context, request pipeline.BackupRequest) (results []pipeline.BackupReply, err error) {
	to := pipeline.BackupConfig{URL: request.URL, Keep: cmp.Or(request.Keep, p.Backup.Keep)}
	if err := to.Complete(); err != nil {
		return nil, err
	}
	if own := p.Backup.Target; to.Target == nil || own != nil && own.String() == to.Target.String() {
		to.Target = own
	}
	if to.Target == nil {
		return nil, pipeline.ErrNoTarget
	}
	for _, number := range pipeline.ChosenOr(request.Partitions, p.owned()) {
		receipt, err := p.backUpInTurn(ctx, number, p.visitRunning(number), to)
		results = append(results, pipeline.NewBackupReply(number, receipt, err))
	}
	return results, nil
}

func (p *Process) answerLookup(ctx context.Context, request lookup.Request) (lookup.Result, error) {
	return request.Search(ctx, pipeline.ChosenOr(request.Partitions, p.All()), p.visitRunning), nil
}

func (p *Process) answerWorkers(context.Context, struct{}) (map[int32]pipeline.WorkerState, error) {
	statuses, _ := p.fleet.statuses()
	workers := map[int32]pipeline.WorkerState{}
	for _, status := range statuses {
		workers[status.Partition] = pipeline.WorkerState{Position: status.Position, Stop: status.Stop}
	}
	return workers, nil
}
