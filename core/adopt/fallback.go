package adopt

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"agentfs/core/adopt/internal/merge"
	"agentfs/core/agents"
	"agentfs/core/internal/staging"
	"agentfs/core/repo"
)

// Covered is a plain directory that stays reachable after a mount has covered it.
type Covered = merge.Plain

// OpenCovered opens a directory before it is mounted on. The caller closes it.
func OpenCovered(path string) (*Covered, error) { return merge.OpenPlain(path) }

// Fallback is the plain directory that takes an adopted source's writes while the
// mount is down, and that the mount covers otherwise. It uses only descriptors,
// never a path of a mount. It is safe for concurrent use.
type Fallback struct {
	st    openStore
	entry agents.RegistryEntry
	kind  Kind
	dir   *merge.Plain

	mu sync.Mutex // held during a merge, and while directories are mirrored
	// diskFull says that the last merge ran out of room.
	diskFull atomic.Bool
}

// OpenFallback returns a source's fallback, and gives it the adopted subdirectories.
// covered stays the caller's. It is the source's own directory if that is InPlace,
// and the mountpoint if it is Linked.
func OpenFallback(r *repo.Repo, s Source, covered *Covered) (*Fallback, error) {
	tree, err := r.Files()
	if err != nil {
		return nil, err
	}
	f := newFallback(openStore{r, tree}, s, covered)
	if err := f.dir.MkdirAll("."); err != nil {
		return nil, err
	}
	// The store may be a new one, and an earlier release may have left no entry. A full
	// disk must not keep the directory from being served.
	ctx := context.Background()
	if _, _, err := tree.Root().Mkdir(ctx, s.Name, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		r.Store.Log().Warn("cannot create an adopted directory", "path", "files/"+s.Name, "error", err)
	}
	origin, err := f.st.markOrigin(ctx, s.Name, false)
	if err := errors.Join(err, register(r.Store.Path(), s, origin.ID)); err != nil {
		r.Store.Log().Warn("cannot mark a directory as adopted", "path", "files/"+s.Name, "error", err)
	}
	f.Mirror(".")
	return f, nil
}

func newFallback(st openStore, s Source, covered *Covered) *Fallback {
	_, below := s.covered()
	return &Fallback{st: st, entry: s.entry(st.Store.Path()), kind: s.Kind, dir: covered.Sub(below)}
}

// scanFallback lists dir and what is below it, apart from the spool. It shows each
// directory to watch, if that is set, before it reads it.
func scanFallback(fallback *merge.Plain, dir string, watch func(dir string)) (_ *merge.Listing, err error) {
	all, _ := merge.Scanner{
		Enter: watch,
		Choose: func(dir string, children []string) []string {
			return slices.DeleteFunc(children, func(name string) bool { return dir == "." && name == spoolDir })
		},
		Failed: func(failure error) {
			if _, unfit := errors.AsType[merge.UnfitError](failure); !unfit && !errors.Is(failure, fs.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		},
	}.Scan(fallback, dir)
	return all, err
}

// Merge moves what has been written here into the store, exactly once even if it
// is killed. A transcript's lines are appended to the stored one. Of any other
// file that collides, both versions are kept. A file stays here, out of sight,
// for as long as its writer has it open, and a later Merge takes what that adds.
func (f *Fallback) Merge(ctx context.Context) error {
	_, err := f.merge(ctx, nil)
	return err
}

func (f *Fallback) merge(ctx context.Context, watch func(dir string)) (_ remainder, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer func() { f.diskFull.Store(merge.IsDiskFull(err) || ctx.Err() != nil && f.diskFull.Load()) }()
	found, scanErr := scanFallback(f.dir, ".", watch)
	mirrored := f.mirrored()
	newDirs := slices.DeleteFunc(found.Dirs, func(dir *merge.Item) bool { return dir.Name() == "." || mirrored[dir.Name()] })
	if _, err := f.dir.Stat(spoolDir); err != nil && len(found.Files)+len(newDirs) == 0 {
		return nothing, scanErr
	}
	// During a restart, two daemons have this directory.
	unlock, err := staging.Lock(ctx, f.st.Store, "fallback "+f.entry.Key())
	if err != nil {
		return nothing, err
	}
	defer unlock()
	stored := f.st.top(ctx, f.entry.Name)
	defer stored.RemoveTemps()
	s := spool{dir: f.dir, merger: merge.Into(stored), source: f.entry.Path, log: f.st.Store.Log()}
	dirsErr := f.mergeDirs(ctx, newDirs, mirrored)
	left, err := s.merge(ctx, found.Files, watch)
	return left, errors.Join(scanErr, dirsErr, err)
}

// BeforeWrite comes before a file of the source is opened for writing in the mount. If a
// full disk has left lines of it waiting, it merges them or fails, so that none is overtaken.
func (f *Fallback) BeforeWrite(ctx context.Context, name string) error {
	if !f.diskFull.Load() || !merge.IsLines(name) {
		return nil
	}
	err := f.Merge(context.WithoutCancel(ctx))
	if merge.IsDiskFull(err) && (spool{dir: f.dir}).holds(name) {
		return syscall.ENOSPC
	}
	return nil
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
	watch := func(dir string) {
		_ = f.dir.WithDir(dir, func(open *os.File) error { // the scan reports a failure
			changes.add(open)
			return nil
		})
	}
	var problems problemLog
	for began := time.Now(); ; {
		left, err := f.merge(ctx, watch)
		if ctx.Err() != nil {
			return
		}
		problems.note(f.st.Store.Log(), "writes to "+f.entry.Path+" from while the mount was down are still waiting", err)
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
// source's directory too. It is for a source that is no longer adopted this way.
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
	found, _ := scanFallback(f.dir, ".", nil)
	for _, dir := range slices.Backward(found.Dirs) {
		if dir.Name() != "." || f.kind == Linked {
			_ = f.dir.Remove(dir.Name())
		}
	}
	if f.kind == Linked {
		_ = f.dir.Remove("..") // the mountpoint's files/
	}
}

// Backlog is what has been written to a fallback and is not in the store yet.
type Backlog struct {
	Files int
	Bytes int64
}

// Waiting returns the backlog. It does not wait for a merge.
func (f *Fallback) Waiting() (Backlog, error) { return backlog(f.dir) }

// Waiting returns the backlog of an adopted source whose FallbackDir no mount covers.
func Waiting(s Source) (Backlog, error) {
	dir, err := merge.OpenPlain(s.FallbackDir())
	if errors.Is(err, fs.ErrNotExist) {
		return Backlog{}, nil
	} else if err != nil {
		return Backlog{}, err
	}
	defer dir.Close()
	return backlog(dir)
}

func backlog(fallback *merge.Plain) (Backlog, error) {
	found, scanErr := scanFallback(fallback, ".", nil)
	b, s := Backlog{len(found.Files), found.Bytes}, spool{dir: fallback}
	spooled, _, err := s.list()
	for _, name := range spooled {
		t, _ := s.loadTicket(name) // without it, the whole file counts
		if info, err := fallback.Stat(name); err == nil && info.Size > t.Done {
			b.Files++
			b.Bytes += info.Size - t.Done
		}
	}
	return b, errors.Join(scanErr, err)
}

// mergeUncovered merges the fallback of a source, and with remove takes it away,
// unless a mount covers it: then that is its daemon's work. It writes to the store
// only if files wait.
func (o Options) mergeUncovered(ctx context.Context, storeDir string, s Source, remove bool) error {
	coveredPath, _ := s.covered()
	if o.MountAt(coveredPath).Store != "" || !isDir(s.FallbackDir()) {
		return nil
	}
	covered, err := OpenCovered(coveredPath)
	if err != nil {
		return err
	}
	defer covered.Close()
	waiting, err := Waiting(s)
	if err != nil {
		return err
	}
	needsMerge := waiting.Files > 0 || exists(s.FallbackDir()+"/"+spoolDir)
	st, err := open(storeDir, !needsMerge)
	if err != nil {
		return err
	}
	defer st.Close()
	f := newFallback(st, s, covered)
	if needsMerge {
		err = f.Merge(ctx)
	}
	if err == nil && remove {
		f.removeDirs()
	}
	return err
}
