package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
)

func TestLabelsAndMutantsMatch(t *testing.T) {
	t.Chdir("../../..")
	overlay, err := writeOverlay(".", t.TempDir())
	if expect.NoError(t, err); testing.Short() {
		return
	}
	s, err := readSource(".")
	expect.NoError(t, err)
	arguments := []string{"build", "-overlay=" + overlay}
	for path := range s.files {
		arguments = appendNew(arguments, "./"+filepath.Dir(path))
	}
	if output, err := exec.Command("go", arguments...).CombinedOutput(); err != nil {
		t.Errorf("the mutants do not compile; look at the code in rules.go, since the line numbers are those of a copy: %v\n%s", err, output)
	}
}

func TestChanges(t *testing.T) {
	const text = `package p
		func f() error {
			a()
			if b() { //rule:b
			}
			c := true //rule:c
			return d(c) //rule:d
		}`
	rest := together(never("b"), never("c"), before("d", ""))
	for want, change := range map[string]change{
		`if activeMutant != "m" && (b())`:                 together(never("b"), never("c"), skip("d")),
		`c := activeMutant == "m" || (true)`:              together(never("b"), always("c"), skip("d")),
		`if activeMutant == "m" { } else { return d(c) }`: together(never("b"), never("c"), skip("d")),
		`{ if activeMutant == "m" { if b() { } } a()`:     together(moveToStart("b"), never("c"), skip("d")),
		`d(c); err != nil { return err } } c := true`:     together(never("b"), moveBefore("d", "c")),
		"the label d has no mutant":                       together(never("b"), never("c")),
		"no statement has the label //rule:e":             together(rest, skip("e")),
		"it declares a variable":                          together(rest, skip("c")),
		"expected operand":                                together(rest, after("c", "c = )")),
	} {
		s, err := readSource(t.TempDir())
		expect.NoError(t, err)
		expect.NoError(t, s.addFile("p.go", []byte(text)))
		var got string
		if err := s.mutate([]mutant{{name: "m", change: change}}); err != nil {
			got = err.Error()
		} else {
			texts, err := s.print()
			expect.NoError(t, err)
			got = strings.Join(strings.Fields(string(texts["p.go"])), " ")
		}
		if !strings.Contains(got, want) {
			t.Errorf("want %s in\n%s", want, got)
		}
	}
}
