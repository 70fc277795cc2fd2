package adopt

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"agentfs/core/files"
	"agentfs/core/internal/staging"
	"agentfs/core/store"
)

// Fallback is the plain directory that takes an adopted site's writes while the
// mount is down, and that the mount covers otherwise. It uses only descriptors,
// never a path of a mount. It is safe for concurrent use.
type Fallback struct {
	st    *store.Store
	tree  *files.Tree
	entry entry
	root  *os.Root
	// mountpoint is the caller's, and nil unless the site is Linked.
	mountpoint *os.Root

	mu sync.Mutex // held during a merge, and while directories are mirrored
}

// OpenFallback opens a site's fallback, and gives it the adopted subdirectories.
// covered was opened before the mount, and stays the caller's: the site's own
// directory if it is InPlace, and the mountpoint if it is Linked.
func OpenFallback(st *store.Store, tree *files.Tree, s Site, covered *os.Root) (*Fallback, error) {
	f, err := openFallback(st, tree, s, covered)
	if err != nil {
		return nil, err
	}
	// A full disk must not keep the directory from being served.
	if _, err := newMerger(st, tree, s.Name).mark(context.Background(), false); err != nil {
		st.Log().Warn("cannot mark a directory as adopted", "path", "files/"+s.Name, "error", err)
	}
	f.Mirror(".")
	return f, nil
}

func openFallback(st *store.Store, tree *files.Tree, s Site, covered *os.Root) (_ *Fallback, err error) {
	f, name := &Fallback{st: st, tree: tree, entry: entry{Store: realPath(st.Path()), Path: s.Path, Name: s.Name}}, "."
	if s.Kind == Linked {
		f.mountpoint, name = covered, path.Join("files", s.Name)
		if err := covered.MkdirAll(name, 0o700); err != nil {
			return nil, err
		}
	}
	f.root, err = covered.OpenRoot(name)
	return f, err
}

// Close releases the directory.
func (f *Fallback) Close() error { return f.root.Close() }

// contents is what a fallback holds, apart from its spool.
type contents struct {
	dirs  []string // each after its parent
	files []*item  // symbolic links too
}

// walk lists dir and what is below it. It shows each directory to opened before it reads it.
func (c *contents) walk(root *os.Root, dir string, opened func(*os.File)) error {
	d, err := root.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer d.Close()
	opened(d)
	c.dirs = append(c.dirs, dir)
	names, err := d.Readdirnames(-1)
	slices.Sort(names)
	for _, base := range names {
		var st unix.Stat_t
		name := path.Join(dir, base)
		if name == spoolDir || unix.Fstatat(int(d.Fd()), base, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
			continue
		}
		switch info := files.InfoOf(&st); info.Type() {
		case unix.S_IFDIR:
			err = errors.Join(err, c.walk(root, name, opened))
		case unix.S_IFREG, unix.S_IFLNK:
			c.files = append(c.files, &item{Info: info, names: []string{name}})
		}
	}
	return err
}

func unwatched(*os.File) {}

// Merge moves what has been written here into the store, exactly once even if it
// is killed. A transcript's lines are appended to the stored one. Of any other
// file that collides, both versions are kept. A file stays here, out of sight,
// for as long as its writer has it open, and a later Merge takes what that adds.
func (f *Fallback) Merge(ctx context.Context) error {
	_, err := f.merge(ctx, unwatched)
	return err
}

func (f *Fallback) merge(ctx context.Context, opened func(*os.File)) (left remainder, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var found contents
	walkErr := found.walk(f.root, ".", opened)
	mirrored := f.mirrored()
	newDirs := slices.DeleteFunc(found.dirs, func(dir string) bool { return dir == "." || mirrored[dir] })
	if _, err := f.root.Lstat(spoolDir); err != nil && len(found.files)+len(newDirs) == 0 {
		return nothing, walkErr
	}
	// During a restart, two daemons have this directory.
	unlock, err := staging.Lock(ctx, f.st, "fallback "+f.entry.key())
	if err != nil {
		return nothing, err
	}
	defer unlock()
	m := newMerger(f.st, f.tree, f.entry.Name)
	defer m.close()
	err = errors.Join(walkErr, f.mergeDirs(m, newDirs, mirrored))
	left, spoolErr := spool{f.root, f.entry.Path}.merge(ctx, m, found.files, opened)
	return left, errors.Join(err, spoolErr)
}

const (
	// watchPause lets a burst of writes end, and a closed file be released.
	watchPause = 300 * time.Millisecond
	pollPause  = time.Second
	retryPause = 10 * time.Second
)

// Watch merges what is written here behind the mount, through descriptors and
// working directories from before it, until ctx ends.
func (f *Fallback) Watch(ctx context.Context) {
	changes := watchChanges()
	defer changes.close()
	var problems problemLog
	for began := time.Now(); ; {
		left, err := f.merge(ctx, changes.add)
		if ctx.Err() != nil {
			return
		}
		problems.note(f.st.Log(), "writes to "+f.entry.Path+" from while the mount was down are still waiting", err)
		signal, poll := changes.signal(), (<-chan time.Time)(nil)
		switch {
		case err != nil:
			signal, poll = nil, time.After(retryPause)
		case left == unfinishedLine, !changes.complete() && (left == openFile || time.Since(began) < 5*pollPause):
			poll = time.After(pollPause)
		}
		select {
		case <-signal:
			sleep(ctx, watchPause)
		case <-poll:
		case <-ctx.Done():
			return
		}
	}
}

// Remove merges a last time and takes the subdirectories away, and a Linked
// site's directory too. It is for a site that is no longer adopted this way.
func (f *Fallback) Remove(ctx context.Context) error {
	if err := f.Merge(ctx); err != nil {
		return err
	}
	f.removeDirs()
	return nil
}

// removeDirs leaves the directories that are not empty.
func (f *Fallback) removeDirs() {
	f.mu.Lock()
	defer f.mu.Unlock()
	var found contents
	_ = found.walk(f.root, ".", unwatched)
	for _, dir := range slices.Backward(found.dirs) {
		_ = f.root.Remove(dir)
	}
	if f.mountpoint != nil {
		_ = f.mountpoint.Remove(path.Join("files", f.entry.Name))
		_ = f.mountpoint.Remove("files")
	}
}

// Backlog is what has been written to a fallback and is not in the store yet.
type Backlog struct {
	Files int
	Bytes int64
}

// Waiting returns the backlog. It does not wait for a merge.
func (f *Fallback) Waiting() (Backlog, error) { return backlog(f.root) }

// Waiting returns the backlog of a site whose FallbackDir no mount covers.
func Waiting(s Site) (Backlog, error) {
	if s.Kind == Followed {
		return Backlog{}, nil
	}
	root, err := os.OpenRoot(s.FallbackDir())
	if errors.Is(err, fs.ErrNotExist) {
		return Backlog{}, nil
	} else if err != nil {
		return Backlog{}, err
	}
	defer root.Close()
	return backlog(root)
}

func backlog(root *os.Root) (Backlog, error) {
	var found contents
	walkErr := found.walk(root, ".", unwatched)
	b, err := spool{root: root}.backlog()
	for _, it := range found.files {
		b.Files, b.Bytes = b.Files+1, b.Bytes+it.contentSize()
	}
	return b, errors.Join(walkErr, err)
}

// mergeUncovered merges the fallback of a site, and with remove takes it away,
// unless a mount covers it: then that is its daemon's work. It writes to the store
// only if files wait.
func mergeUncovered(storeDir string, s Site, remove bool, opts Options) error {
	covered := s.Path
	if s.Kind == Linked {
		covered = s.Mountpoint
	}
	if opts.StoreAt(covered) != "" || !isDir(s.FallbackDir()) {
		return nil
	}
	root, err := os.OpenRoot(covered)
	if err != nil {
		return err
	}
	defer root.Close()
	waiting, err := Waiting(s)
	if err != nil {
		return err
	}
	needsMerge := waiting.Files > 0 || exists(path.Join(s.FallbackDir(), spoolDir))
	st, tree, err := openTree(storeDir, !needsMerge)
	if err != nil {
		return err
	}
	defer st.Close()
	f, err := openFallback(st, tree, s, root)
	if err != nil {
		return err
	}
	defer f.Close()
	if needsMerge {
		err = f.Merge(context.Background())
	}
	if err == nil && remove {
		f.removeDirs()
	}
	return err
}
