package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

const ticksPerSecond = 100

// proc reads /proc for the process with this id.
type proc int

func (p proc) path(name string) string { return fmt.Sprintf("/proc/%d/%s", p, name) }

// number returns a field of a file, counted from 0 after a label.
func (p proc) number(file, label string, field int) (int64, error) {
	text, err := os.ReadFile(p.path(file))
	if err != nil {
		return 0, err
	}
	_, rest, _ := bytes.Cut(text, []byte(label))
	fields := bytes.Fields(rest)
	if len(fields) <= field {
		return 0, fmt.Errorf("/proc has no %s in %s", label, file)
	}
	return strconv.ParseInt(string(fields[field]), 10, 64)
}

func (p proc) cpuSeconds() (float64, error) {
	const userField, systemField = 11, 12
	userTicks, userErr := p.number("stat", ")", userField)
	systemTicks, systemErr := p.number("stat", ")", systemField)
	return float64(userTicks+systemTicks) / ticksPerSecond, errors.Join(userErr, systemErr)
}

// sockets counts the open descriptors that are sockets of any kind.
func (p proc) sockets() (count int64, err error) {
	entries, err := os.ReadDir(p.path("fd"))
	for _, entry := range entries {
		target, _ := os.Readlink(p.path("fd/" + entry.Name())) // It may have been closed since.
		if strings.HasPrefix(target, "socket:") {
			count++
		}
	}
	return count, err
}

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
