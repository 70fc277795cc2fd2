package nodes

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

var errBlobFixed = store.Errorf(syscall.EPERM, "a blob cannot be changed, renamed or removed; agentfs gc removes unused ones")

// blobsDir is blobs/: those of sessions and those of files/.
type blobsDir struct{ dirNode }

var (
	_ gofs.NodeOpener    = (*blobFile)(nil)
	_ gofs.NodeSetattrer = (*blobFile)(nil)
)

func (d *blobsDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return d.describeLike(out, d.tree.Store.Blobs())
}

func (d *blobsDir) list(_ context.Context, l *listing) error {
	ofSessions, err := d.tree.Blobs.List()
	ofFiles, filesErr := d.tree.FileBlobs.List()
	hashes := slices.Concat(ofSessions, ofFiles)
	slices.SortFunc(hashes, func(a, b blobstore.Hash) int { return bytes.Compare(a[:], b[:]) })
	for _, h := range slices.Compact(hashes) {
		l.add(h.String(), fuse.S_IFREG)
	}
	return errors.Join(err, filesErr)
}

// lookup also takes <sha256>.<ext>, since viewers go by the extension.
func (d *blobsDir) lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	digits, _, _ := strings.Cut(name, ".")
	hash, ok := blobstore.ParseHash(digits)
	if !ok {
		return d.lookupCopied(ctx, name, out)
	}
	blobs := d.tree.Blobs
	info, err := blobs.Stat(hash)
	if toErrno(err) == syscall.ENOENT {
		blobs = d.tree.FileBlobs
		info, err = blobs.Stat(hash)
	}
	if toErrno(err) == syscall.ENOENT {
		return d.lookupCopied(ctx, name, out)
	} else if err != nil {
		return nil, d.errno("lookup", name, err)
	}
	f, ok := existing[*blobFile](&d.node, name)
	if !ok || f.stored != inodeOf(info) {
		f = &blobFile{blobs: blobs, hash: hash, stored: inodeOf(info)}
	}
	return d.attach(ctx, f, entry{fuse.S_IFREG, d.ino(name, 0), store.RecheckAfter}, out)
}

func inodeOf(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func (d *blobsDir) create(ctx context.Context, name string, flags uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	var want *blobstore.Hash
	if hash, ok := blobstore.ParseHash(name); ok {
		want = &hash
	}
	upload, err := d.tree.Blobs.NewUpload(want)
	if err != nil {
		return nil, nil, 0, d.errno("create", name, err)
	}
	f := &uploadFile{upload: upload}
	inode, errno := d.attach(ctx, f, entry{mode: fuse.S_IFREG, ino: d.ino(name, 0)}, out)
	if errno != 0 {
		_ = upload.Close()
		return nil, nil, 0, errno
	}
	h := &uploadHandle{node: &f.node, blobs: d.tree.Blobs, upload: upload}
	d.tree.copies.made(d.copyKey(ctx, name), h, flags&syscall.O_EXCL != 0 && name[0] == '.')
	return inode, h, fuse.FOPEN_DIRECT_IO, 0
}

func (d *blobsDir) unlink(ctx context.Context, name string) error {
	if _, ok := existing[*copiedFile](&d.node, name); !ok {
		return errBlobFixed
	}
	d.tree.copies.forget(d.copyKey(ctx, name))
	return nil
}

func (d *blobsDir) rename(ctx context.Context, name string, to *dirNode, newName string, _ uint32) error {
	f, ok := existing[*copiedFile](&d.node, name)
	if !ok || to != &d.dirNode {
		return errBlobFixed
	}
	// The content is stored already, so only a name that is a hash can be wrong.
	stored := f.made.(*uploadHandle).stored.Load()
	if want, ok := blobstore.ParseHash(newName); ok && (stored == nil || stored.hash != want) {
		return store.Errorf(syscall.EINVAL, "the content's SHA-256 is not %s", want)
	}
	d.tree.copies.forget(d.copyKey(ctx, name))
	return nil
}

// blobFile is a stored blob. It never changes, so the kernel may cache it; a
// repaired one is another file on the disk, and gets another node.
type blobFile struct {
	node
	blobs   *blobstore.Store
	hash    blobstore.Hash
	stored  uint64 // its inode on the disk
	uploads atomic.Int32
}

func (f *blobFile) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	info, err := f.blobs.Stat(f.hash)
	if err != nil {
		return f.errno("stat", "", err)
	}
	f.describe(out, 0o400, info.Size(), info.ModTime())
	out.SetTimeout(store.RecheckAfter)
	return 0
}

// Setattr lets a program that is writing the blob truncate it, and one that has
// just written it set its mode and times, and does none of that.
func (f *blobFile) Setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	_, resize := in.GetSize()
	if f.uploads.Load() == 0 && (resize || !f.tree.hasJustStored(ctx, f.hash)) {
		return f.errno("setattr", "", errBlobFixed)
	}
	return f.Getattr(ctx, fh, out)
}

func (f *blobFile) Open(_ context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if isWriting(flags) {
		upload, err := f.blobs.NewUpload(&f.hash)
		if err != nil {
			return nil, 0, f.errno("open", "", err)
		}
		f.uploads.Add(1)
		return &uploadHandle{node: &f.node, blobs: f.blobs, upload: upload, rewrites: f}, fuse.FOPEN_DIRECT_IO, 0
	}
	file, err := f.blobs.Open(f.hash)
	if err != nil {
		return nil, 0, f.errno("open", "", err)
	}
	if stamp, err := file.Stamp(); err != nil || stamp.Inode != f.stored {
		// It has been repaired since the lookup, so the node's pages and size are wrong.
		return &blobHandle{&f.node, file}, fuse.FOPEN_DIRECT_IO, 0
	}
	return &blobHandle{&f.node, file}, fuse.FOPEN_KEEP_CACHE | fuse.FOPEN_NOFLUSH, 0
}

type blobHandle struct {
	node *node
	file *store.File
}

func (h *blobHandle) Read(_ context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	return h.node.read(h.file, dest, off)
}

func (h *blobHandle) Release(context.Context) syscall.Errno { return toErrno(h.file.Close()) }
