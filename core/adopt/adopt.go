// Package adopt brings an agent's directory into a store, and back out.
//
// Import copies the directory. An Adoption moves it, and leaves a symbolic link or a
// mount in its place, with a Fallback for the time when the mount is down. Restore
// undoes an adoption. All of them copy through internal/merge.
//
// Each can be killed at any moment and run again. Nothing is deleted before its copy
// has been read back and synced.
//
// The daemon calls Sources, Fallback and Follower, so those must never touch a path
// for which store.InOwnMount is true.
//
// It may import agents, redact, repo and what lies below them, and knows nothing of FUSE.
package adopt

import (
	"context"
	"os"

	"agentfs/core/adopt/internal/merge"
	"agentfs/core/files"
	"agentfs/core/repo"
	"agentfs/core/store"
)

// Options are common to Prepare, Import and Restore. All must be set.
type Options struct {
	// MountAt describes the agentfs that is mounted on a path. It is zero if there is none.
	MountAt func(mountpoint string) Mount
	// Reload makes a store's daemons serve its Sources as they now are, and clears its dead mounts.
	Reload func(storeDir string) error
	// Progress is told how many of the directory's bytes are done.
	Progress func(done, total int64)
	// Warn is told of what is left out, or works differently afterwards.
	Warn func(message string)
}

// Mount is an entry of the mount table.
type Mount struct {
	Store string
	// Name is the directory of files/ that it shows, or "" for a whole store.
	Name string
}

// Result says what an Adoption or Restore has done with a directory.
type Result struct {
	// Name is the directory's name in files/.
	Name string
	// Already says that there was nothing to do.
	Already bool
	// Files and Bytes count what the directory holds.
	Files int
	Bytes int64
	// Original is where an adoption has kept the directory as it was, if anywhere.
	Original string
	// InPlace says that the directory is a mount, and not a link.
	InPlace bool
	// SharedWith is a directory that Restore has left adopted under the same Name, or "".
	SharedWith string
	// Kept is the directory, such as files/x.kept, that Restore has left with the files
	// which the agent's cleanup removed, or "".
	Kept string
	// Diverged are the paths of versions that were kept beside another.
	Diverged []string
	// Incomplete are the files that Restore has written without some of their images.
	Incomplete []string
}

// openStore is a store with its files/ tree.
type openStore struct {
	*repo.Repo
	tree *files.Tree
}

func open(storeDir string, readOnly bool) (openStore, error) {
	r, err := repo.Open(storeDir, store.Options{ReadOnly: readOnly})
	if err != nil {
		return openStore{}, err
	}
	tree, err := r.Files()
	if err != nil {
		_ = r.Close()
	}
	return openStore{r, tree}, err
}

func (s openStore) top(ctx context.Context, name string) *merge.Stored {
	return merge.NewStored(ctx, s.Store, s.tree, name)
}

// exists is false for a path in this process's own mount.
func exists(path string) bool {
	if store.InOwnMount(path) {
		return false
	}
	_, err := os.Lstat(path)
	return err == nil
}

// isDir takes a path whose parents are no links.
func isDir(path string) bool {
	if store.IsOwnMountpoint(path) {
		return true
	}
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// linkTarget returns "" unless path, whose parents are no links, is a symbolic link.
func linkTarget(path string) string {
	if store.IsOwnMountpoint(path) {
		return ""
	}
	target, _ := os.Readlink(path)
	return target
}
