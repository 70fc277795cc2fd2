package nodes

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/files"
	"agentfs/core/store"
)

// Another mount's overwrite shows at once only without the page cache. Each
// write is stored when it returns, so FLUSH has nothing to do.
const filesOpenFlags = fuse.FOPEN_DIRECT_IO | fuse.FOPEN_NOFLUSH

var (
	_ gofs.NodeOpener    = (*filesNode)(nil)
	_ gofs.NodeFsyncer   = (*filesNode)(nil)
	_ gofs.FileReader    = (*filesHandle)(nil)
	_ gofs.FileWriter    = (*filesHandle)(nil)
	_ gofs.FileLseeker   = (*filesHandle)(nil)
	_ gofs.FileAllocater = (*filesHandle)(nil)
	_ gofs.FileReleaser  = (*filesHandle)(nil)
)

// sharedFile is an open file that requests without a handle may borrow, since
// it works whatever has become of the name.
type sharedFile struct {
	*files.File
	node  *filesNode
	users atomic.Int32
}

func (n *filesNode) share(f *files.File) *sharedFile {
	shared := &sharedFile{File: f, node: n}
	shared.users.Store(1)
	n.open.add(shared)
	return shared
}

// borrow returns one of the node's open files, or nil.
func (n *filesNode) borrow() *sharedFile {
	for _, f := range n.open.list() {
		for users := f.users.Load(); users > 0; users = f.users.Load() {
			if f.users.CompareAndSwap(users, users+1) {
				return f
			}
		}
	}
	return nil
}

func (f *sharedFile) release() {
	if f.users.Add(-1) == 0 {
		f.node.open.remove(f)
		_ = f.node.errno("close", "", f.Close())
	}
}

// outlastName opens a file that is about to lose its last name, until the
// kernel forgets it.
func (n *filesNode) outlastName() {
	f, err := n.openFile(os.O_RDONLY)
	if err != nil {
		return
	}
	if info, err := f.Stat(); err == nil && info.Links == 1 {
		n.keepReplaced(n.share(f))
	} else {
		_ = f.Close()
	}
}

func (n *filesNode) keepReplaced(f *sharedFile) {
	if old := n.replaced.Swap(f); old != nil {
		old.release()
	}
}

// openFile opens the node's own inode by its name.
func (n *filesNode) openFile(flags int) (f *files.File, err error) {
	err = n.at(".", func(t *files.Tree, path string) (err error) {
		// Not to be truncated before it is known to be the right file.
		open := flags & syscall.O_ACCMODE
		if flags&os.O_TRUNC != 0 && open == os.O_RDONLY {
			open = os.O_RDWR
		}
		if f, err = t.OpenFile(path, open, 0); vanished(err) {
			return errGone
		} else if err != nil {
			return err
		}
		if f.Inode() != n.stored {
			err = errGone
		} else if flags&os.O_TRUNC != 0 {
			err = f.Truncate(0)
		}
		if err != nil {
			_ = f.Close()
		}
		return err
	})
	return f, err
}

func (n *filesNode) Open(_ context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	f, err := n.openFile(int(flags))
	if err == nil {
		return &filesHandle{n.share(f), flags}, filesOpenFlags, 0
	}
	if errors.Is(err, errGone) && !isWriting(flags) && flags&syscall.O_TRUNC == 0 {
		if shared := n.borrow(); shared != nil {
			return &filesHandle{shared, flags}, filesOpenFlags, 0
		}
	}
	return nil, 0, n.errno("open", "", err)
}

func (n *filesNode) Fsync(_ context.Context, fh gofs.FileHandle, _ uint32) syscall.Errno {
	if h, ok := fh.(*filesHandle); ok {
		return n.errno("fsync", "", h.file.Sync())
	}
	return n.errno("fsync", "", n.at(".", (*files.Tree).SyncDir))
}

type filesHandle struct {
	file  *sharedFile
	flags uint32
}

func (h *filesHandle) Read(_ context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	return h.file.node.read(h.file, dest, off)
}

func (h *filesHandle) Write(ctx context.Context, data []byte, off int64) (uint32, syscall.Errno) {
	var count int
	var err error
	if h.flags&syscall.O_APPEND != 0 && !isWriteback(ctx) {
		count, err = h.file.Append(data) // after another mount's append, the kernel's offset is stale
	} else {
		count, err = h.file.WriteAt(data, off)
	}
	// With direct I/O the kernel leaves O_SYNC to the daemon.
	if err == nil && h.flags&(syscall.O_SYNC|syscall.O_DSYNC) != 0 {
		if err = h.file.Sync(); err != nil {
			count = 0
		}
	}
	return h.file.node.wrote(count, err)
}

func (h *filesHandle) Lseek(_ context.Context, off uint64, whence uint32) (uint64, syscall.Errno) {
	found, err := h.file.Find(int64(off), int(whence))
	return uint64(found), toErrno(err) // ENXIO is an answer
}

func (h *filesHandle) Allocate(_ context.Context, off, size uint64, mode uint32) syscall.Errno {
	const keepSize = 1 // FALLOC_FL_KEEP_SIZE
	var err error
	switch mode {
	case 0:
		err = h.file.Grow(int64(off + size))
	case keepSize:
	default:
		err = store.Errorf(syscall.EOPNOTSUPP, "mode %#x is not supported", mode)
	}
	return h.file.node.errno("fallocate", "", err)
}

func (h *filesHandle) Release(context.Context) syscall.Errno {
	h.file.release()
	return 0
}
