package nodes

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/store"
)

var (
	errReadOnly = store.Errorf(syscall.EROFS, "it is read-only")
	errFixed    = store.Errorf(syscall.EPERM, "this directory does not allow that")
	errFinder   = store.Errorf(syscall.EPERM, "Finder's own files are not stored")
	errOtherDir = store.Errorf(syscall.EXDEV, "it must be copied there")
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

// read answers a READ from r.
func (n *node) read(r io.ReaderAt, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	count, err := r.ReadAt(dest, off)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, n.errno("read", "", err)
	}
	if next, ok := r.(readsAhead); ok && count == len(dest) {
		n.tree.lastRead.Store(&next)
	}
	return fuse.ReadResultData(dest[:count]), 0
}

// wrote answers a WRITE. After a short one the caller learns of the error from
// its next.
func (n *node) wrote(count int, err error) (uint32, syscall.Errno) {
	if count > 0 {
		return uint32(count), 0
	}
	return 0, n.errno("write", "", err)
}

// isFinders reports whether a name is one that macOS writes of its own accord.
func isFinders(name string) bool { return name == ".DS_Store" || strings.HasPrefix(name, "._") }
