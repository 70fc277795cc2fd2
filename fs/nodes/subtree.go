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
		dir := n.subtree
		if n.stored != nil {
			dir = strings.TrimPrefix(n.stored.Path(), "files/")
		}
		n.tree.cfg.Observer.DirChanged(path.Join(dir, name))
	}
	return errno
}
