//go:build faults

package faults

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const anyPartition = -1

var (
	actions = []string{"kill", "fail", "pause", "slow", "repeat", "repeat-later"}
	methods = []string{
		"Topic", "Config", "Bounds", "Committed", "Follow", "Scan", "Fence", "FenceShared", "LastCommit", "AllCommitted",
		"Follow.Read", "Scan.Read", "Send", "Flush", "End", "SendOffset", "Commit", storeClose,
	}
	errInjected = errors.New("injected fault")
)

// call is the moment before or after a call to Kafka.
type call struct {
	when, method string
	// partitions has several only for a shared transaction.
	partitions []int32
	records    bool
}

type fault struct {
	text, action string
	on           call
	until        string
	offset       int64
	delay        time.Duration
	// left counts the matching calls down; the one that reaches 0 fires.
	left atomic.Int64
}

type plan []*fault

func parse(text string) (plan, error) {
	var faults plan
	for part := range strings.SplitSeq(text, ";") {
		words := strings.Fields(part)
		if len(words) == 0 {
			continue
		}
		if len(words) < 3 || !slices.Contains(actions, words[0]) ||
			(words[1] != "before" && words[1] != "after") || !slices.Contains(methods, words[2]) {
			return nil, fmt.Errorf("%q is not one of %v, before or after, and one of %v", part, actions, methods)
		}
		f := &fault{text: strings.Join(words, " "), action: words[0], on: call{when: words[1], method: words[2]}}
		f.left.Store(1)
		for _, option := range words[3:] {
			if err := f.set(option); err != nil {
				return nil, fmt.Errorf("%q: %w", part, err)
			}
		}
		faults = append(faults, f)
	}
	return faults, nil
}

func (f *fault) set(option string) error {
	name, value, _ := strings.Cut(option, "=")
	number, err := strconv.ParseInt(value, 10, 32)
	switch {
	case option == "records":
		f.on.records = true
	case name == "until":
		f.until = value
	case name == "n" && err == nil:
		f.left.Store(number)
	case name == "ms" && err == nil:
		f.delay = time.Duration(number) * time.Millisecond
	case name == "partition" && err == nil:
		f.on.partitions = []int32{int32(number)}
	case name == "offset" && err == nil:
		f.offset = number
	default:
		return fmt.Errorf("%q is not an option", option)
	}
	return nil
}

// fires counts a call that matches, and announces the fault if it is due.
func (f *fault) fires(c call) bool {
	if c.when != f.on.when || c.method != f.on.method || (f.on.records && !c.records) ||
		(f.on.partitions != nil && !slices.Contains(c.partitions, f.on.partitions[0])) {
		return false
	}
	if left := f.left.Add(-1); left > 0 || left < 0 && f.action != "slow" {
		return false
	}
	fmt.Fprintf(os.Stderr, "fault fired: %s\n", f.text)
	return true
}

// reach runs the faults that are due at a call.
func (p plan) reach(c call) error {
	for _, f := range p {
		if strings.HasPrefix(f.action, "repeat") || !f.fires(c) {
			continue
		}
		switch f.action {
		case "fail":
			return errInjected
		case "kill":
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // A process may always signal itself.
			time.Sleep(time.Hour)
		case "slow":
			time.Sleep(f.delay)
		case "pause":
			for _, err := os.Stat(f.until); err != nil; _, err = os.Stat(f.until) {
				time.Sleep(10 * time.Millisecond)
			}
		}
	}
	return nil
}

// around makes a call between the faults before and after it.
func (p plan) around(method string, partition int32, records bool, do func() error) error {
	return p.aroundAll(method, []int32{partition}, records, do)
}

func (p plan) aroundAll(method string, partitions []int32, records bool, do func() error) error {
	if err := p.reach(call{"before", method, partitions, records}); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	return p.reach(call{"after", method, partitions, records})
}
