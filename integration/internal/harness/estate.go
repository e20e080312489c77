package harness

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Estate is a pipeline that reads every topic which begins with its name, each into an output
// of its own. Its pattern matches those outputs too. A test may change its fields between commands.
type Estate struct {
	Broker *Broker
	// Brokers, Name and StateDir are passed as those flags.
	Brokers, Name, StateDir string
	// Inputs are the flags that choose the inputs and name the output.
	Inputs []string
	// Flags are passed to every command too. They start as "--id key".
	Flags []string
	// Env is added to the environment of every command.
	Env []string
	// Topics has one Pipeline for each input, to send to it and to check its output. Its own
	// commands are those of a pipeline that has the same name and that input alone.
	Topics []*Pipeline

	t testing.TB
}

// NewEstate creates an input on the shared broker for each partition count.
func NewEstate(t testing.TB, partitions ...int32) *Estate {
	t.Helper()
	return shared.NewEstate(t, partitions...)
}

// NewEstate is like the function NewEstate, on this broker.
func (b *Broker) NewEstate(t testing.TB, partitions ...int32) *Estate {
	t.Helper()
	name := newName(t)
	e := &Estate{
		Broker: b, Brokers: b.Brokers(), Name: name, StateDir: filepath.Join(t.TempDir(), "state"), Flags: []string{"--id", "key"},
		Inputs: []string{"--input-pattern", name + `\..*`, "--output", "{topic}.unique"}, t: t,
	}
	for _, count := range partitions {
		e.Add(count)
	}
	return e
}

// Add creates one more input, with topic settings such as "cleanup.policy=compact".
func (e *Estate) Add(partitions int32, settings ...string) *Pipeline {
	e.t.Helper()
	p := e.Broker.pipeline(e.t, e.Name, partitions)
	p.Input, p.StateDir = fmt.Sprintf("%s.t%d", e.Name, len(e.Topics)), e.StateDir
	p.Output = p.Input + ".unique"
	p.CreateTopic(p.Input, settings...)
	e.Topics = append(e.Topics, p)
	return p
}

// With returns a variant with more flags.
func (e *Estate) With(flags ...string) *Estate {
	variant := *e
	variant.Flags, variant.Env = slices.Concat(e.Flags, flags), slices.Clone(e.Env)
	return &variant
}

// Listing returns a variant that names these inputs, and has no pattern.
func (e *Estate) Listing(topics ...*Pipeline) *Estate {
	variant := e.With()
	variant.Inputs = []string{"--output", "{topic}.unique"}
	for _, p := range topics {
		variant.Inputs = append(variant.Inputs, "--input", p.Input)
	}
	return variant
}

// Elsewhere returns a variant with an empty state directory of its own.
func (e *Estate) Elsewhere() *Estate {
	variant := e.With()
	variant.StateDir = filepath.Join(e.t.TempDir(), "state")
	return variant
}

// Command starts a command with the estate's flags and then args.
func (e *Estate) Command(command string, args ...string) *Process {
	e.t.Helper()
	own := []string{"--brokers", e.Brokers, "--name", e.Name, "--state-dir", e.StateDir}
	return Exec(e.t, e.Env, slices.Concat(strings.Fields(command), own, e.Inputs, e.Flags, args)...)
}

// Start starts `dedup run`, and does not wait for it.
func (e *Estate) Start(flags ...string) *Process {
	e.t.Helper()
	return e.Command("run", flags...)
}

// RunToEnd runs `dedup run --exit-at-end`, which must exit with status 0.
func (e *Estate) RunToEnd(flags ...string) *Process {
	e.t.Helper()
	return e.With("--exit-at-end").Start(flags...).WaitExit(0)
}

// Send sends a script to every input.
func (e *Estate) Send(script string) {
	e.t.Helper()
	for _, p := range e.Topics {
		p.Send(script)
	}
}

// Check is Pipeline.Check for every input.
func (e *Estate) Check() {
	e.t.Helper()
	for _, p := range e.Topics {
		p.Check()
	}
}
