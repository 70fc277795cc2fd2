package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"agentfs/core/internal/staging"
	"agentfs/core/store"
	"agentfs/core/trash"
)

// Entry is a name in a directory.
type Entry struct {
	Name  string
	Inode uint64
	Type  uint32 // the S_IFMT bits
}

// Lookup returns what a name in the directory stands for.
func (n *Node) Lookup(ctx context.Context, name string) (found *Node, info Info, err error) {
	err = n.child(ctx, name, func(l *store.Location) error {
		for {
			if found, info, err = n.tree.identify(l, position{n, name}); err != nil {
				return err
			}
			if info, err = found.present(ctx, l, info); !errors.Is(err, errMoved) {
				return err
			}
		}
	})
	return found, info, err
}

func openDir(l *store.Location) (*store.File, error) { return l.Open(os.O_RDONLY | unix.O_DIRECTORY) }

// List returns the directory's names, in no particular order.
func (n *Node) List(ctx context.Context) ([]Entry, error) {
	dir, err := n.openWith(ctx, openDir)
	if n.absent(err) || errors.Is(err, ErrRemoved) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	return entriesOf(dir)
}

// List is Node.List for a path below the top. It never waits.
func (t *Tree) List(name string) ([]Entry, error) { return t.list(treeDir + "/" + name) }

// list is List for a path in the state directory.
func (t *Tree) list(name string) (entries []Entry, err error) {
	err = t.dir.At(name, func(l *store.Location) error {
		dir, err := openDir(l)
		if err != nil {
			return err
		}
		defer dir.Close()
		entries, err = entriesOf(dir)
		return err
	})
	return entries, err
}

func entriesOf(dir *store.File) ([]Entry, error) {
	names, err := dir.Readdirnames(-1)
	entries := make([]Entry, 0, len(names))
	for _, name := range names {
		// A directory that can be read and not searched still lists its names.
		var st unix.Stat_t
		if err := unix.Fstatat(int(dir.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW); !errors.Is(err, fs.ErrNotExist) {
			info := InfoOf(&st)
			entries = append(entries, Entry{name, info.Inode, info.Type()})
		}
	}
	return entries, err
}

// absent reports whether err says that a read-only store has no tree yet.
func (n *Node) absent(err error) bool {
	return n == n.tree.root && n.tree.store.ReadOnly() && errors.Is(err, fs.ErrNotExist)
}

// SyncDir flushes the directory's names to the disk.
func (n *Node) SyncDir(ctx context.Context) error {
	dir, err := n.openWith(ctx, openDir)
	if errors.Is(err, ErrRemoved) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// add runs create, and returns what it has made before anyone can rename that.
func (n *Node) add(ctx context.Context, name string, create func(*store.Location) error) (made *Node, info Info, err error) {
	err = n.child(ctx, name, func(l *store.Location) error {
		return n.tree.withNames(ctx, func() error {
			if err = create(l); err == nil {
				made, info, err = n.tree.identify(l, position{n, name})
			}
			return err
		})
	})
	return made, info, err
}

// Mkdir creates a directory with exactly the given permissions, and setgid if its parent is.
func (n *Node) Mkdir(ctx context.Context, name string, mode uint32) (*Node, Info, error) {
	return n.add(ctx, name, func(l *store.Location) error {
		if err := l.Mkdir(); err != nil {
			return err
		}
		if l.InSetgidDir() {
			mode |= unix.S_ISGID
		}
		return l.Chmod(mode & permissionBits)
	})
}

// Symlink creates a symbolic link.
func (n *Node) Symlink(ctx context.Context, target, name string) (*Node, Info, error) {
	return n.add(ctx, name, func(l *store.Location) error { return l.Symlink(target) })
}

// Link gives source a second name in the directory.
func (n *Node) Link(ctx context.Context, source *Node, name string) (made *Node, info Info, err error) {
	// Described first: a wait that ends after the link was made could not fail cleanly.
	shown, err := source.Stat(ctx)
	if at := source.at.Load(); err == nil && at != nil {
		err = source.withLocation(ctx, func(l *store.Location, _ Info) error { return n.tree.prepareName(ctx, l, *at, name) })
	}
	if err != nil {
		return nil, info, err
	}
	for err = errMoved; errors.Is(err, errMoved); {
		err = n.tree.withStoreLock(ctx, func() error {
			return source.withLocation(ctx, func(from *store.Location, _ Info) error {
				made, info, err = n.add(ctx, name, func(to *store.Location) error {
					if who, _, err := identityAt(from); vanished(err) || err == nil && who != source.identity {
						return errMoved
					}
					return from.Link(to)
				})
				return err
			})
		})
	}
	info.Size, info.Mode, info.Mtime = shown.Size, shown.Mode, shown.Mtime
	return made, info, err
}

// Rmdir removes an empty directory. Undoing the whole removal makes it again.
func (n *Node) Rmdir(ctx context.Context, name string, removal *trash.Removal) error {
	n.tree.announceMoves()
	return n.child(ctx, name, func(l *store.Location) error {
		return n.tree.withNames(ctx, func() error {
			stamp, _ := l.Stamp() // Rmdir meets the same error
			err := n.tree.dropName(l, name, func(dropped) error { return l.Rmdir() })
			if err == nil {
				removal.NoteDir(n.tree.store, path.Join(n.Path(), name), stamp.Mode)
			}
			return err
		})
	})
}

// changeName runs change on a name in the directory, under the store's shared lock and the lock on names.
func (n *Node) changeName(ctx context.Context, name string, change func(*store.Location) error) error {
	return n.tree.withStoreLock(ctx, func() error {
		return n.child(ctx, name, func(l *store.Location) error {
			return n.tree.withNames(ctx, func() error { return change(l) })
		})
	})
}

// Rename moves a name to the directory to. A file that replaces another is on
// the disk first.
func (n *Node) Rename(ctx context.Context, name string, to *Node, newName string, mode store.RenameMode) error {
	t := n.tree
	return n.child(ctx, name, func(src *store.Location) error {
		return to.child(ctx, newName, func(dst *store.Location) error {
			if err := t.prepareRename(ctx, src, dst, position{n, name}, mode); err != nil {
				return err
			}
			err := t.prepareName(ctx, src, position{n, name}, newName)
			if err == nil && mode == store.Exchange {
				err = t.prepareName(ctx, dst, position{to, newName}, name)
			}
			if err != nil {
				return err
			}
			var guard trash.Guard
			var moved *Node
			defer func() { guard.Settle(true, moved.startsWith) }()
			return t.withStoreLock(ctx, func() error {
				return t.withNames(ctx, func() (err error) {
					if mode == store.Replace {
						byImport := staging.Holds(path.Join(n.Path(), name)) // which never destroys a file of any kind
						target := path.Join(to.Path(), newName)
						err = t.renameOver(src, dst, target, &guard, byImport)
					} else {
						err = src.Rename(dst, mode)
					}
					if err != nil {
						return err
					}
					moved, _, _ = t.identify(dst, position{to, newName})
					if mode == store.Exchange {
						_, _, _ = t.identify(src, position{n, name})
					}
					return nil
				})
			})
		})
	})
}

// kindAt returns the inode number and the type of what has a name, or zeros.
func kindAt(l *store.Location) identity {
	st, _ := l.Stat()
	info := InfoOf(&st)
	return identity{inode: info.Inode, kind: info.Type()}
}

// prepareRename does what may take long, before any lock is held.
func (t *Tree) prepareRename(ctx context.Context, src, dst *store.Location, from position, mode store.RenameMode) error {
	moved, replaced := kindAt(src).kind, kindAt(dst).kind
	if moved == unix.S_IFDIR || replaced == unix.S_IFDIR {
		t.announceMoves()
	}
	if mode == store.NoReplace || moved != unix.S_IFREG || replaced != unix.S_IFREG {
		return nil
	}
	f, err := t.openAt(ctx, src, from, os.O_RDONLY)
	if errors.Is(err, syscall.EACCES) { // an ordinary file that nobody may open
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	return f.Fsync(ctx)
}
