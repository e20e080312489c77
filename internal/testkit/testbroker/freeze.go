package testbroker

import "syscall"

// Freeze stops a running broker as SIGSTOP does: its connections stay open, and
// nothing answers on them.
func (n *Node) Freeze() error { return n.process.Signal(syscall.SIGSTOP) }

// Thaw ends a Freeze.
func (n *Node) Thaw() error { return n.process.Signal(syscall.SIGCONT) }
