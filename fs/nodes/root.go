// Package nodes adapts the core packages to FUSE, one kind of node in each file.
package nodes

import (
	"context"
	"encoding/json"
	"log/slog"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// Config describes the tree that NewRoot builds.
type Config struct {
	StoreDir string
	// Session, if set, is the session whose outputs the top-level agent/ shows.
	Session  string
	ReadOnly bool
	// Portable keeps to what macFUSE can do.
	Portable bool
	Version  string
	Log      *slog.Logger
	// CacheDir is for the text of history/. With "" that is kept in memory.
	CacheDir string
	// Observer may be nil.
	Observer Observer
}

// Observer is told of some requests before they are answered.
type Observer interface {
	// DirChanged is given the path in files/ of a directory that was made, removed or renamed.
	DirChanged(path string)
	// HistoryUsed is called for a request in history/ or search/.
	HistoryUsed(context.Context)
}

// Root is the top of the mounted tree.
type Root struct{ topDir }

// NewRoot opens the store. It reads none of its content.
func NewRoot(cfg Config) (*Root, error) {
	t, err := newTree(cfg)
	if err != nil {
		return nil, err
	}
	if cfg.Session != "" {
		switch found, err := t.catalog.Resolve(cfg.Session); toErrno(err) {
		case 0:
			t.cfg.Session = found.Name
		case syscall.ENOENT:
			t.log.Warn("agent/ is empty until the session exists", "session", cfg.Session)
		default:
			_ = t.store.Close()
			return nil, err
		}
	}
	root := new(Root)
	root.tree = t
	return root, nil
}

// Log returns the mount's logger. Its warnings also show in .status.
func (r *Root) Log() *slog.Logger { return r.tree.log }

// Warnings returns the latest warnings, as JSON objects.
func (r *Root) Warnings() []json.RawMessage { return r.tree.warnings.list() }

// TopNames returns the names at the top of a mount, unlisted ones included.
func TopNames() []string {
	names := []string{".status", ".trash"}
	for _, top := range topDirs {
		names = append(names, top.name)
	}
	return names
}

// Close closes the store, once serving has ended.
func (r *Root) Close() error {
	r.tree.history.Close()
	return r.tree.store.Close()
}

type topDir struct{ dirNode }

var (
	_ gofs.NodeLookuper  = (*topDir)(nil)
	_ gofs.NodeReaddirer = (*topDir)(nil)
)

var topDirs = []struct {
	name  string
	build func(*tree) child
}{
	{"agent", func(*tree) child { return new(allOutputsDir) }},
	{"blobs", func(*tree) child { return new(blobsDir) }},
	{"files", func(*tree) child { return new(filesNode) }},
	{"history", newHistoryDir},
	{"search", newSearchDir},
	{"sessions", func(*tree) child { return new(sessionsDir) }},
}

func (d *topDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return d.describeLike(out, d.tree.store.Root(), ".")
}

func (d *topDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if v, ok := d.finderView(name); ok {
		return v.lookup(ctx, name, out)
	}
	if name == ".status" {
		return d.attachSnapshot(ctx, name, d.tree.status, out)
	}
	if name == ".trash" {
		return d.fixed(ctx, name, fuse.S_IFDIR, func() child { return newTrashNode(".") }, out)
	}
	for _, top := range topDirs {
		if top.name == name {
			return d.fixed(ctx, name, fuse.S_IFDIR, func() child { return top.build(d.tree) }, out)
		}
	}
	return nil, syscall.ENOENT
}

func (d *topDir) Readdir(context.Context) (gofs.DirStream, syscall.Errno) {
	l := d.list(len(topDirs))
	for _, top := range topDirs {
		l.add(top.name, fuse.S_IFDIR)
	}
	return l.end(nil)
}

// StoreReplaced reports whether the store's directory has been moved or removed.
func (r *Root) StoreReplaced() bool { return r.tree.store.Replaced() }
