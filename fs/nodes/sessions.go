package nodes

import (
	"context"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/sessions"
	"agentfs/core/store"
)

// sessionsDir is sessions/.
type sessionsDir struct{ dirNode }

var (
	_ gofs.NodeLookuper  = (*sessionsDir)(nil)
	_ gofs.NodeReaddirer = (*sessionsDir)(nil)
)

func (d *sessionsDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return d.describeLike(out, d.tree.store.Sessions(), ".")
}

func (d *sessionsDir) Readdir(context.Context) (gofs.DirStream, syscall.Errno) {
	entries, err := d.tree.catalog.List()
	l := d.list(len(entries))
	for _, e := range entries {
		l.add(e.Name, fuse.S_IFDIR)
	}
	return l.end(err)
}

func (d *sessionsDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	s, err := d.tree.catalog.Get(name)
	if err != nil {
		return nil, d.errno("lookup", name, err)
	}
	return d.attachSession(ctx, name, s, out)
}

func (d *sessionsDir) attachSession(ctx context.Context, name string, s *sessions.Session, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	dir, ok := existing[*sessionDir](&d.node, name)
	if !ok || dir.session != s {
		dir = &sessionDir{session: s}
	}
	return d.attach(ctx, dir, entry{fuse.S_IFDIR, d.ino(name, 0), store.RecheckAfter}, out)
}

func (d *sessionsDir) Mkdir(ctx context.Context, name string, _ uint32, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	s, err := d.tree.catalog.CreateContext(ctx, name)
	if err != nil {
		return nil, d.errno("mkdir", name, err)
	}
	return d.attachSession(ctx, name, s, out)
}

func (d *sessionsDir) Rmdir(ctx context.Context, name string) syscall.Errno {
	dir, ok := existing[*sessionDir](&d.node, name)
	if !ok {
		return syscall.ENOENT
	}
	return d.errno("rmdir", name, dir.temps().RemoveSession(d.tree.removing(ctx)))
}

func (d *sessionsDir) Rename(_ context.Context, name string, _ gofs.InodeEmbedder, _ string, _ uint32) syscall.Errno {
	return d.errno("rename", name, store.Errorf(syscall.EPERM, "a session keeps its id; fork it to get another"))
}
