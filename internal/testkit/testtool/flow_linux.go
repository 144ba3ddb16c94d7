package testtool

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// StopReading has each of the program's writes wait, as when an SSH connection's buffers are full.
func (tm *Terminal) StopReading() { tm.flow(unix.TCOOFF) }

// ResumeReading lets the program's writes through again.
func (tm *Terminal) ResumeReading() { tm.flow(unix.TCOON) }

func (tm *Terminal) flow(action int) {
	tm.t.Helper()
	output, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/1", tm.Process.Pid), os.O_WRONLY|unix.O_NOCTTY, 0)
	if err == nil {
		defer output.Close()
		err = unix.IoctlSetInt(int(output.Fd()), unix.TCXONC, action)
	}
	if err != nil {
		tm.t.Fatal(err)
	}
}
