package nodes

import (
	"context"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/store"
)

var errAllDigits = store.Errorf(syscall.EINVAL, "an all-digit name stands for artifact://<n>; a new artifact is named like +.bash.log")

// artifactsDir is a session's artifacts/.
type artifactsDir struct{ folderDir }

var (
	_ gofs.NodeLookuper  = (*artifactsDir)(nil)
	_ gofs.NodeReaddirer = (*artifactsDir)(nil)
	_ renameTarget       = (*artifactsDir)(nil)
)

func (d *artifactsDir) Readdir(context.Context) (gofs.DirStream, syscall.Errno) {
	listed, err := d.folder.List()
	l, files := d.list(len(listed.Others)), d.files()
	for _, e := range listed.Others {
		files.shelf.list(l, e.Name)
	}
	return l.end(err)
}

func (d *artifactsDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	files := d.files()
	info, err := files.stat(name)
	switch {
	case err == nil && info.IsDir():
		return files.attachDir(ctx, name, info, out)
	case err == nil:
		return files.attach(ctx, name, info, out)
	case toErrno(err) == syscall.ENOENT && artifacts.IsNumber(name):
		var target string
		if target, err = d.folder.Artifact(name); err == nil {
			info, err = files.stat(target)
		}
		if err == nil {
			return files.attachFile(ctx, name, &plainFile{shelf: files.shelf, name: target, readOnly: true}, info, out)
		}
	}
	return nil, d.errno("lookup", name, err)
}

func (d *artifactsDir) Create(ctx context.Context, name string, flags, _ uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	pattern, numbered, err := artifacts.ArtifactPattern(name)
	switch {
	case err != nil:
	case numbered:
		return d.files().create(ctx, name, &pattern, flags, out)
	case artifacts.IsNumber(name):
		err = errAllDigits
	default:
		return d.files().create(ctx, name, nil, flags, out)
	}
	return nil, nil, 0, d.errno("create", name, err)
}

func (d *artifactsDir) accept(name string) (shelf, error) {
	if _, numbered, _ := artifacts.ArtifactPattern(name); numbered {
		return shelf{}, errRenameToPlus
	}
	if artifacts.IsNumber(name) {
		return shelf{}, errAllDigits
	}
	return d.files().shelf, nil
}

// isAlias reports whether a name that the kernel has found is an artifact's number.
func (d *artifactsDir) isAlias(name string) bool {
	f, ok := existing[*plainFile](&d.node, name)
	return ok && f.readOnly
}

func (d *artifactsDir) Unlink(ctx context.Context, name string) syscall.Errno {
	if d.isAlias(name) {
		return d.errno("unlink", name, errReadOnly)
	}
	return d.folderDir.Unlink(ctx, name)
}

func (d *artifactsDir) Rename(ctx context.Context, name string, newParent gofs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	if d.isAlias(name) {
		return d.errno("rename", name, errReadOnly)
	}
	return d.folderDir.Rename(ctx, name, newParent, newName, flags)
}

func (d *artifactsDir) Mkdir(ctx context.Context, name string, _ uint32, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	files, err := d.accept(name)
	if err != nil {
		return nil, d.errno("mkdir", name, err)
	}
	return files.mkdir(ctx, name, out)
}

func (d *artifactsDir) Rmdir(_ context.Context, name string) syscall.Errno {
	return d.files().rmdir(name)
}
