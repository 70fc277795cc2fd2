package nodes

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/sessions"
	"agentfs/core/store"
)

// plainFile is an artifact, an output or a temporary file: stored as it is. The
// node stands for one stored file under one name. After a rename, lookups get
// another node, and this one serves the handles that are open.
type plainFile struct {
	liveFile
	shelf    shelf
	name     string
	stored   uint64 // its inode on the disk
	readOnly bool
	handles  set[*plainHandle]
}

var (
	_ gofs.NodeOpener    = (*plainFile)(nil)
	_ gofs.NodeSetattrer = (*plainFile)(nil)
	_ gofs.FileReader    = (*plainHandle)(nil)
	_ gofs.FileWriter    = (*plainHandle)(nil)
	_ gofs.FileFlusher   = (*plainHandle)(nil)
	_ gofs.FileFsyncer   = (*plainHandle)(nil)
	_ gofs.FileReleaser  = (*plainHandle)(nil)
)

func (f *plainFile) is(other *plainFile) bool {
	_, mine, _ := f.shelf.path(f.name, false)
	_, others, _ := other.shelf.path(other.name, false)
	return f.shelf.dir == other.shelf.dir && mine == others && f.stored == other.stored && f.readOnly == other.readOnly
}

// withFile calls use with an open handle's file if there is one, since that
// works whatever has become of the name, and else reports false.
func (f *plainFile) withFile(use func(*store.File) error) (bool, error) {
	for _, h := range f.handles.list() {
		if err := use(h.file); !errors.Is(err, os.ErrClosed) {
			return true, err
		}
	}
	return false, nil
}

func (f *plainFile) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	var info fs.FileInfo
	open, err := f.withFile(func(file *store.File) (err error) {
		info, err = file.Stat()
		return err
	})
	if !open {
		info, err = f.shelf.stat(f.name)
	}
	if err != nil {
		return f.errno("stat", "", err)
	}
	if f.describeInfo(out, info); f.readOnly {
		out.Mode &^= 0o222
	}
	return 0
}

func (f *plainFile) Setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if f.readOnly {
		return f.errno("setattr", "", errReadOnly)
	}
	dir, stored, err := f.shelf.path(f.name, false)
	if size, ok := in.GetSize(); ok && err == nil {
		if h, ok := fh.(*plainHandle); ok {
			err = h.truncate(int64(size))
		} else {
			err = truncatePath(dir, stored, int64(size))
		}
	}
	if err == nil {
		var open bool
		if open, err = f.withFile(func(file *store.File) error { return applyAttrs(openFile{file}, in) }); !open {
			err = applyAttrs(storedPath{dir, stored}, in)
		}
	}
	if err != nil {
		return f.errno("setattr", "", err)
	}
	return f.Getattr(ctx, fh, out)
}

func truncatePath(dir *store.Dir, name string, size int64) error {
	file, err := dir.OpenFile(name, os.O_WRONLY)
	if err != nil {
		return err
	}
	return errors.Join(file.Truncate(size), file.Close())
}

func (f *plainFile) Open(_ context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if f.readOnly && isWriting(flags) {
		return nil, 0, f.errno("open", "", errReadOnly)
	}
	dir, stored, err := f.shelf.path(f.name, false)
	if err != nil {
		return nil, 0, f.errno("open", "", err)
	}
	file, err := dir.OpenFile(stored, storedFlags(flags))
	if err != nil {
		return nil, 0, f.errno("open", "", err)
	}
	return f.newHandle(file, flags), f.opened(flags), 0
}

func (f *plainFile) newHandle(file *store.File, flags uint32) *plainHandle {
	h := &plainHandle{node: f, file: file, flags: flags}
	f.handles.add(h)
	return h
}

// become sends what open handles write from now on to the transcript that this
// file, of the given size, was renamed over.
func (f *plainFile) become(t *sessions.Transcript, size int64) error {
	for _, h := range f.handles.list() {
		if !isWriting(h.flags) {
			continue
		}
		handle, err := t.Open(os.O_WRONLY | int(h.flags)&os.O_APPEND)
		if err != nil {
			return err
		}
		next := &successor{Handle: handle}
		next.end.Store(size)
		if !h.successor.CompareAndSwap(nil, next) { // released just now
			_ = handle.Close()
		}
	}
	return nil
}

// successor is the transcript that a temporary file has become.
type successor struct {
	*sessions.Handle
	end atomic.Int64 // of the file, in its writer's own bytes
}

type plainHandle struct {
	node      *plainFile
	file      *store.File
	flags     uint32
	successor atomic.Pointer[successor]
}

func (h *plainHandle) truncate(size int64) error {
	if s := h.successor.Load(); s != nil && size != s.end.Load() {
		s.end.Store(size)
		return s.Truncate(size)
	}
	return h.file.Truncate(size)
}

func (h *plainHandle) Read(_ context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	if s := h.successor.Load(); s != nil {
		return h.node.read(s, dest, off)
	}
	return h.node.read(h.file, dest, off)
}

func (h *plainHandle) Write(ctx context.Context, data []byte, off int64) (uint32, syscall.Errno) {
	s := h.successor.Load()
	switch {
	case s != nil && s.end.CompareAndSwap(off, off+int64(len(data))):
		return h.node.wrote(s.Write(data))
	case s != nil:
		return h.node.wrote(s.WriteAt(data, off))
	case h.flags&syscall.O_APPEND == 0:
		return h.node.wrote(h.file.WriteAt(data, off))
	case isWriteback(ctx):
		return h.node.wrote(h.node.overwrite(data, off))
	}
	return h.node.wrote(h.file.Write(data)) // the kernel's offset may be stale
}

// overwrite is WriteAt for a handle whose own descriptor can only append.
func (f *plainFile) overwrite(data []byte, off int64) (int, error) {
	dir, stored, err := f.shelf.path(f.name, false)
	if err != nil {
		return 0, err
	}
	file, err := dir.OpenFile(stored, os.O_WRONLY)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if stamp, err := file.Stamp(); err != nil || stamp.Inode != f.stored {
		return 0, cmp.Or[error](err, syscall.ESTALE)
	}
	return file.WriteAt(data, off)
}

func (h *plainHandle) Flush(context.Context) syscall.Errno {
	if s := h.successor.Load(); s != nil {
		return h.node.errno("close", "", s.Flush())
	}
	return 0
}

func (h *plainHandle) Fsync(context.Context, uint32) syscall.Errno {
	if s := h.successor.Load(); s != nil {
		return h.node.errno("fsync", "", s.Sync())
	}
	err := h.file.Sync()
	if err == nil {
		err = h.node.shelf.sync()
	}
	return h.node.errno("fsync", "", err)
}

func (h *plainHandle) Release(context.Context) syscall.Errno {
	h.node.handles.remove(h)
	h.node.released(h.flags)
	if s := h.successor.Swap(new(successor)); s != nil {
		_ = s.Close() // a failure was reported at the last FLUSH
	}
	return toErrno(h.file.Close())
}

// openFile is an open file as the target of a SETATTR.
type openFile struct{ *store.File }

func (f openFile) Chtimes(atime, mtime time.Time) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	now := fuse.ToAttr(info)
	return f.SetTimes(cmp.Or(atime, now.AccessTime()), cmp.Or(mtime, now.ModTime()))
}
