package worker

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/stage"
)

func TestTheWarningFollowsTheRecentShare(t *testing.T) {
	type step struct {
		after   time.Duration
		in, bad int64
		want    string
	}
	const none, most, some = "NO RECORD SO FAR", "MOST RECENT", "some records"
	for name, steps := range map[string][]step{
		"one good record": {{0, 100, 100, none}, {time.Second, 1, 0, ""}, {time.Second, 100, 100, ""}, {time.Minute, 5, 5, most}},
		"a good past":     {{0, 1e9, 0, ""}, {time.Second, 30, 29, most}},
		"a bad past":      {{0, 1e9, 1e9, none}, {time.Hour, 100, 1, some}, {time.Hour, 100, 0, ""}},
		"a quiet topic":   {{0, 100, 0, ""}, {time.Hour, 1, 1, some}, {time.Hour, 0, 0, ""}, {time.Hour, 1, 1, some}, {time.Second, 12, 12, most}},
		"once a minute":   {{0, 100, 1, some}, {time.Second, 100, 1, ""}, {time.Minute, 0, 0, some}, {time.Minute, 0, 0, ""}},
	} {
		var share badRecords
		var total stage.Counts
		now := time.Unix(1e9, 0)
		for i, step := range steps {
			var logged strings.Builder
			now, total.In, total.Bad = now.Add(step.after), total.In+step.in, total.Bad+step.bad
			share.tick(slog.New(slog.NewTextHandler(&logged, nil)), &stage.Spec{}, total, now)
			if got := logged.String(); !strings.Contains(got, step.want) || step.want == "" && got != "" {
				t.Errorf("%s, step %d: got %q, want %q", name, i, got, step.want)
			}
		}
	}
}
