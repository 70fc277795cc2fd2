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

// removing returns the context for a request that may put something into the trash.
func (t *tree) removing(ctx context.Context) context.Context {
	return t.removers.Context(ctx, func() int { return processOf(int(callerOf(ctx))) })
}

// trashEntry is .trash/, or a directory or a file below it.
type trashEntry struct {
	tree *tree
	name string // below .trash/
}

var fileTypes = map[fs.FileMode]uint32{0: fuse.S_IFREG, fs.ModeDir: fuse.S_IFDIR, fs.ModeSymlink: fuse.S_IFLNK}

func (e trashEntry) stat(ctx context.Context) (fileInfo, error) {
	stamp, err := e.tree.trash.Describe(ctx, e.name)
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
	entries, err := e.tree.trash.ReadDir(e.name)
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
		target, err := e.tree.trash.Readlink(e.name)
		return item{link: &symlink{target: target, modified: time.Unix(0, info.Modified)}}, err
	}
	return item{file: e}, err
}

func (e trashEntry) open(ctx context.Context) (reader, error) {
	file, err := e.tree.trash.OpenFile(ctx, e.name)
	return trashReader{e, file}, err
}

type trashReader struct {
	trashEntry
	trash.Reader
}
