package nodes

import (
	"errors"
	"io/fs"
	"path"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"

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
	n.tree.log.Warn(op+" refused", "path", path.Join(n.path(), name), "cause", err)
	return errno
}

// ancestors yields the node and those above it. Lookups that race with another
// process's renames can join them in a circle, on which Inode.Path never returns.
func (n *node) ancestors(yield func(*gofs.Inode) bool) {
	const maxDepth = 4096
	for at, depth := &n.Inode, 0; at != nil && depth < maxDepth && yield(at); depth++ {
		_, at = at.Parent()
	}
}

// path returns where the kernel last saw the node.
func (n *node) path() (found string) {
	for at := range n.ancestors {
		name, _ := at.Parent()
		if top, ok := at.Operations().(*filesNode); ok && top.subtree != "" {
			name = "files/" + top.subtree
		}
		found = path.Join(name, found)
	}
	return found
}
