package nodes

import (
	"errors"
	"io/fs"
	"path"
	"syscall"

	"agentfs/core/artifacts"
	"agentfs/core/store"
)

var (
	errReadOnly = store.Errorf(syscall.EROFS, "it is read-only")
	errFixed    = store.Errorf(syscall.EPERM, "this directory does not allow that")
	errOtherDir = artifacts.ErrOtherFolder
)

// toErrno is the one place that maps errors to what the kernel is told.
func toErrno(err error) syscall.Errno {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, fs.ErrNotExist):
		return syscall.ENOENT
	case errors.Is(err, fs.ErrExist):
		return syscall.EEXIST
	}
	return syscall.EIO
}

// errno ends an operation on the node, or on its child name: it logs the cause
// of a failure, since the caller gets only a number. A missing name is an
// answer, not a failure.
func (n *node) errno(op, name string, err error) syscall.Errno {
	errno := toErrno(err)
	if errno == 0 || errno == syscall.ENOENT && (op == "lookup" || op == "stat") {
		return errno
	}
	n.tree.refusals.Add(1)
	n.tree.log.Warn(op+" refused", "path", path.Join(n.Path(nil), name), "cause", err)
	return errno
}

func isFinders(name string) bool { return artifacts.IsFinders(name) }
