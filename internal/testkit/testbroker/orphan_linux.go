package testbroker

import (
	"os/exec"
	"syscall"
)

// DieWithParent keeps a command from outliving a test that panics or times out.
func DieWithParent(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// giveOwnShare puts a command in a session of its own, after DieWithParent. Linux
// shares the CPU between sessions first, so a broker, which starts on one thread,
// does not starve among the many threads of the tests.
func giveOwnShare(command *exec.Cmd) { command.SysProcAttr.Setsid = true }
