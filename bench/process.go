package main

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// process is one run of a contender.
type process struct {
	command *exec.Cmd
	logPath string
	started time.Time
	exited  chan struct{}
}

func startProcess(arguments []string, logPath string) (*process, error) {
	output, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	command := exec.Command(arguments[0], arguments[1:]...)
	command.Stdout, command.Stderr = output, output
	testbroker.DieWithParent(command)
	p := &process{command: command, logPath: logPath, started: time.Now(), exited: make(chan struct{})}
	if err := command.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		_ = command.Wait() // The outcome stays in ProcessState.
	}()
	return p, nil
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) kill() {
	_ = p.command.Process.Kill() // It may have exited already.
	<-p.exited
}

// terminate asks for a clean stop and waits for it.
func (p *process) terminate() error {
	_ = p.command.Process.Signal(syscall.SIGTERM) // If it has exited, its status tells.
	select {
	case <-p.exited:
	case <-time.After(2 * time.Minute):
		p.kill()
	}
	if !p.command.ProcessState.Success() {
		return p.failure("did not stop cleanly: " + p.command.ProcessState.String())
	}
	return nil
}

// failure describes a fault, with the end of the log.
func (p *process) failure(what string) error {
	text, _ := os.ReadFile(p.logPath) // No log reads as an empty one.
	return fmt.Errorf("the process %s; its log ends:\n%s", what, text[max(len(text)-3000, 0):])
}

// usage is what a process has consumed since it started.
type usage struct {
	CPUSeconds   float64 `json:"cpu_seconds"`
	PeakRSSBytes int64   `json:"peak_rss_bytes"`
}

// usage reads /proc, since the peak that wait4 reports includes the parent's.
func (p *process) usage() (usage, error) {
	seconds, err := p.proc().cpuSeconds()
	if err != nil {
		return usage{}, p.failure("cannot be measured: " + err.Error())
	}
	peakKiB, err := p.procNumber("status", "VmHWM:")
	return usage{seconds, peakKiB << 10}, err
}

func (p *process) proc() proc { return proc(p.command.Process.Pid) }

// procNumber returns the number after a label in a /proc file.
func (p *process) procNumber(file, label string) (int64, error) {
	number, err := p.proc().number(file, label, 0)
	if err != nil {
		return 0, p.failure("cannot be measured: " + err.Error())
	}
	return number, nil
}
