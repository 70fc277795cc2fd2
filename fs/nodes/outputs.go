package nodes

import (
	"context"
	"maps"
	"slices"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/store"
)

var errSessionsOutput = store.Errorf(syscall.EROFS, "it is a session's output; change it under sessions/")

// allOutputsDir is the top-level agent/: the chosen session's outputs, or else
// those of no session and then, read-only, every session's.
type allOutputsDir struct {
	dirNode
	// sharedOnly is set for its .shared/, which lists only the files that belong to
	// no session, so that a copy of the mount can take each once.
	sharedOnly bool
}

const sharedName = ".shared"

func (d *allOutputsDir) spansSessions() bool { return d.tree.cfg.Session == "" && !d.sharedOnly }

// own returns the folder that takes new files.
func (d *allOutputsDir) own() (folderView, error) {
	t := d.tree
	if d.spansSessions() || d.sharedOnly {
		return d.view(artifacts.Shared(t.Store), artifacts.OutputsPart), nil
	}
	s, err := t.Sessions.Get(t.cfg.Session)
	return d.view(artifacts.Of(t.Store, s), artifacts.OutputsPart), err
}

// holder returns the folder in which find, a method of the output index, has name.
func (d *allOutputsDir) holder(name string, find func(string) (artifacts.Folder, bool, error)) (folderView, error) {
	if !d.spansSessions() {
		return d.own()
	}
	folder, ok, err := find(name)
	if err == nil && !ok {
		err = syscall.ENOENT
	}
	v := d.view(folder, artifacts.OutputsPart)
	v.readOnly = folder.Session() != nil
	return v, err
}

// viewFor returns the folder in which name may be made, changed or removed.
func (d *allOutputsDir) viewFor(name string) (folderView, error) {
	if v, err := d.holder(name, d.tree.outputs.Find); err == nil && v.readOnly {
		return v, errSessionsOutput
	}
	return d.own()
}

func (d *allOutputsDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	if v, err := d.own(); err == nil {
		if info, err := v.folder.Stat("."); err == nil {
			d.describeDir(out, info.ModTime())
			out.SetTimeout(store.RecheckAfter)
			return 0
		}
	}
	return d.describeLike(out, d.tree.Store.Root())
}

func (d *allOutputsDir) list(_ context.Context, l *listing) error {
	own, err := d.own()
	if toErrno(err) == syscall.ENOENT { // the chosen session need not exist yet
		return nil
	} else if err != nil {
		return err
	}
	holders, err := d.tree.outputs.List(own.folder, d.spansSessions())
	for _, name := range slices.Sorted(maps.Keys(holders)) {
		folder := holders[name]
		d.view(folder, artifacts.OutputsPart).listName(l, name)
		id, isOutput := artifacts.OutputID(name)
		if _, taken := holders[id]; isOutput && !taken && !d.sharedOnly && folder.LooksLikeJSON(id) {
			l.add(id, fuse.S_IFDIR)
		}
	}
	return err
}

func (d *allOutputsDir) lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	v, err := d.holder(name, d.tree.outputs.Find)
	if err != nil {
		v, err = d.own()
	}
	if err == nil {
		if inode, errno := v.lookup(ctx, name, out); errno != syscall.ENOENT {
			return inode, errno
		}
	}
	if name == sharedName && !d.sharedOnly {
		return d.fixed(ctx, name, fuse.S_IFDIR, func() child { return &allOutputsDir{dirNode{finder: d.finder}, true} }, out)
	}
	document := func() (artifacts.Document, error) {
		v, err := d.holder(name, d.tree.outputs.FindOutput)
		if err != nil {
			return artifacts.Document{}, err
		}
		return d.tree.outputs.Document(v.folder, name)
	}
	return d.attachItem(ctx, name, item{dir: jsonDir{document: document}}, out)
}

func (d *allOutputsDir) Fsync(context.Context, gofs.FileHandle, uint32) syscall.Errno {
	v, err := d.own()
	if err == nil {
		err = v.folder.Sync()
	}
	return d.errno("fsync", "", err)
}
