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
	fileNode
	folderEntry
	stored   uint64 // its inode on the disk
	readOnly bool
}

func (t *tree) newPlainFile(e folderEntry, info fs.FileInfo, readOnly bool) *plainFile {
	f := &plainFile{folderEntry: e, stored: inodeOf(info), readOnly: readOnly}
	f.policy = t.policyOutsideFiles(true)
	if t.cfg.Portable && !growsByAppends(e.name) { // see appends.go
		f.policy = cacheAlways
	}
	return f
}

// openFiles returns the files of the node's handles.
func (f *plainFile) openFiles() (open []*artifacts.File) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, h := range f.handles {
		open = append(open, h.reader.(describedReader).Reader.(*artifacts.File))
	}
	return open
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

func (e folderEntry) describeCopied(n *node, out *fuse.AttrOut) error { return n.describeFile(e, out) }

func (n *node) describeFile(file plainAttrs, out *fuse.AttrOut) error {
	info, err := file.Stat()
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
	for _, file := range f.openFiles() {
		if err := use(file); !errors.Is(err, os.ErrClosed) {
			return err
		}
	}
	return use(f.folderEntry)
}

func (f *plainFile) Getattr(ctx context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	err := f.with(func(file plainAttrs) error { return f.describeFile(file, out) })
	if err != nil {
		return f.errno("stat", "", err)
	}
	if f.readOnly {
		out.Mode &^= 0o222
	}
	out.SetTimeout(f.report(ctx, infoOf(&out.Attr)))
	return 0
}

func (f *plainFile) Setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	return f.setattr(ctx, fh, in, out, func() (err error) {
		h, _ := fh.(*handle)
		writers := slices.DeleteFunc(f.openFiles(), func(file *artifacts.File) bool { return !file.Writes() })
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
		if err != nil {
			return err
		}
		return f.with(func(file plainAttrs) error { return applyAttrs(file, in) })
	})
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
	return f.openWith(ctx, flags, func() (transcript.Handle, error) {
		return f.folder.Open(ctx, f.name, int(flags)&^(os.O_CREATE|os.O_EXCL))
	})
}

func (f *plainFile) openWith(ctx context.Context, flags uint32, open func() (transcript.Handle, error)) (gofs.FileHandle, uint32, syscall.Errno) {
	h := &handle{flags: flags, reopen: f.openToWrite}
	fuseFlags, errno := f.openEngine(ctx, h, open, func(context.Context) (fileInfo, error) {
		var out fuse.AttrOut
		err := f.describeFile(h.file.(*artifacts.File), &out)
		return infoOf(&out.Attr), err
	})
	return h, fuseFlags, errno
}
