package nodes

import (
	"context"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// lister is a directory.
type lister interface {
	// list adds the entries other than . and .. to l.
	list(ctx context.Context, l *listing) error
	// lookupListed is Lookup for READDIRPLUS. It may fail for any name that would cost
	// too much, and the listing then has that name without attributes.
	lookupListed(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno)
}

// listing is an open directory. go-fuse serializes the calls.
type listing struct {
	dir     *node
	entries []fuse.DirEntry // nil until it is read
	next    uint64
}

var (
	_ gofs.NodeOpendirHandler = (*node)(nil)
	_ gofs.FileReaddirenter   = (*listing)(nil)
	_ gofs.FileLookuper       = (*listing)(nil)
	_ gofs.FileSeekdirer      = (*listing)(nil)
)

func (n *node) OpendirHandle(context.Context, uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	return &listing{dir: n}, 0, 0
}

// add lists a child whose inode number is derived from its name.
func (l *listing) add(name string, mode uint32) { l.addIno(name, mode, l.dir.ino(name, 0)) }

func (l *listing) addIno(name string, mode uint32, ino uint64) {
	l.entries = append(l.entries, fuse.DirEntry{Name: name, Mode: mode, Ino: ino, Off: uint64(len(l.entries) + 1)})
}

func (l *listing) Readdirent(ctx context.Context) (*fuse.DirEntry, syscall.Errno) {
	if l.entries == nil {
		if errno := l.Seekdir(ctx, 0); errno != 0 {
			return nil, errno
		}
	}
	if l.next >= uint64(len(l.entries)) {
		return nil, 0
	}
	l.next++
	return &l.entries[l.next-1], 0
}

// Seekdir lists the directory again at each rewind.
func (l *listing) Seekdir(ctx context.Context, off uint64) syscall.Errno {
	l.next = off
	if off != 0 && l.entries != nil {
		return 0
	}
	parent := &l.dir.Inode
	if _, above := l.dir.Parent(); above != nil {
		parent = above
	}
	l.entries = nil
	l.addIno(".", fuse.S_IFDIR, max(1, l.dir.StableAttr().Ino))
	l.addIno("..", fuse.S_IFDIR, max(1, parent.StableAttr().Ino))
	err := l.dir.Operations().(lister).list(ctx, l)
	if err != nil {
		l.entries = nil
	}
	return l.dir.errno("list", "", err)
}

// Lookup gives up on a file that another process keeps locked.
func (l *listing) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	cancel() // a wait now lasts only its grace period
	return l.dir.Operations().(lister).lookupListed(ctx, name, out)
}
