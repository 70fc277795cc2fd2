package nodes

import (
	"context"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/jsontree"
)

// jsonDir is <output>/, or an object or array in it. It finds its value anew for
// each request, in the cached parse, and so follows changes to the source.
type jsonDir struct {
	dirNode
	find func() (artifacts.Document, error)
	top  bool
}

var (
	_ gofs.NodeLookuper  = (*jsonDir)(nil)
	_ gofs.NodeReaddirer = (*jsonDir)(nil)
)

func (n *node) attachDocument(ctx context.Context, name string, find func() (artifacts.Document, error), out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return n.attachJSONDir(ctx, name, &jsonDir{find: find, top: true}, out)
}

func (n *node) attachJSONDir(ctx context.Context, name string, d *jsonDir, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	d.readOnly = true
	if old, ok := existing[*jsonDir](n, name); ok {
		d = old
	}
	return n.attach(ctx, d, entry{mode: fuse.S_IFDIR, ino: n.ino(name, 0)}, out)
}

func (d *jsonDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	doc, err := d.find()
	if err == nil {
		d.describeDir(out, doc.Modified)
	}
	return d.errno("stat", "", err)
}

func (d *jsonDir) Readdir(context.Context) (gofs.DirStream, syscall.Errno) {
	doc, err := d.find()
	if err != nil {
		return nil, d.errno("list", "", err)
	}
	entries := doc.Entries()
	l := d.list(len(entries))
	for _, e := range entries {
		if e.IsDir {
			l.add(e.Name, fuse.S_IFDIR)
		} else {
			l.add(e.Name, fuse.S_IFREG)
		}
	}
	return l.end(nil)
}

// child finds a name, and gives it as a document of its own too.
func (d *jsonDir) child(name string) (jsontree.Node, artifacts.Document, error) {
	doc, err := d.find()
	if err != nil {
		return jsontree.Node{}, doc, err
	}
	found, err := doc.Lookup(name, d.top)
	doc.Value = found.Value
	return found, doc, err
}

func (d *jsonDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	found, _, err := d.child(name)
	if err != nil && isFinders(name) {
		return nil, syscall.ENOENT
	} else if err != nil {
		return nil, d.errno("lookup", name, err)
	}
	if found.IsDir() {
		return d.attachJSONDir(ctx, name, &jsonDir{find: func() (artifacts.Document, error) {
			_, doc, err := d.child(name)
			return doc, err
		}}, out)
	}
	return d.attachSnapshot(ctx, name, func() (snapshot, error) {
		found, doc, err := d.child(name)
		if err != nil {
			return snapshot{}, err
		}
		return snapshot{found.Size(), doc.Modified, found.Bytes}, nil
	}, out)
}
