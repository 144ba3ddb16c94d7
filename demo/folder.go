package demo

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/keyheat/keyheat/internal/protocol/tapline"
)

const (
	folderPrefix = "keyheat-demo-"
	lockName     = "demo.lock"
)

// folder holds a demo's files. Its lock lasts as long as the process, however
// that ends, so the next demo can tell a folder that was left behind.
type folder struct {
	path string
	lock *os.File
}

func newFolder() (*folder, error) {
	removeAbandoned()
	path, err := os.MkdirTemp("", folderPrefix)
	if err != nil {
		return nil, err
	}
	// The lock gets its name only once it is held, or another demo could win it.
	f := &folder{path: path}
	unnamed := filepath.Join(path, "new.lock")
	f.lock, err = lock(unnamed, os.O_CREATE)
	if err == nil {
		err = os.Rename(unnamed, filepath.Join(path, lockName))
	}
	if err != nil {
		f.remove()
		return nil, err
	}
	return f, nil
}

// tap returns the tap's address: a socket in the folder, or Pub/Sub if the path would be too long for a socket.
func (f *folder) tap() string {
	if path := filepath.Join(f.path, "tap.sock"); len(path) <= tapline.MaxSocketPath {
		return "unix://" + path
	}
	return "pubsub"
}

func lock(path string, flag int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|flag, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func removeAbandoned() {
	locks, _ := filepath.Glob(filepath.Join(os.TempDir(), folderPrefix+"*", lockName))
	for _, path := range locks {
		if file, err := lock(path, 0); err == nil {
			(&folder{filepath.Dir(path), file}).remove()
		}
	}
}

// remove deletes the folder as far as it can. The next demo tries again for anything that is left.
func (f *folder) remove() {
	_ = os.RemoveAll(f.path)
	_ = f.lock.Close()
}
