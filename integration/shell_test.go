package integration

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/testservers"
)

// inCheckout returns the absolute path of one of the project's files.
func inCheckout(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", name))
	harness.Must(t, err)
	return path
}

// succeed runs a program in dir and returns all that it printed. A nil env
// stands for the test's own.
func succeed(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Dir, command.Env = dir, env
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return string(output)
}

// neededTool returns the path that tools/need prints last.
func neededTool(t *testing.T, name string) string {
	t.Helper()
	return expect.Matches(t, `(.+)\n\z`, succeed(t, "", nil, inCheckout(t, "tools/need"), name))[0]
}

// inBackground starts a program, in an empty directory, that is killed with the test.
func inBackground(t *testing.T, args ...string) *testservers.Process {
	t.Helper()
	command := exec.Command(args[0], args[1:]...)
	command.Dir = t.TempDir()
	return testservers.Start(t, command)
}
