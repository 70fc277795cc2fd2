package adopt

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"agentfs/core/store"
)

// opener is another process with a file open, or with its working directory somewhere.
type opener struct {
	pid           int
	command, path string
	workingDir    bool
}

func (o opener) String() string {
	if o.workingDir {
		return fmt.Sprintf("%s (process %d) has its working directory in %s", o.command, o.pid, o.path)
	}
	return fmt.Sprintf("%s (process %d) has %s open", o.command, o.pid, o.path)
}

// UsedBy names a process that has a file or its working directory in dir, or
// returns "". It sees the processes that this user may inspect, and sends no
// request to any mount.
func UsedBy(dir string) string {
	all, _ := openers()
	for _, o := range all {
		// A daemon holds the directory that its mount covers, which has the same path.
		if store.Within(o.path, dir) && (o.workingDir || !o.isAgentfs()) {
			return o.String()
		}
	}
	return ""
}

func (o opener) isAgentfs() bool { return strings.HasPrefix(o.command, "agentfs") }

// checkIdle fails if another process has a file below dir open. A directory that
// agentfs has open is a mount's own, and loses nothing.
func checkIdle(dir string) error {
	all, err := openers()
	if err != nil {
		return fmt.Errorf("cannot tell whether %s is in use: %w", dir, err)
	}
	for _, o := range all {
		if store.Within(o.path, dir) && !o.workingDir && o.path != dir && (!o.isAgentfs() || !isDir(o.path)) {
			return fmt.Errorf("%v: close it, and run this again", o)
		}
	}
	return nil
}

// writerCheck returns a function that reports whether a spooled file may still be
// written. In doubt it may. It holds for files that were spooled before its first call.
func writerCheck() func(f *os.File, name string) bool {
	list := sync.OnceValues(openers)
	return func(f *os.File, name string) bool {
		if hasWriter, known := leaseCheck(f); known {
			return hasWriter
		}
		all, err := list()
		return err != nil || slices.ContainsFunc(all, func(o opener) bool { return strings.HasSuffix(o.path, "/"+name) })
	}
}
