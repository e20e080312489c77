package main

import (
	"errors"
	"io"
	"log/slog"
	"strings"

	"github.com/urfave/cli/v2"
)

var logLevels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError,
}

// readLog returns the log that the flags describe.
func readLog(v *values) *slog.Logger {
	level := parsed(v, "log-level", oneOf(logLevels, "debug, info, warn or error"))
	if parsed(v, "log-format", oneOf(map[string]bool{"text": false, "json": true}, "text or json")) {
		return jsonLog(v.App.ErrWriter, level)
	}
	return slog.New(slog.NewTextHandler(v.App.ErrWriter, &slog.HandlerOptions{Level: level, ReplaceAttr: adviseInLog}))
}

// jsonLog writes durations as the text log does, not as bare nanoseconds.
func jsonLog(out io.Writer, level slog.Level) *slog.Logger {
	return slog.New(slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level, ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
		if attr.Value.Kind() == slog.KindDuration {
			return slog.String(attr.Key, attr.Value.String())
		}
		return adviseInLog(groups, attr)
	}}))
}

// loggedError is a failure that has been written to the log already.
type loggedError struct{ error }

func (e loggedError) Unwrap() error { return e.error }

// logFailure keeps a JSON log valid to its last line.
func logFailure(c *cli.Context, err error) error {
	if err == nil || errors.Is(err, c.Err()) || !strings.EqualFold(strings.TrimSpace(c.String("log-format")), "json") {
		return err
	}
	jsonLog(c.App.ErrWriter, slog.LevelError).Error("exiting", "status", exitStatus(err), "error", err)
	return loggedError{err}
}
