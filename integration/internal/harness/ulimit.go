package harness

import (
	"context"
	"os/exec"
	"slices"

	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// RunUnder runs a command to its end after the shell's `ulimit` with these
// options, such as "-n 200". It returns the status and all that was printed.
func (p *Pipeline) RunUnder(ulimit, command string, args ...string) (status int, printed string) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), 2*Patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "sh", slices.Concat([]string{"-c", "ulimit " + ulimit + ` && exec "$@"`, "sh", binary, command}, p.Args(), args)...)
	testbroker.DieWithParent(shell)
	output, _ := shell.CombinedOutput() // The outcome is in ProcessState.
	return shell.ProcessState.ExitCode(), string(output)
}
