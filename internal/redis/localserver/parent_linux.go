package localserver

import "syscall"

// tiedToParent has the kernel kill the server even after a kill -9 of its
// parent. A group of its own keeps the terminal's Ctrl-C and Ctrl-Z from it.
func tiedToParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
