package api

import (
	"flag"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kafka-dedup/internal/testkit/expect"
)

const module, pinned = "example.com/kafka-dedup/", "testdata/api.txt"

var update = flag.Bool("update", false, "add new names to "+pinned)

func TestThePublicAPIIsAsPromised(t *testing.T) {
	var l listing
	for _, pkg := range publicPackages(t) {
		l.addPackage(pkg)
	}
	for _, leak := range l.leaks {
		t.Error(leak)
	}
	promised := linesOf(expect.File(t, pinned))
	for _, line := range without(promised, l.lines) {
		t.Errorf("removed or changed, which breaks users' programs: %s", line)
	}
	added := without(l.lines, promised)
	if *update && !t.Failed() {
		expect.NoError(t, os.WriteFile(pinned, []byte(strings.Join(slices.Sorted(slices.Values(l.lines)), "\n")+"\n"), 0o600))
	} else if len(added) > 0 {
		t.Errorf("if these are to be promised for ever, run `go test ./internal/testkit/api -update`:\n%s", strings.Join(added, "\n"))
	}
}

// publicPackages returns all that another module can import, as the compiler sees them.
func publicPackages(t *testing.T) (packages []*types.Package) {
	paths := slices.DeleteFunc(goList(t, "-find", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, module+"..."), isInternal)
	compiled := goList(t, append([]string{"-export", "-f", "{{.Export}}"}, paths...)...)
	read := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(compiled[slices.Index(paths, path)])
	})
	for _, path := range paths {
		pkg, err := read.Import(path)
		expect.NoError(t, err)
		packages = append(packages, pkg)
		// Go's test cache watches only the files that the test itself looks at.
		_, err = os.ReadDir(filepath.Join("../../..", strings.TrimPrefix(path, module)))
		expect.NoError(t, err)
	}
	return packages
}

func goList(t *testing.T, arguments ...string) []string {
	t.Helper()
	command := exec.Command("go", append([]string{"list"}, arguments...)...)
	command.Stderr = t.Output()
	output, err := command.Output()
	expect.NoError(t, err)
	return linesOf(string(output))
}

func linesOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}
