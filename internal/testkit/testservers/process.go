// Package testservers runs real Redis, PostgreSQL and S3 servers, and other child
// processes, for tests. All listen on loopback and end with their test.
package testservers

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// Process is a child, whose output is shown if the test fails.
type Process struct {
	*os.Process
	output string
	exited chan struct{}
	result error
}

// Start starts a command that is killed at the end of the test.
func Start(t testing.TB, command *exec.Cmd) *Process {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	expect.NoError(t, err)
	defer output.Close()
	command.Stdout, command.Stderr = output, output
	if command.SysProcAttr == nil {
		testbroker.DieWithParent(command)
	}
	expect.NoError(t, command.Start())
	p := &Process{Process: command.Process, output: output.Name(), exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		p.result = command.Wait()
	}()
	t.Cleanup(func() {
		if p.Kill(); t.Failed() {
			text := p.Output()
			t.Logf("%v ends with:\n%s", command.Args, text[max(len(text)-8000, 0):])
		}
	})
	return p
}

// Output returns what the process has printed so far.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.output) // No file reads as an empty one.
	return string(text)
}

// Kill ends the process as kill -9 does.
func (p *Process) Kill() { _ = p.Stop(os.Kill) }

// Stop sends a signal, and returns how the process has ended.
func (p *Process) Stop(signal os.Signal) error {
	_ = p.Signal(signal) // It may have exited already.
	<-p.exited
	return p.result
}

// installed returns the path that tools/env has put in a variable.
func installed(t testing.TB, variable string) string {
	t.Helper()
	path := os.Getenv(variable)
	if path == "" {
		t.Fatalf("%s is not set: use `make test`, or `make env` and `source bin/env.sh`", variable)
	}
	return path
}

func port(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }
