package nodes

import (
	"context"
	"encoding/binary"
	"hash/fnv"
	"io/fs"
	"sync/atomic"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/store"
)

// node is what every node has.
type node struct {
	gofs.Inode
	tree *tree
	// nameCached is set if the last lookup let the kernel cache the name and the attributes.
	nameCached atomic.Bool
}

// child is a node that a directory can hand to the kernel.
type child interface {
	gofs.InodeEmbedder
	gofs.NodeGetattrer
	base() *node
}

var _ gofs.NodeStatfser = (*node)(nil)

func (n *node) base() *node { return n }

// Statfs shows the store's disk. macOS asks all the time, so it stays one call.
func (n *node) Statfs(_ context.Context, out *fuse.StatfsOut) syscall.Errno {
	var st syscall.Statfs_t
	if err := syscall.Statfs(n.tree.Store.Path(), &st); err != nil {
		return toErrno(err)
	}
	out.FromStatfsT(&st)
	return 0
}

// ino derives a child's inode number from the node's own, so that it is the same
// in every mount. number tells apart files that have had the name.
func (n *node) ino(name string, number uint64) uint64 {
	return deriveIno(n.StableAttr().Ino, name, number)
}

func deriveIno(parent uint64, name string, number uint64) uint64 {
	var numbers [16]byte
	binary.LittleEndian.PutUint64(numbers[:], parent)
	binary.LittleEndian.PutUint64(numbers[8:], number)
	h := fnv.New64a()
	_, _ = h.Write(numbers[:])
	_, _ = h.Write([]byte(name))
	return h.Sum64()>>1 | derivedIno
}

// derivedIno is a bit that keeps those numbers clear of FUSE's own and of files/'s.
const derivedIno = 2

// existing returns the child that the kernel has under name, if it is a T.
func existing[T child](n *node, name string) (found T, ok bool) {
	if inode := n.GetChild(name); inode != nil {
		found, ok = inode.Operations().(T)
	}
	return found, ok
}

// entry describes a child for attach.
type entry struct {
	mode uint32 // the type bits
	ino  uint64
	// keep is how long the kernel may take the name to mean this child.
	keep time.Duration
}

// attach answers a lookup or a creation with c, which is new or from existing.
func (n *node) attach(ctx context.Context, c child, e entry, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	inode := c.EmbeddedInode()
	if c.base().tree == nil {
		c.base().tree = n.tree
		// A generation of its own keeps go-fuse from using an older node instead.
		n.NewInode(ctx, c, gofs.StableAttr{Mode: e.mode, Ino: e.ino, Gen: n.tree.generation.Add(1)})
	}
	var attr fuse.AttrOut
	if errno := c.Getattr(ctx, nil, &attr); errno != 0 {
		return nil, errno
	}
	out.Attr = attr.Attr
	out.SetAttrTimeout(attr.Timeout())
	if !n.tree.cfg.Portable || e.mode == fuse.S_IFDIR {
		out.SetEntryTimeout(e.keep)
	}
	return inode, 0
}

// fixed attaches a child whose name always means the same thing.
func (n *node) fixed(ctx context.Context, name string, mode uint32, build func() child, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	c, ok := existing[child](n, name)
	if f, isFile := c.(*transcriptFile); !ok || isFile && !f.reusable() {
		c = build()
	}
	return n.attach(ctx, c, entry{mode, n.ino(name, 0), store.RecheckAfter}, out)
}

// describe fills in attributes. Of mode it takes the permissions.
func (n *node) describe(out *fuse.AttrOut, mode uint32, size int64, modified time.Time) {
	out.Mode, out.Size, out.Owner, out.Nlink = mode&0o7777, uint64(size), n.tree.owner, 1
	out.SetTimes(&modified, &modified, &modified)
	setBirth(&out.Attr)
	n.setBlocks(out)
}

// describeStamp is describe for something that shows a stored file.
func (n *node) describeStamp(out *fuse.AttrOut, stamp store.Stamp) {
	n.describe(out, stamp.Mode, stamp.Size, time.Unix(0, stamp.Modified))
	changed := time.Unix(0, stamp.Changed)
	out.SetTimes(nil, nil, &changed)
}

// describeInfo is describe for a stored file that shows as it is.
func (n *node) describeInfo(out *fuse.AttrOut, info fs.FileInfo) {
	out.FromStat(info.Sys().(*syscall.Stat_t))
	out.Ino, out.Owner, out.Nlink = 0, n.tree.owner, 1
	setBirth(&out.Attr)
	n.setBlocks(out)
}

// infoOf returns the state that attributes describe.
func infoOf(attr *fuse.Attr) fileInfo {
	return fileInfo{Stamp: store.Stamp{Size: int64(attr.Size), Modified: attr.ModTime().UnixNano(), Changed: attr.ChangeTime().UnixNano()}}
}

// setBlocks keeps cp and tar from taking a file for sparse, and has tools that
// go by the block size use large requests.
func (*node) setBlocks(out *fuse.AttrOut) { out.Blocks, out.Blksize = (out.Size+511)/512, 128<<10 }

// attrTarget takes the changes of a SETATTR other than the size.
type attrTarget interface {
	Chmod(fs.FileMode) error
	Chtimes(atime, mtime time.Time) error
}

// applyAttrs passes over a change of owner: everything is the mounting user's,
// and `cp -p` or `tar` as root should not fail for it.
func applyAttrs(target attrTarget, in *fuse.SetAttrIn) error {
	if mode, ok := in.GetMode(); ok {
		if err := target.Chmod(fs.FileMode(mode).Perm()); err != nil {
			return err
		}
	}
	atime, setA := in.GetATime()
	mtime, setM := in.GetMTime()
	if !setA && !setM {
		return nil
	}
	return target.Chtimes(atime, mtime)
}

func isWriting(flags uint32) bool { return flags&syscall.O_ACCMODE != syscall.O_RDONLY }

// callerOf returns the id of the thread that made a request.
func callerOf(ctx context.Context) uint32 {
	if caller, ok := fuse.FromContext(ctx); ok {
		return caller.Pid
	}
	return 0
}
