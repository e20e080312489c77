package worker

import (
	"context"
	"errors"
	"log/slog"

	"example.com/kafka-dedup/internal/admin"
	"example.com/kafka-dedup/internal/config/setting"
	"example.com/kafka-dedup/internal/pipeline"
	"example.com/kafka-dedup/internal/pipeline/control"
)

// answerCommands serves `dedup backup`, `dedup lookup` and `dedup rebuild`.
func answerCommands(g *pipeline.Group) (stop func()) {
	var server control.Server
	backUp := byFeed(g, func(ctx context.Context, f *pipeline.Feed, request pipeline.BackupRequest) ([]pipeline.BackupReply, error) {
		return f.BackUpNow(ctx, request)
	})
	pipeline.BackupRoute.Handle(&server, func(ctx context.Context, feed string, request pipeline.BackupRequest) ([]pipeline.BackupReply, error) {
		replies, err := backUp(ctx, feed, request)
		if errors.Is(err, errNotRunning) {
			return nil, nil // The store of a deleted input is kept, and must not fail every backup.
		}
		return replies, err
	})
	admin.LookupRoute.Handle(&server, byFeed(g, func(ctx context.Context, f *pipeline.Feed, request admin.LookupRequest) (admin.LookupResult, error) {
		return request.Search(ctx, f), nil
	}))
	pipeline.TasksRoute.Handle(&server, byFeed(g, func(_ context.Context, f *pipeline.Feed, _ struct{}) (map[int32]pipeline.TaskState, error) {
		statuses, _ := f.Statuses()
		states := map[int32]pipeline.TaskState{}
		for _, status := range statuses {
			states[status.Partition] = pipeline.TaskState{Position: status.Position, Stop: status.Stop}
		}
		return states, nil
	}))
	return listen(&server, g.Session.Config.ControlDir(), g.Session.Config.Log, "dedup backup and dedup lookup")
}

var errNotRunning = errors.New("it has not taken that input up; `dedup status` says why")

// byFeed passes a request to the feed that it is about.
func byFeed[Request, Reply any](g *pipeline.Group, answer func(context.Context, *pipeline.Feed, Request) (Reply, error),
) func(context.Context, string, Request) (Reply, error) {
	return func(ctx context.Context, feed string, request Request) (none Reply, _ error) {
		for _, f := range g.Feeds() {
			if f.Session.Config.Feed == feed {
				return answer(ctx, f, request)
			}
		}
		if c := &g.Session.Config; feed != "" && c.HasManyInputs() && c.MayRead(feed) {
			return none, errNotRunning
		}
		return none, setting.Input.Errorf("it does not read that input, or names its output in another way; give this command the settings of pipeline %s", g.Session.Config.Name)
	}
}

// listen only warns if it fails, since the pipeline can run without the commands.
func listen(server *control.Server, dir string, log *slog.Logger, commands string) (stop func()) {
	stop, err := server.Listen(dir)
	if err != nil {
		log.Warn(commands+" cannot reach this process", "error", err)
		return func() {}
	}
	return stop
}
