package nodes

import (
	"context"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/store"
)

var errBelongsInArtifacts = store.Errorf(syscall.EINVAL, "a name like <n>.<tool>.log belongs in artifacts/")

// outputsDir is a session's agent/.
type outputsDir struct{ folderDir }

var (
	_ gofs.NodeLookuper  = (*outputsDir)(nil)
	_ gofs.NodeReaddirer = (*outputsDir)(nil)
	_ renameTarget       = (*outputsDir)(nil)
)

func (d *outputsDir) Readdir(context.Context) (gofs.DirStream, syscall.Errno) {
	listed, err := d.folder.List()
	l, files := d.list(len(listed.Outputs)), d.files()
	for _, name := range listed.Outputs {
		files.list(l, name)
	}
	return l.end(err)
}

func (d *outputsDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if inode, errno := d.files().lookupOutput(ctx, name, out); errno != syscall.ENOENT {
		return inode, errno
	}
	return d.attachDocument(ctx, name, func() (artifacts.Document, error) { return d.tree.library.Document(d.folder, name) }, out)
}

func (d *outputsDir) Create(ctx context.Context, name string, flags, _ uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	return d.files().createOutput(ctx, name, flags, out)
}

func (d *outputsDir) accept(name string) (shelf, error) { return d.files().acceptOutput(name) }

func (v folderView) lookupOutput(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	info, err := v.stat(name)
	if err == nil && (info.IsDir() || artifacts.IsArtifact(name)) {
		err = syscall.ENOENT
	}
	if err != nil {
		return nil, v.dir.errno("lookup", name, err)
	}
	return v.attach(ctx, name, info, out)
}

func (v folderView) createOutput(ctx context.Context, name string, flags uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	pattern, numbered, err := artifacts.OutputPattern(name)
	switch {
	case err != nil:
	case artifacts.IsArtifact(name):
		err = errBelongsInArtifacts
	case numbered:
		return v.create(ctx, name, &pattern, flags, out)
	default:
		return v.create(ctx, name, nil, flags, out)
	}
	return nil, nil, 0, v.dir.errno("create", name, err)
}

func (v folderView) acceptOutput(name string) (shelf, error) {
	if _, numbered, _ := artifacts.OutputPattern(name); numbered {
		return shelf{}, errRenameToPlus
	}
	if artifacts.IsArtifact(name) {
		return shelf{}, errBelongsInArtifacts
	}
	return v.shelf, nil
}
