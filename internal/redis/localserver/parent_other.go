//go:build !linux

package localserver

import "syscall"

// tiedToParent only gives the server a process group. It survives a kill -9 of its parent, since only Linux
// has a parent-death signal.
func tiedToParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
