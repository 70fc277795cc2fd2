package nodes

import (
	"context"
	"io/fs"
	"path"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/trash"
)

// removal returns the batch in the trash for what a request's process removes.
func (t *tree) removal(ctx context.Context) *trash.Removal {
	return t.removals.Of(int(callerOf(ctx)), processOf)
}

// trashEntry is .trash/, or a directory or a file below it.
type trashEntry struct {
	tree *tree
	name string // below .trash/
}

var fileTypes = map[fs.FileMode]uint32{0: fuse.S_IFREG, fs.ModeDir: fuse.S_IFDIR, fs.ModeSymlink: fuse.S_IFLNK}

func (e trashEntry) stat(ctx context.Context) (fileInfo, error) {
	stamp, err := e.tree.Trash.Describe(ctx, e.name)
	return fileInfo{Stamp: stamp}, err
}

func (e trashEntry) modified(ctx context.Context) (time.Time, error) {
	if e.name == "." {
		return e.tree.dirTime(e.tree.Store.State(), "trash")
	}
	info, err := e.stat(ctx)
	return time.Unix(0, info.Modified), err
}

func (e trashEntry) list(_ context.Context, l *listing) error {
	entries, err := e.tree.Trash.ReadDir(e.name)
	for _, entry := range entries {
		l.add(entry.Name, fileTypes[entry.Type])
	}
	return err
}

func (e trashEntry) find(ctx context.Context, name string) (item, error) {
	e.name = path.Join(e.name, name)
	info, err := e.stat(ctx)
	switch info.Mode & syscall.S_IFMT {
	case syscall.S_IFDIR:
		return item{dir: e}, err
	case syscall.S_IFLNK:
		target, err := e.tree.Trash.Readlink(e.name)
		return item{link: &symlink{target: target, modified: time.Unix(0, info.Modified)}}, err
	}
	return item{file: e}, err
}

func (e trashEntry) open(ctx context.Context) (reader, error) {
	file, err := e.tree.Trash.OpenFile(ctx, e.name)
	return describedReader{file, e.stat}, err
}
