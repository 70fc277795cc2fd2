// Package repo opens a store once, with its blobs and both transcript engines, so
// that all parts of a process share their caches and in-process locks.
//
//	r, err := repo.Open(dir, store.Options{ReadOnly: true})
//	defer r.Close()
//	entries, err := r.Sessions.List()
//
// It may import store, blobstore, the engines and the trash, and nothing above them.
package repo

import (
	"sync"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/trash"
)

// Repo is an open store. It is safe for concurrent use.
type Repo struct {
	Store *store.Store
	// Blobs are those that sessions refer to, and FileBlobs those of files/.
	Blobs, FileBlobs *blobstore.Store
	Sessions         *sessions.Catalog
	Trash            *trash.Trash

	mu    sync.Mutex // guards files
	files *files.Tree
}

// Open opens the store at dir as store.Open does. It reads no transcript.
func Open(dir string, opts store.Options) (*Repo, error) {
	st, err := store.Open(dir, opts)
	if err != nil {
		return nil, err
	}
	blobs := blobstore.New(st)
	r := &Repo{Store: st, Blobs: blobs, FileBlobs: blobstore.NewForFiles(st), Sessions: sessions.NewCatalog(st, blobs)}
	r.Trash = trash.New(st, r.engineOf)
	return r, nil
}

// engineOf returns the engine that has a path of a mount.
func (r *Repo) engineOf(path string) (trash.Engine, error) {
	if trash.InFiles(path) {
		return r.Files()
	}
	return r.Sessions, nil
}

// Files returns the files/ tree. It is opened on first use, because that creates
// directories and can fail on a full disk. The call after a failure tries again.
func (r *Repo) Files() (*files.Tree, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.files == nil {
		tree, err := files.Open(r.Store)
		if err != nil {
			return nil, err
		}
		r.files = tree
	}
	return r.files, nil
}

// Close closes the store.
func (r *Repo) Close() error { return r.Store.Close() }
