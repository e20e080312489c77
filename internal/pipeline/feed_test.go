package pipeline

import (
	"context"
	"testing"

	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/task"
)

// Under --exit-at-end, a process whose tasks have all finished exits with status 0.
func TestARevokedTaskHasNotFinished(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	options := task.Options{Confirm: func(ctx context.Context, _ bool) error { return ctx.Err() }}
	m := &member{Task: task.New(&recovery.Partition{Spec: &stage.Spec{}}, options)}
	f := &Feed{Session: &Session{}, members: map[int32]*member{0: m}}
	m.revoked.Store(true)
	if statuses, _ := f.Statuses(); len(statuses) != 1 {
		t.Errorf("a task that has yet to end is shown as %+v", statuses)
	}
	if stop := m.Run(ctx); stop != nil {
		t.Fatal(stop)
	}
	if statuses, _ := f.Statuses(); len(statuses) != 0 {
		t.Errorf("a task that was cut short is shown as %+v", statuses)
	}
}
