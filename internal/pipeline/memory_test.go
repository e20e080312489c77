package pipeline

import (
	"log/slog"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/stage"
)

func TestMemoryThatCannotBeKeptIsWarnedOf(t *testing.T) {
	for _, c := range []struct {
		partitions int
		holdMs     int64
		own        bool
		want       string
	}{{48, 0, true, ""}, {100, 0, true, `short_by="147 MiB"`}, {90, 0, false, ""}, {4, 1, true, ""}, {48, 1, true, `short_by="284 MiB"`}} {
		var log strings.Builder
		s := &Session{Config: Config{MemoryBytes: 256 << 20, Log: slog.New(slog.NewTextHandler(&log, nil))}}
		s.warnOfShortMemory(newBudget(s.Config.MemoryBytes, c.partitions, &stage.Definition{HoldMs: c.holdMs}, c.own))
		if got := log.String(); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%+v: logged %q", c, got)
		}
	}
}
