// Package nodes adapts the core packages to FUSE, one kind of node in each file.
package nodes

import (
	"context"
	"log/slog"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/store"
)

// Config describes the tree that NewRoot builds.
type Config struct {
	StoreDir string
	Session  string
	ReadOnly bool
	Portable bool
	Version  string
	Log      *slog.Logger
}

// Root is the top of the mounted tree.
type Root struct {
	fs.Inode
	store *store.Store
}

// NewRoot opens the store.
func NewRoot(cfg Config) (*Root, error) {
	st, err := store.Open(cfg.StoreDir, store.Options{ReadOnly: cfg.ReadOnly, Log: cfg.Log})
	if err != nil {
		return nil, err
	}
	return &Root{store: st}, nil
}

// Getattr shows a directory of the owner's.
func (r *Root) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	out.Mode, out.Owner = 0o700, *fuse.CurrentOwner()
	return 0
}

// Log returns the mount's logger.
func (r *Root) Log() *slog.Logger { return r.store.Log() }

// Close closes the store, once serving has ended.
func (r *Root) Close() error { return r.store.Close() }
