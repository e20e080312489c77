package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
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

const ticksPerSecond = 100

// stolenSeconds is the CPU time that a virtual machine has been denied since it started.
func stolenSeconds() float64 {
	var ticks, other float64
	text, _ := os.ReadFile("/proc/stat") // A failure leaves 0.
	_, _ = fmt.Sscanf(string(text), "cpu %f %f %f %f %f %f %f %f", &other, &other, &other, &other, &other, &other, &other, &ticks)
	return ticks / ticksPerSecond
}

// watchStolen returns a function that gives the share of the machine's time
// that a hypervisor has taken since this call.
func watchStolen() func() float64 {
	before, since := stolenSeconds(), time.Now()
	return func() float64 {
		return (stolenSeconds() - before) / time.Since(since).Seconds() / float64(runtime.NumCPU())
	}
}

// usage is what a process has consumed since it started.
type usage struct {
	CPUSeconds   float64 `json:"cpu_seconds"`
	PeakRSSBytes int64   `json:"peak_rss_bytes"`
}

// usage reads /proc, since the peak that wait4 reports includes the parent's.
func (p *process) usage() (usage, error) {
	const userField, systemField = 11, 12
	userTicks, err := p.procNumber("stat", ")", userField)
	if err != nil {
		return usage{}, err
	}
	systemTicks, err := p.procNumber("stat", ")", systemField)
	if err != nil {
		return usage{}, err
	}
	peakKiB, err := p.procNumber("status", "VmHWM:", 0)
	return usage{float64(userTicks+systemTicks) / ticksPerSecond, peakKiB << 10}, err
}

// procNumber returns a field of a /proc file, counted from 0 after a label.
func (p *process) procNumber(file, label string, field int) (int64, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.command.Process.Pid, file))
	if err != nil {
		return 0, p.failure("cannot be measured: " + err.Error())
	}
	_, rest, _ := bytes.Cut(text, []byte(label))
	fields := bytes.Fields(rest)
	if len(fields) <= field {
		return 0, p.failure("cannot be measured: /proc has no " + label + " in " + file)
	}
	return strconv.ParseInt(string(fields[field]), 10, 64)
}
