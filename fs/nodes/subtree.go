package nodes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"

	"agentfs/core/files"
	"agentfs/core/repo"
)

// Repo returns the open store, so that the rest of the process shares its caches and locks.
func (r *Root) Repo() *repo.Repo { return r.tree.Repo }

// Subtree returns files/name as the top of another mount. It shares the open
// store, the locks and the caches with r.
func (r *Root) Subtree(name string) (gofs.InodeEmbedder, error) {
	top := newFilesTop(name)
	top.tree = r.tree
	if err := top.with(func(*files.Node) error { return nil }); err != nil {
		return nil, fmt.Errorf("files/%s: %w", name, err)
	}
	return top, nil
}

// subtreeTop finds the top of a Subtree by its name, and makes it anew if it has
// been removed. An agent could not: to it the directory still exists.
func subtreeTop(t *files.Tree, name string) (*files.Node, error) {
	ctx := context.Background()
	top, info, err := t.Root().Lookup(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		if top, info, err = t.Root().Mkdir(ctx, name, 0o700); errors.Is(err, fs.ErrExist) {
			top, info, err = t.Root().Lookup(ctx, name)
		}
	}
	if err == nil && info.Type() != syscall.S_IFDIR {
		err = syscall.ENOTDIR
	}
	return top, err
}

// dirChanged ends a request that has made, removed or renamed the directory name in n.
func (n *filesNode) dirChanged(name string, errno syscall.Errno) syscall.Errno {
	if errno == 0 && n.tree.cfg.Observer != nil {
		n.tree.cfg.Observer.DirChanged(n.pathInFiles(name))
	}
	return errno
}

// beforeOpen lets the Observer refuse to have name in n, or with "" n itself, opened for writing.
func (n *filesNode) beforeOpen(ctx context.Context, name string, flags uint32) error {
	if flags&syscall.O_ACCMODE == syscall.O_RDONLY || n.tree.cfg.Observer == nil {
		return nil
	}
	return n.tree.cfg.Observer.BeforeWrite(ctx, n.pathInFiles(name))
}

func (n *filesNode) pathInFiles(name string) string {
	if n.stored == nil {
		return path.Join(n.subtree, name)
	}
	return path.Join(strings.TrimPrefix(n.stored.Path(), "files/"), name)
}
