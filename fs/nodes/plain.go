package nodes

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/transcript"
)

// plainFile is an artifact, an output or a temporary file: stored as it is. The
// node stands for one stored file under one name. After a rename, lookups get
// another node, and this one serves the handles that are open.
type plainFile struct {
	liveFile
	folderEntry
	stored uint64 // its inode on the disk
	open   set[*artifacts.File]
}

var (
	_ gofs.NodeOpener    = (*plainFile)(nil)
	_ gofs.NodeSetattrer = (*plainFile)(nil)
)

// folderEntry is a name in a folder.
type folderEntry struct {
	folder artifacts.Folder
	name   string
}

func (e folderEntry) Stat() (fs.FileInfo, error)   { return e.folder.Stat(e.name) }
func (e folderEntry) Chmod(mode fs.FileMode) error { return e.folder.Chmod(e.name, mode) }

func (e folderEntry) Chtimes(atime, mtime time.Time) error {
	return e.folder.Chtimes(e.name, atime, mtime)
}

func (e folderEntry) describeCopied(n *node, out *fuse.AttrOut) error {
	info, err := e.Stat()
	if err == nil {
		n.describeInfo(out, info)
	}
	return err
}

// plainAttrs is a plain file, open or by name.
type plainAttrs interface {
	attrTarget
	Stat() (fs.FileInfo, error)
}

// with prefers an open file, since that works whatever has become of the name.
func (f *plainFile) with(use func(plainAttrs) error) error {
	for _, file := range f.open.list() {
		if err := use(file); !errors.Is(err, os.ErrClosed) {
			return err
		}
	}
	return use(f.folderEntry)
}

func (f *plainFile) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return f.errno("stat", "", f.with(func(file plainAttrs) error {
		info, err := file.Stat()
		if err == nil {
			f.describeInfo(out, info)
			f.protect(out)
		}
		return err
	}))
}

func (f *plainFile) Setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	var err error
	h, _ := fh.(*plainHandle)
	writers := slices.DeleteFunc(f.open.list(), func(file *artifacts.File) bool { return !file.Writes() })
	switch size, resize := in.GetSize(); {
	case f.readOnly:
		err = errReadOnly
	case resize && h != nil:
		err = h.file.Ftruncate(ctx, int64(size))
	case resize && len(writers) == 1: // macFUSE sends O_TRUNC this way, and the trash must see what follows it
		err = writers[0].Ftruncate(ctx, int64(size))
	case resize:
		err = truncateBy(ctx, f.openToWrite, int64(size))
	}
	if err == nil {
		err = f.with(func(file plainAttrs) error { return applyAttrs(file, in) })
	}
	if err != nil {
		return f.errno("setattr", "", err)
	}
	return f.Getattr(ctx, fh, out)
}

// openToWrite fails if the name has passed to another file.
func (f *plainFile) openToWrite(ctx context.Context) (transcript.Handle, error) {
	file, err := f.folder.Open(ctx, f.name, os.O_WRONLY)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || inodeOf(info) != f.stored {
		_ = file.Close()
		return nil, cmp.Or[error](err, syscall.ESTALE)
	}
	return file, nil
}

func (f *plainFile) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if f.readOnly && isWriting(flags) {
		return nil, 0, f.errno("open", "", errReadOnly)
	}
	file, err := f.folder.Open(ctx, f.name, int(flags)&^(os.O_CREATE|os.O_EXCL))
	if err != nil {
		return nil, 0, f.errno("open", "", err)
	}
	return f.newHandle(file, flags), f.opened(flags), 0
}

func (f *plainFile) newHandle(file *artifacts.File, flags uint32) *plainHandle {
	f.open.add(file)
	return &plainHandle{handle{node: &f.node, file: file, flags: flags, reopen: f.openToWrite}, f}
}

type plainHandle struct {
	handle
	of *plainFile
}

func (h *plainHandle) Release(ctx context.Context) syscall.Errno {
	h.of.open.remove(h.file.(*artifacts.File))
	h.of.released(h.flags)
	return h.handle.Release(ctx)
}
