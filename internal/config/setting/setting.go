// Package setting lets an error say which settings it is about, without saying
// how they are given. The message of a library uses plain words, since a Go
// caller has no flags. The command line adds the flags.
package setting

import (
	"fmt"
	"log/slog"
	"slices"
)

// Name is a setting's key in the configuration file.
type Name string

// The settings that errors refer to.
const (
	BackupEvery         Name = "backup-every"
	BackupKeep          Name = "backup-keep"
	BackupTo            Name = "backup-to"
	Brokers             Name = "brokers"
	Changed             Name = "changed"
	Changelog           Name = "changelog"
	CommitInterval      Name = "commit-interval"
	DeadLetterTopic     Name = "dead-letter-topic"
	ID                  Name = "id"
	IDsFormat           Name = "ids-format"
	Input               Name = "input"
	InputPattern        Name = "input-pattern"
	KeySchemaFile       Name = "key-schema-file"
	Kafka               Name = "X"
	Learn               Name = "learn"
	Listen              Name = "listen"
	Memory              Name = "memory"
	Newer               Name = "newer"
	OnBadRecord         Name = "on-bad-record"
	OnLate              Name = "on-late"
	Output              Name = "output"
	Part                Name = "part"
	Partitions          Name = "partitions"
	Pipeline            Name = "name"
	Preset              Name = "preset"
	Renew               Name = "renew"
	Repartition         Name = "repartition"
	SampleFormat        Name = "sample-format"
	SchemaFile          Name = "schema-file"
	SchemaRegistry      Name = "schema-registry"
	SchemaRegistryAuth  Name = "schema-registry-auth"
	SchemaRegistryToken Name = "schema-registry-token"
	Standby             Name = "standby"
	StandbyDisk         Name = "standby-disk"
	StartFrom           Name = "start-from"
	StateDir            Name = "state-dir"
	StateTopic          Name = "state-topic"
	Time                Name = "time"
	TimeUnit            Name = "time-unit"
	Total               Name = "total"
	UnknownSchemaIsBad  Name = "unknown-schema-is-bad"
	Window              Name = "window"
)

// Error is an error that a change to one of the named settings may end.
type Error struct {
	Err   error
	Names []Name
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf is fmt.Errorf for an error about this setting.
func (n Name) Errorf(format string, args ...any) error { return About(fmt.Errorf(format, args...), n) }

// About marks an error as being about some settings. It returns nil for nil.
func About(err error, names ...Name) error {
	if err == nil {
		return nil
	}
	return &Error{err, names}
}

// Of returns the settings that an error and all that it wraps are about, each once.
func Of(err error) (names []Name) {
	var inner []error
	switch err := err.(type) { //nolint:errorlint // This is the walk through the tree.
	case *Error:
		names, inner = slices.Clone(err.Names), []error{err.Err}
	case interface{ Unwrap() error }:
		inner = []error{err.Unwrap()}
	case interface{ Unwrap() []error }:
		inner = err.Unwrap()
	}
	for _, err := range inner {
		for _, name := range Of(err) {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// Attr says which settings a log line is about. With no names it adds nothing to the line.
func Attr(names ...Name) slog.Attr {
	if len(names) == 0 {
		return slog.Attr{}
	}
	return slog.Any("see", names)
}
