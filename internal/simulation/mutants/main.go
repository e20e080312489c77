// Command mutants removes one rule of the design at a time, and requires the
// simulation to notice. Run it from the repository's root; arguments name the
// mutants to try. The source tree is not changed.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// mutant is the code without one rule.
type mutant struct {
	name    string
	patches []patch
}

// patch replaces text that must occur exactly once in a file.
type patch struct{ file, old, new string }

// failedHistory is how the simulation reports one. A build error, a panic or a
// branch that is no longer reached does not count.
var failedHistory = regexp.MustCompile(`SIMULATION_SEED=(\d+): (.{1,110})`)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func run(names []string) error {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	directory, err := os.MkdirTemp("", "mutants")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	if err := forEach(chosen, func(m mutant) error {
		_, err := m.writeOverlay(directory)
		return err
	}); err != nil {
		return err
	}
	fmt.Printf("%d mutants apply\n", len(chosen))
	if output, err := simulate(); err != nil {
		return fmt.Errorf("the simulation fails with no mutant: %w\n%s", err, output)
	}
	return forEach(chosen, func(m mutant) error { return m.try(directory) })
}

// forEach goes on after a failure, and returns them all.
func forEach(chosen []mutant, do func(mutant) error) error {
	var failures []error
	for _, m := range chosen {
		if err := do(m); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", m.name, err))
		}
	}
	return errors.Join(failures...)
}

func choose(names []string) (chosen []mutant, err error) {
	if len(names) == 0 {
		return mutants, nil
	}
	for _, name := range names {
		i := slices.IndexFunc(mutants, func(m mutant) bool { return m.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no mutant %q; they are listed in internal/simulation/mutants", name)
		}
		chosen = append(chosen, mutants[i])
	}
	return chosen, nil
}

func simulate(flags ...string) ([]byte, error) {
	arguments := slices.Concat([]string{"test", "-count=1", "-vet=off", "-failfast", "-run=^TestHistories$"}, flags, []string{"./internal/simulation"})
	return exec.Command("go", arguments...).CombinedOutput()
}

func (m mutant) try(directory string) error {
	overlay, err := m.writeOverlay(directory)
	if err != nil {
		return err
	}
	output, err := simulate("-overlay=" + overlay)
	if err == nil {
		return errors.New("it survived")
	}
	match := failedHistory.FindSubmatch(output)
	if match == nil {
		return fmt.Errorf("no history failed, but the test did:\n%.2000s", output)
	}
	fmt.Printf("%-28s seed %-5s %s\n", m.name, match[1], match[2])
	return nil
}

// writeOverlay returns the file that tells go which sources to replace.
func (m mutant) writeOverlay(directory string) (string, error) {
	replace := map[string]string{}
	for i, p := range m.patches {
		source, patched := replace[p.file], filepath.Join(directory, fmt.Sprint(i, ".go"))
		if source == "" {
			source = p.file
		}
		text, err := os.ReadFile(source)
		if err != nil {
			return "", err
		}
		if count := strings.Count(string(text), p.old); count != 1 {
			return "", fmt.Errorf("its patch no longer applies: %s has %q %d times", p.file, p.old, count)
		}
		if err := os.WriteFile(patched, []byte(strings.Replace(string(text), p.old, p.new, 1)), 0o600); err != nil {
			return "", err
		}
		replace[p.file] = patched
	}
	overlay := filepath.Join(directory, "overlay.json")
	text, _ := json.Marshal(map[string]map[string]string{"Replace": replace}) // Strings cannot fail.
	return overlay, os.WriteFile(overlay, text, 0o600)
}
