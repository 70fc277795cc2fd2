package fs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"agentfs/core/adopt"
	"agentfs/core/history"
	"agentfs/core/store"
)

// refreshLimit is how long a use of history/ waits for followed directories to be imported.
const refreshLimit = time.Second

// directories are the adopted and followed directories that a server serves.
// They change under Server.mu, and requests read them without it.
type directories struct {
	mu        sync.RWMutex // guards served, and keeps a fallback open while it is used
	served    map[adopt.Source]*servedDir
	following atomic.Pointer[following]
}

// servedDir is an adopted directory. What is written to its fallback is merged into the store.
type servedDir struct {
	adopt.Source
	fallback     *adopt.Fallback
	stopWatching func()
	// These are nil for a linked directory, which the main mount serves.
	mount   *connection
	release func() error
}

type following struct {
	*adopt.Follower
	stop func()
}

// background runs work until stop is called. stop waits for it to return.
func background(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// set adds a directory or, with nil, removes it.
func (s *directories) set(source adopt.Source, served *servedDir) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.served[source] = served
	if served == nil {
		delete(s.served, source)
	}
}

// DirChanged repeats a change to a directory of files/ in the covered directory, so
// that an agent finds it there after a crash.
func (s *directories) DirChanged(dir string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	name, below, _ := strings.Cut(dir, "/")
	for source, served := range s.served {
		if source.Name == name {
			served.fallback.Mirror(path.Clean(below))
		}
	}
}

// BeforeWrite first merges the lines that a file has in the fallback, so that lines stay in order.
func (s *directories) BeforeWrite(ctx context.Context, file string) (err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	name, below, _ := strings.Cut(file, "/")
	for source, served := range s.served {
		if source.Name == name {
			err = errors.Join(err, served.fallback.BeforeWrite(ctx, below))
		}
	}
	return err
}

func (s *directories) HistoryUsed(ctx context.Context) {
	if f := s.following.Load(); f != nil {
		ctx, cancel := context.WithTimeout(ctx, refreshLimit)
		defer cancel()
		f.Refresh(ctx)
	}
}

// waiting returns what each served directory has yet to merge, by its path.
func (s *directories) waiting() map[string]adopt.Backlog {
	s.mu.RLock()
	defer s.mu.RUnlock()
	backlogs := map[string]adopt.Backlog{}
	for source, served := range s.served {
		backlogs[source.Path], _ = served.fallback.Waiting()
	}
	return backlogs
}

// sources returns the directories to look after. With an error, some may be missing.
func (s *Server) sources() ([]adopt.Source, error) {
	if s.opts.ReadOnly {
		return nil, nil
	}
	return adopt.Sources(s.opts.Store)
}

// usableCacheDir returns the directory for the cache of history/, or "" if this process
// would have to reach that through one of its own mounts.
func usableCacheDir(storeDir string, sources []adopt.Source) string {
	dir := history.CacheDir(storeDir)
	covers := func(s adopt.Source) bool { return s.Kind == adopt.InPlace && store.Within(store.RealPath(dir), s.Path) }
	if store.InOwnMount(dir) || slices.ContainsFunc(sources, covers) {
		return ""
	}
	return dir
}

// reload makes what is served match this machine's list. The caller holds mu.
func (s *Server) reload() error {
	s.stopFollowing() // it must not walk into a directory that is being mounted on
	sources, listErr := s.sources()
	err := listErr
	for source, served := range maps.Clone(s.dirs.served) {
		unlisted := listErr == nil && !slices.Contains(sources, source)
		if unlisted || served.mount != nil && !served.mount.isMounted() {
			err = errors.Join(err, s.stopDir(served, unlisted))
		}
	}
	for _, source := range sources {
		var failure error
		switch {
		case s.dirs.served[source] != nil:
		case source.Kind == adopt.InPlace:
			failure = s.serveInPlace(source)
		case source.Kind == adopt.Linked && source.Mountpoint == s.main.Mountpoint:
			failure = s.serveLinked(source)
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", source.Path, failure))
		}
	}
	if slices.ContainsFunc(sources, adopt.Source.NeedsFollower) {
		err = errors.Join(err, s.startFollowing())
	}
	return err
}

func (s *Server) serveLinked(source adopt.Source) error {
	fallback, err := adopt.OpenFallback(s.root.Repo(), source, s.covered)
	if err == nil {
		s.merge(&servedDir{Source: source, fallback: fallback})
	}
	return err
}

func (s *Server) serveInPlace(source adopt.Source) (err error) {
	info := Info{Store: s.opts.Store, Adopted: source.Name, daemon: s.main.daemon}
	if info.Mountpoint, err = Resolve(source.Path); err != nil {
		return err
	}
	if store.InOwnMount(source.Path) {
		return errors.New("it leads into the mount itself")
	}
	if s.cacheDir != "" && store.Within(store.RealPath(s.cacheDir), info.Mountpoint) {
		return fmt.Errorf("it holds the mount's own cache, %s", s.cacheDir)
	}
	unlock := lockMountpoint(info)
	defer unlock()
	other, err := find(info.Mountpoint)
	if err == nil && other.Store == info.Store && other.Adopted == source.Name && !isDead(info.Mountpoint) {
		return nil // another daemon of this store serves it
	}
	if err := vacate(info.Mountpoint, s.log); err != nil {
		return err
	}
	top, err := s.root.Subtree(source.Name)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(info.Mountpoint, 0o700); err != nil {
		return err
	}
	covered, err := adopt.OpenCovered(info.Mountpoint)
	if err != nil {
		return err
	}
	stopAvoiding := store.AvoidMount(info.Mountpoint)
	served := &servedDir{Source: source, release: func() error {
		stopAvoiding()
		return covered.Close()
	}}
	if served.fallback, err = adopt.OpenFallback(s.root.Repo(), source, covered); err != nil {
		return errors.Join(err, served.release())
	}
	served.mount, err = s.connect(info, top, func() {
		unlock()
		s.merge(served)
	})
	if err != nil {
		return errors.Join(err, s.stopDir(served, false))
	}
	go s.noticeEnd(served)
	return nil
}

// merge merges the fallback into the store, now and whenever it is written to.
func (s *Server) merge(served *servedDir) {
	if err := served.fallback.Merge(context.Background()); err != nil {
		s.log.Warn("cannot merge what was written while the mount was down", "directory", served.Path, "cause", err)
	}
	served.stopWatching = background(served.fallback.Watch)
	s.dirs.set(served.Source, served)
}

// noticeEnd drops a directory that was unmounted from outside, and mounts again
// one that was aborted.
func (s *Server) noticeEnd(served *servedDir) {
	<-served.mount.ended
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dirs.served[served.Source] != served {
		return
	}
	aborted := served.mount.isMounted()
	err := s.stopDir(served, false)
	if aborted && err == nil {
		s.log.Warn("the mount was aborted: mounting it again", "directory", served.Path)
		err = s.serveInPlace(served.Source)
	}
	if err != nil {
		s.log.Warn("an adopted directory is not served", "directory", served.Path, "cause", err)
	}
}

// stopDir stops serving a directory. unlisted says that it is no longer adopted.
func (s *Server) stopDir(served *servedDir, unlisted bool) (err error) {
	if served.stopWatching != nil {
		served.stopWatching()
	}
	switch {
	case !unlisted:
		served.fallback.Mirror(".") // other processes make directories too
	case served.Kind == adopt.Linked:
		err = served.fallback.Remove(context.Background())
	}
	if served.mount != nil {
		err = errors.Join(err, served.mount.whereNow().detach())
	}
	s.dirs.set(served.Source, nil)
	if served.release != nil {
		err = errors.Join(err, served.release())
	}
	return err
}

func (s *Server) stopDirs() {
	s.stopFollowing()
	for source, served := range maps.Clone(s.dirs.served) {
		if err := s.stopDir(served, false); err != nil {
			s.log.Warn("cannot release an adopted directory", "directory", source.Path, "cause", err)
		}
	}
}

func (s *Server) startFollowing() error {
	follower, err := adopt.NewFollower(s.root.Repo())
	if err == nil {
		s.dirs.following.Store(&following{follower, background(follower.Run)})
	}
	return err
}

func (s *Server) stopFollowing() {
	if f := s.dirs.following.Swap(nil); f != nil {
		f.stop()
	}
}
