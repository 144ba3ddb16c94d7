package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// version returns the tag, or else the commit and its time, as the Go toolchain has stamped them.
func version() string {
	name := "(devel)"
	if build, stamped := debug.ReadBuildInfo(); stamped && build.Main.Version != "" {
		name = build.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", name, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
