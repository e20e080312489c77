//go:build !linux

package testbroker

import "os/exec"

// DieWithParent does nothing here: only Linux offers it.
func DieWithParent(*exec.Cmd) {}

func giveOwnShare(*exec.Cmd) {}
