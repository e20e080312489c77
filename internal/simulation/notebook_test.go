package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// notebook counts what histories reach, and may keep a trace.
type notebook struct {
	tracing bool

	mutex  sync.Mutex
	counts map[string]int
	lines  []string
}

func newNotebook(tracing bool) *notebook {
	return &notebook{tracing: tracing, counts: map[string]int{}}
}

func (n *notebook) reach(what string) {
	n.trace("* %s", what)
	n.count(what)
}

func (n *notebook) count(what string) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.counts[what]++
}

// ownerToken is the one thing in a history that the seed does not decide.
var ownerToken = regexp.MustCompile(`(p\d+)/\w{8}/`)

func (n *notebook) trace(format string, arguments ...any) {
	if !n.tracing {
		return
	}
	line := ownerToken.ReplaceAllString(fmt.Sprintf(format, arguments...), "$1/")
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.lines = append(n.lines, time.Now().UTC().Format("15:04:05.000 ")+line)
}

// decided returns the trace in an order that the seed decides. Processes whose timers fire at one instant
// log side by side until their next call, so the log lines are taken out and sorted.
func (n *notebook) decided() []string {
	var calls, logs []string
	for _, line := range n.lines {
		if strings.Contains(line, " logs: ") {
			logs = append(logs, line)
		} else {
			calls = append(calls, line)
		}
	}
	slices.Sort(logs)
	return append(calls, logs...)
}

func (n *notebook) tally() string {
	var text strings.Builder
	for _, what := range slices.Sorted(maps.Keys(n.counts)) {
		fmt.Fprintf(&text, "%8d %s\n", n.counts[what], what)
	}
	return text.String()
}

// logHandler turns a process's log into notes.
type logHandler struct{ *process }

func (h logHandler) Enabled(context.Context, slog.Level) bool { return !h.isDead() }
func (h logHandler) WithAttrs([]slog.Attr) slog.Handler       { return h }
func (h logHandler) WithGroup(string) slog.Handler            { return h }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	what := record.Message
	var attributes []slog.Attr
	for attribute := range record.Attrs {
		if attributes = append(attributes, attribute); attribute.Key == "from" {
			what = "rebuilt from " + attribute.Value.String()
		}
	}
	if h.world.notes.count(what); what == "rebuilt from input" {
		h.world.history.replayed.Store(true)
	}
	h.world.notes.trace("%s logs: %s %v", h.name, record.Message, attributes)
	return nil
}
