package nodes

import (
	"context"
	"io/fs"
	"path"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// removing returns the context for a request that may put something into the trash.
func (t *tree) removing(ctx context.Context) context.Context {
	return t.removers.Context(ctx, func() int { return processOf(int(callerOf(ctx))) })
}

// trashNode is .trash/ or anything below it.
type trashNode struct {
	dirNode
	name string // below .trash/
}

var (
	_ gofs.NodeLookuper   = (*trashNode)(nil)
	_ gofs.NodeReaddirer  = (*trashNode)(nil)
	_ gofs.NodeOpener     = (*trashNode)(nil)
	_ gofs.NodeReadlinker = (*trashNode)(nil)
	_ gofs.FileReader     = (*trashHandle)(nil)
	_ gofs.FileReleaser   = (*trashHandle)(nil)
)

func newTrashNode(name string) *trashNode { return &trashNode{dirNode{readOnly: true}, name} }

func (n *trashNode) Getattr(ctx context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	if n.name == "." {
		return n.describeLike(out, n.tree.store.State(), "trash")
	}
	stamp, err := n.tree.trash.Describe(ctx, n.name)
	stamp.Mode &^= 0o222
	n.describeStamp(out, stamp)
	return n.errno("stat", "", err)
}

func (n *trashNode) Readdir(context.Context) (gofs.DirStream, syscall.Errno) {
	entries, err := n.tree.trash.ReadDir(n.name)
	l := n.list(len(entries))
	for _, e := range entries {
		l.add(e.Name, map[fs.FileMode]uint32{0: fuse.S_IFREG, fs.ModeDir: fuse.S_IFDIR, fs.ModeSymlink: fuse.S_IFLNK}[e.Type])
	}
	return l.end(err)
}

func (n *trashNode) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	c, known := existing[*trashNode](&n.node, name)
	stamp, err := n.tree.trash.Describe(ctx, path.Join(n.name, name))
	if err != nil {
		return nil, n.errno("lookup", name, err)
	}
	if kind := stamp.Mode & syscall.S_IFMT; !known || c.Mode() != kind {
		c = newTrashNode(path.Join(n.name, name))
	}
	return n.attach(ctx, c, entry{mode: stamp.Mode & syscall.S_IFMT, ino: n.ino(name, 0)}, out)
}

func (n *trashNode) Readlink(context.Context) ([]byte, syscall.Errno) {
	target, err := n.tree.trash.Readlink(n.name)
	return []byte(target), n.errno("readlink", "", err)
}

func (n *trashNode) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if isWriting(flags) || flags&syscall.O_TRUNC != 0 {
		return nil, 0, n.errno("open", "", errReadOnly)
	}
	file, err := n.tree.trash.OpenFile(ctx, n.name)
	if err != nil {
		return nil, 0, n.errno("open", "", err)
	}
	return &trashHandle{&n.node, file}, fuse.FOPEN_DIRECT_IO, 0
}

type trashHandle struct {
	node *node
	file trash.Reader
}

func (h *trashHandle) Read(ctx context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	return h.node.read(transcript.ReaderAt(ctx, h.file.Pread), dest, off)
}

func (h *trashHandle) Release(context.Context) syscall.Errno { return toErrno(h.file.Close()) }
