package pipeline

import (
	"log/slog"
	"testing"

	"example.com/kafka-dedup/internal/recovery"
	"example.com/kafka-dedup/internal/stage"
	"example.com/kafka-dedup/internal/task"
	"example.com/kafka-dedup/internal/testkit/expect"
)

func TestAnInputsTasksEndBeforeTheGroupLetsGoOfIt(t *testing.T) {
	g := &Group{}
	f := newFeed(g, &Session{Config: Config{Spec: stage.Spec{Input: "in"}, Log: slog.New(slog.DiscardHandler)}})
	g.add(f)
	var subscribed []string
	m := &member{Task: task.New(&recovery.Partition{Spec: &stage.Spec{}}, task.Options{}), done: make(chan struct{})}
	m.cancel = func(error) {
		subscribed = g.Topics()
		close(m.done)
	}
	f.members[0] = m
	g.remove("in")
	expect.Equal(t, "the topics while the task ends", subscribed, []string{"in"})
	expect.Equal(t, "the number of topics afterwards", len(g.Topics()), 0)
}
