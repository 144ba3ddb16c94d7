//go:build !linux

package localserver

import "syscall"

// tiedToParent cannot outlast a kill -9 here: only Linux has a parent-death signal.
func tiedToParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
