package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// Killed is the status of a process that a signal ended.
const Killed = -1

// Running is what a partition logs after each recovery.
const Running = `msg="partition is running"`

// Process is one run of the binary. It is killed at the end of the test.
type Process struct {
	t       testing.TB
	command *exec.Cmd
	dir     string
	exited  chan struct{}
}

// Exec starts the binary with exactly these arguments, in an empty directory.
// Of the caller's environment it sees no DEDUP_ variable.
func Exec(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	return execute(t, binary, env, args)
}

func execute(t testing.TB, program string, env, args []string) *Process {
	t.Helper()
	p := &Process{t: t, command: exec.Command(program, args...), dir: t.TempDir(), exited: make(chan struct{})}
	stdout, stdoutErr := os.Create(filepath.Join(p.dir, "stdout"))
	stderr, stderrErr := os.Create(filepath.Join(p.dir, "stderr"))
	Must(t, stdoutErr, stderrErr)
	defer stdout.Close()
	defer stderr.Close()
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "DEDUP_") })
	p.command.Env, p.command.Dir = append(inherited, env...), t.TempDir()
	p.command.Stdout, p.command.Stderr = stdout, stderr
	testbroker.DieWithParent(p.command)
	Must(t, p.command.Start())
	go func() {
		defer close(p.exited)
		_ = p.command.Wait() // Wait reads the status from ProcessState.
	}()
	t.Cleanup(func() {
		_ = p.command.Process.Kill() // It may have exited already.
		<-p.exited
		if t.Failed() {
			t.Logf("%s dedup %s\n(%v)\n%s%s", env, strings.Join(args, " "), p.command.ProcessState, shorten(p.Stdout()), shorten(p.Log()))
		}
	})
	return p
}

// PID is the process's id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Stdout is what the process has printed so far.
func (p *Process) Stdout() string { return p.read("stdout") }

// Log is what the process has written to stderr so far.
func (p *Process) Log() string { return p.read("stderr") }

func (p *Process) read(name string) string {
	text, err := os.ReadFile(filepath.Join(p.dir, name))
	Must(p.t, err)
	return string(text)
}

// Lines returns the lines of the log that hold all the parts.
func (p *Process) Lines(parts ...string) (lines []string) {
	for line := range strings.Lines(p.Log()) {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			lines = append(lines, line)
		}
	}
	return lines
}

// WaitLog waits for a line that holds all the parts. Once the process has
// exited it fails at once, so it is also the way to assert on a log.
func (p *Process) WaitLog(parts ...string) *Process {
	p.t.Helper()
	return p.WaitLines(1, parts...)
}

// WaitLines is WaitLog for at least count lines.
func (p *Process) WaitLines(count int, parts ...string) *Process {
	p.t.Helper()
	Eventually(p.t, func() error {
		p.t.Helper()
		exited, found := p.Exited(), len(p.Lines(parts...))
		if found >= count {
			return nil
		}
		err := fmt.Errorf("the log has %d lines with %q, want %d", found, parts, count)
		if exited {
			p.t.Fatalf("the process has ended and %v", err)
		}
		return err
	})
	return p
}

// ExpectLines fails unless exactly count lines of the log hold all the parts.
func (p *Process) ExpectLines(count int, parts ...string) *Process {
	p.t.Helper()
	if lines := p.Lines(parts...); len(lines) != count {
		p.t.Fatalf("the log has %d lines with %q, want %d:\n%s", len(lines), parts, count, strings.Join(lines, ""))
	}
	return p
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end and returns its status, or Killed.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("the process has not ended after %v", Patience)
	}
	return p.command.ProcessState.ExitCode()
}

// WaitExit waits for the process to end with this status.
func (p *Process) WaitExit(want int) *Process {
	p.t.Helper()
	if status := p.Wait(); status != want {
		p.t.Fatalf("the process ended with status %d, want %d", status, want)
	}
	return p
}

// WaitKilled waits until a "kill" fault has ended the process.
func (p *Process) WaitKilled() *Process {
	p.t.Helper()
	return p.WaitExit(Killed).WaitLog("fault fired: kill")
}

// Signal sends a signal, such as SIGSTOP or SIGCONT, to a process that must
// still be running.
func (p *Process) Signal(signal syscall.Signal) *Process {
	p.t.Helper()
	if err := p.command.Process.Signal(signal); err != nil {
		p.t.Fatalf("sending signal %q: %v", signal, err)
	}
	return p
}

// Kill is kill -9.
func (p *Process) Kill() *Process {
	p.t.Helper()
	return p.Signal(syscall.SIGKILL).WaitExit(Killed)
}

// Stop sends SIGTERM, on which the process must exit with status 0.
func (p *Process) Stop() *Process {
	p.t.Helper()
	return p.Signal(syscall.SIGTERM).WaitExit(0)
}

// shorten keeps the two ends of a long log.
func shorten(text string) string {
	const kept = 12_000
	if len(text) <= 2*kept {
		return text
	}
	return text[:kept] + "\n[...]\n" + text[len(text)-kept:]
}
