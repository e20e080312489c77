// Command mutants removes one rule of the design at a time, and requires a test to
// notice. Run it from the module's root; arguments name the mutants to try.
//
// The statement that carries a rule has a label at the end of its first line:
//
//	if destination != stage.Output { //rule:sides-first
//
// An entry in rules.go says how to change that statement, and what must then fail:
//
//	{"sides-not-awaited", never("sides-first"), histories("dedup")},
//
// The source tree is not changed. All mutants are compiled into one copy of each
// test, and an environment variable turns one of them on.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// mutant is the code without one rule.
type mutant struct {
	name     string
	change   change
	caughtBy check
}

// check is a test that must fail.
type check struct {
	// dir is the test's package, and test its name.
	dir, test string
	// failure matches the kind of failure that counts. Its group is what is shown.
	failure *regexp.Regexp
	// seeds, unless 0, replaces the number of histories that a workload has.
	seeds int
}

var (
	// failedHistory does not match a branch that is merely no longer reached.
	failedHistory = regexp.MustCompile(`SIMULATION_(SEED=\d+: .{1,100})`)
	failedTest    = regexp.MustCompile(`--- FAIL: (\S+)`)
	panicked      = regexp.MustCompile(`(?m)^(panic|fatal error): `)
)

const simulation = "internal/simulation"

// histories requires a history of one workload to fail.
func histories(workload string) check {
	return check{simulation, "TestHistories/" + workload, failedHistory, 0}
}

// among gives a mutant more histories than `make test` has time for.
func (c check) among(seeds int) check {
	c.seeds = seeds
	return c
}

// scenario requires one of the simulation's handwritten histories to fail.
func scenario(name string) check { return test(simulation, name) }

// test requires a package's test to fail.
func test(dir, name string) check { return check{dir, name, failedTest, 0} }

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func run(names []string) error {
	began := time.Now()
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	directory, err := os.MkdirTemp("", "mutants")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	overlay, err := writeOverlay(".", directory)
	if err != nil {
		return err
	}
	var checks []check
	var dirs []string
	for _, m := range chosen {
		checks, dirs = appendNew(checks, m.caughtBy), appendNew(dirs, m.caughtBy.dir)
	}
	tests := binaries(directory)
	if err := forEach(dirs, func(dir string) error { return tests.build(dir, overlay) }); err != nil {
		return err
	}
	if err := forEach(checks, tests.requirePass); err != nil {
		return err
	}
	if err := forEach(chosen, tests.requireCatch); err != nil {
		return err
	}
	fmt.Printf("all %d mutants were caught, in %v\n", len(chosen), time.Since(began).Round(time.Second))
	return nil
}

func choose(names []string) (chosen []mutant, err error) {
	if len(names) == 0 {
		return mutants, nil
	}
	for _, name := range names {
		i := slices.IndexFunc(mutants, func(m mutant) bool { return m.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no mutant %q; they are listed in %s/mutants/rules.go", name, simulation)
		}
		chosen = append(chosen, mutants[i])
	}
	return chosen, nil
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// forEach uses every core. It goes on after a failure, and returns them all.
func forEach[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	failures := make([]error, len(items))
	for i, item := range items {
		group.Go(func() error {
			failures[i] = do(item)
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(failures...))
}

// binaries is the directory of the compiled tests.
type binaries string

func (b binaries) path(dir string) string {
	return filepath.Join(string(b), strings.ReplaceAll(dir, "/", "-")+".test")
}

func (b binaries) build(dir, overlay string) error {
	output, err := exec.Command("go", "test", "-c", "-vet=off", "-overlay="+overlay, "-o="+b.path(dir), "./"+dir).CombinedOutput()
	if err != nil {
		return fmt.Errorf("building the tests of %s: %w\n%s", dir, err, output)
	}
	return nil
}

// run runs a check with the mutant of a name, or with none.
func (b binaries) run(c check, name string) ([]byte, error) {
	pattern := "^" + strings.ReplaceAll(c.test, "/", "$/^") + "$"
	command := exec.Command(b.path(c.dir), "-test.v", "-test.failfast", "-test.timeout=5m", "-test.run="+pattern)
	command.Dir, command.Env = c.dir, append(os.Environ(), switchVariable+"="+name)
	if c.seeds > 0 {
		command.Env = append(command.Env, fmt.Sprint("SIMULATION_SEEDS=", c.seeds))
	}
	return command.CombinedOutput()
}

func (b binaries) requirePass(c check) error {
	output, err := b.run(c, "")
	if err != nil {
		return fmt.Errorf("%s of %s fails with no mutant:\n%.2000s", c.test, c.dir, output)
	}
	if !strings.Contains(string(output), "--- PASS: "+c.test+" ") {
		return fmt.Errorf("%s has no test %s", c.dir, c.test)
	}
	return nil
}

func (b binaries) requireCatch(m mutant) error {
	output, err := b.run(m.caughtBy, m.name)
	if err == nil {
		return fmt.Errorf("%s survived %s", m.name, m.caughtBy.test)
	}
	if at := panicked.FindIndex(output); at != nil {
		return fmt.Errorf("%s caused a panic, which does not count:\n%.1500s", m.name, output[at[0]:])
	}
	match := m.caughtBy.failure.FindSubmatch(output)
	if match == nil {
		return fmt.Errorf("%s failed %s in a way that does not count:\n%s", m.name, m.caughtBy.test, output[max(0, len(output)-500):])
	}
	fmt.Printf("%-32s %s\n", m.name, match[1])
	return nil
}
