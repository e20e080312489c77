package harness

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// Pipeline is a pair of topics that no other test uses, and a way to run dedup
// on them. A test may change its fields between commands. The methods that
// return a Pipeline return a variant with the same topics and history.
type Pipeline struct {
	Broker *Broker
	// Brokers, Name, Input, Output and StateDir are passed as those flags.
	Brokers, Name, Input, Output, StateDir string
	// Flags are passed to every command too. They start as "--id key".
	Flags []string
	// Env is added to the environment of every command.
	Env []string
	// Binary, if set, is run in place of this build.
	Binary string
	// Partitions is the input's partition count.
	Partitions int32
	// Model must say the same as Flags.
	Model Model

	t       testing.TB
	history *history
}

var (
	pipelines  atomic.Int64
	notInTopic = regexp.MustCompile(`[^A-Za-z0-9]+`)
)

// New creates an input on the shared broker, with topic settings such as
// "cleanup.policy=compact". It leaves the output to dedup.
func New(t testing.TB, partitions int32, settings ...string) *Pipeline {
	t.Helper()
	return shared.New(t, partitions, settings...)
}

// New is like the function New, on this broker.
func (b *Broker) New(t testing.TB, partitions int32, settings ...string) *Pipeline {
	t.Helper()
	p := b.pipeline(t, newName(t), partitions)
	p.CreateTopic(p.Input, settings...)
	return p
}

func newName(t testing.TB) string {
	return fmt.Sprintf("p%d-%.40s", pipelines.Add(1), notInTopic.ReplaceAllString(t.Name(), "-"))
}

// pipeline creates no topic.
func (b *Broker) pipeline(t testing.TB, name string, partitions int32) *Pipeline {
	return &Pipeline{
		Broker: b, Brokers: b.Brokers(), Name: name, Input: name + "-in", Output: name + "-out",
		StateDir: filepath.Join(t.TempDir(), "state"), Flags: []string{"--id", "key"}, Partitions: partitions,
		Model: Model{ID: KeyID, Window: 7 * 24 * time.Hour},
		t:     t, history: &history{producer: b.Client(t)},
	}
}

// SetWindow gives both dedup and the model a window. Call it once.
func (p *Pipeline) SetWindow(window time.Duration) {
	p.Flags, p.Model.Window = append(p.Flags, "--window", window.String()), window
}

// With returns a variant with more flags.
func (p *Pipeline) With(flags ...string) *Pipeline {
	variant := *p
	variant.Flags, variant.Env = slices.Concat(p.Flags, flags), slices.Clone(p.Env)
	return &variant
}

// WithFaults returns a variant whose processes meet the faults, which are
// written as package faults describes.
func (p *Pipeline) WithFaults(faults string) *Pipeline {
	variant := p.With()
	variant.Env = append(variant.Env, "TEST_FAULTS="+faults)
	return variant
}

// Pinned returns a variant that works on all partitions outside the group, so
// that after a kill it need not wait for the dead member's session.
func (p *Pipeline) Pinned() *Pipeline {
	return p.With("--partitions", fmt.Sprintf("0-%d", p.Partitions-1))
}

// Elsewhere returns a variant with an empty state directory of its own.
func (p *Pipeline) Elsewhere() *Pipeline {
	variant := p.With()
	variant.StateDir = filepath.Join(p.t.TempDir(), "state")
	return variant
}

// LoseDisk deletes the state directory.
func (p *Pipeline) LoseDisk() {
	p.t.Helper()
	Must(p.t, os.RemoveAll(p.StateDir))
}

// StoreDir is where a partition's store lies.
func (p *Pipeline) StoreDir(partition int32) string {
	return filepath.Join(p.StateDir, p.Name, fmt.Sprint(partition))
}

// Args are the flags that describe the pipeline.
func (p *Pipeline) Args() []string {
	return append([]string{
		"--brokers", p.Brokers, "--name", p.Name, "--input", p.Input, "--output", p.Output, "--state-dir", p.StateDir,
	}, p.Flags...)
}

// Command starts a command, such as "verify" or "backup list", with the
// pipeline's flags and then args.
func (p *Pipeline) Command(command string, args ...string) *Process {
	p.t.Helper()
	return execute(p.t, cmp.Or(p.Binary, binary), p.Env, slices.Concat(strings.Fields(command), p.Args(), args))
}

// Start starts `dedup run`, and does not wait for it.
func (p *Pipeline) Start(flags ...string) *Process {
	p.t.Helper()
	return p.Command("run", flags...)
}

// RunToEnd runs `dedup run --exit-at-end`, which must exit with status 0.
func (p *Pipeline) RunToEnd(flags ...string) *Process {
	p.t.Helper()
	return p.With("--exit-at-end").Start(flags...).WaitExit(0)
}
