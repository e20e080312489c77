package testbroker

import "syscall"

// Terminate ends a running broker with SIGTERM, and waits until it has shut down.
func (n *Node) Terminate() {
	_ = n.process.Signal(syscall.SIGTERM) // It may have exited already.
	<-n.exited
	n.process = nil
}
