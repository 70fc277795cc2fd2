package nodes

import (
	"context"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/store"
)

// sessionsDir is sessions/.
type sessionsDir struct{ dirNode }

func (d *sessionsDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return d.describeLike(out, d.tree.Store.Sessions())
}

func (d *sessionsDir) list(_ context.Context, l *listing) error {
	entries, err := d.tree.Sessions.List()
	for _, e := range entries {
		l.add(e.Name, fuse.S_IFDIR)
	}
	return err
}

func (d *sessionsDir) lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	s, err := d.tree.Sessions.Get(name)
	if err != nil {
		return nil, d.errno("lookup", name, err)
	}
	dir, ok := existing[*sessionDir](&d.node, name)
	if !ok || dir.session != s {
		dir = &sessionDir{session: s}
	}
	return d.attachSession(ctx, name, dir, out)
}

func (d *sessionsDir) attachSession(ctx context.Context, name string, dir *sessionDir, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return d.attach(ctx, dir, entry{fuse.S_IFDIR, d.ino(name, 0), store.RecheckAfter}, out)
}

func (d *sessionsDir) Mkdir(ctx context.Context, name string, _ uint32, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	s, err := d.tree.Sessions.Create(ctx, name)
	if err != nil {
		return nil, d.errno("mkdir", name, err)
	}
	return d.attachSession(ctx, name, &sessionDir{session: s, copy: newSessionCopy(ctx)}, out)
}

func (d *sessionsDir) Rmdir(ctx context.Context, name string) syscall.Errno {
	dir, ok := existing[*sessionDir](&d.node, name)
	if !ok {
		return syscall.ENOENT
	}
	return d.errno("rmdir", name, dir.temps().RemoveSession(ctx, d.tree.removal(ctx)))
}

func (*sessionsDir) rename(context.Context, string, *dirNode, string, uint32) error {
	return store.Errorf(syscall.EPERM, "a session keeps its id; fork it to get another")
}
