// Package nodes adapts the core packages to FUSE, with a file for each kind of node.
// It holds no rule about what is stored, only those about the kernel. It may import
// core and go-fuse, and not the package fs.
package nodes

import (
	"context"
	_ "embed"
	"encoding/json"
	"log/slog"
	"syscall"
	"time"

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
	// Socket returns the path of the daemon's control socket, for .status.
	Socket func() (string, error)
	// Observer may be nil.
	Observer Observer
}

// Observer is told of some requests before they are answered.
type Observer interface {
	// DirChanged is given the path in files/ of a directory that was made, removed or renamed.
	DirChanged(path string)
	// BeforeWrite is given the path in files/ of a file that is about to be opened for writing, and may refuse that.
	BeforeWrite(ctx context.Context, path string) error
	// HistoryUsed is called for a request in history/ or search/.
	HistoryUsed(context.Context)
}

// Root is the top of the mounted tree.
type Root struct{ dirNode }

// NewRoot opens the store. It reads none of its content.
func NewRoot(cfg Config) (*Root, error) {
	t, err := newTree(cfg)
	if err != nil {
		return nil, err
	}
	if cfg.Session != "" {
		switch found, err := t.Sessions.Resolve(cfg.Session); toErrno(err) {
		case 0:
			t.cfg.Session = found.Name
		case syscall.ENOENT:
			t.log.Warn("agent/ is empty until the session exists", "session", cfg.Session)
		default:
			_ = t.Store.Close()
			return nil, err
		}
	}
	root := &Root{t.keepingFinderFiles(nil, "top")}
	root.tree = t
	return root, nil
}

// Log returns the mount's logger. Its warnings also show in .status.
func (r *Root) Log() *slog.Logger { return r.tree.log }

// Warnings returns the latest warnings, as JSON objects.
func (r *Root) Warnings() []json.RawMessage { return r.tree.warnings.list() }

// Close closes the store, once serving has ended.
func (r *Root) Close() error {
	r.tree.history.Close()
	return r.tree.Store.Close()
}

// StoreReplaced reports whether the store's directory has been moved or removed.
func (r *Root) StoreReplaced() bool { return r.tree.Store.Replaced() }

//go:embed mount_readme.md
var readme []byte

const readmeName = "README.md"

func (t *tree) readme(context.Context) ([]byte, time.Time, error) {
	modified, err := t.dirTime(t.Store.Root(), ".")
	return readme, modified, err
}

// topNames are the directories that are listed at the top of a mount. See Root.lookup.
var topNames = []string{"agent", "blobs", chatName, "files", historyName, "search", "sessions", "usage"}

// TopNames returns the names at the top of a mount, unlisted ones included.
func TopNames() []string { return append([]string{".status", ".trash", readmeName}, topNames...) }

// Getattr implements gofs.NodeGetattrer.
func (r *Root) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return r.describeLike(out, r.tree.Store.Root())
}

func (*Root) list(_ context.Context, l *listing) error {
	l.add(readmeName, fuse.S_IFREG)
	for _, name := range topNames {
		l.add(name, fuse.S_IFDIR)
	}
	return nil
}

func (r *Root) lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	t := r.tree
	var dir child
	switch name {
	case readmeName:
		return r.attachItem(ctx, name, item{file: generated(t.readme), cacheable: true}, out)
	case ".status":
		return r.attachItem(ctx, name, item{file: generated(t.status)}, out)
	case ".trash":
		return r.attachItem(ctx, name, item{dir: trashEntry{t, "."}, cacheable: true}, out)
	case historyName, chatName:
		return r.attachItem(ctx, name, item{dir: historyDir{t, name}, cacheable: true}, out)
	case "search":
		return r.attachItem(ctx, name, item{dir: searchDir{unlistedDir{t}}, cacheable: true}, out)
	case "usage":
		return r.attachItem(ctx, name, item{dir: &usageDir{unlistedDir: unlistedDir{t}}}, out)
	case "agent":
		dir = &allOutputsDir{dirNode: t.keepingFinderFiles(nil, name)}
	case "blobs":
		dir = &blobsDir{t.keepingFinderFiles(nil, name)}
	case "files":
		dir = newFilesTop("")
	case "sessions":
		dir = &sessionsDir{t.keepingFinderFiles(nil, name)}
	default:
		return nil, syscall.ENOENT
	}
	return r.fixed(ctx, name, fuse.S_IFDIR, func() child { return dir }, out)
}
