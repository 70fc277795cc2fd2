package nodes

import (
	"cmp"
	"context"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

var _ gofs.NodeStatxer = (*node)(nil)

// setBirth has nothing to do, since Linux asks for the birth time with Statx.
func setBirth(*fuse.Attr) {}

// Statx is Getattr with the birth time.
func (n *node) Statx(ctx context.Context, fh gofs.FileHandle, _, _ uint32, out *fuse.StatxOut) syscall.Errno {
	var a fuse.AttrOut
	if errno := n.Operations().(gofs.NodeGetattrer).Getattr(ctx, fh, &a); errno != 0 {
		return errno
	}
	born := cmp.Or(n.birth(ctx), earliest(&a.Attr))
	out.Statx = fuse.Statx{
		Mask: unix.STATX_BASIC_STATS | unix.STATX_BTIME,
		Mode: uint16(a.Mode), Nlink: a.Nlink, Uid: a.Uid, Gid: a.Gid, Size: a.Size, Blocks: a.Blocks, Blksize: a.Blksize,
		Atime: fuse.SxTime{Sec: a.Atime, Nsec: a.Atimensec},
		Mtime: fuse.SxTime{Sec: a.Mtime, Nsec: a.Mtimensec},
		Ctime: fuse.SxTime{Sec: a.Ctime, Nsec: a.Ctimensec},
		Btime: fuse.SxTime{Sec: uint64(born.Unix()), Nsec: uint32(born.Nanosecond())},
	}
	out.SetTimeout(a.Timeout())
	return 0
}

// birth returns when the node's file was made, or zero if that is not known.
func (n *node) birth(ctx context.Context) time.Time {
	switch f := n.Operations().(type) {
	case *filesNode:
		if f.stored != nil {
			return f.stored.Birth(ctx)
		}
	case *sessionDir:
		return f.session.Created()
	case *transcriptFile:
		return f.transcript.Birth()
	case *plainFile:
		return f.folder.Birth(f.name)
	case *folderDir:
		return f.folder.Birth(".")
	}
	return time.Time{}
}
