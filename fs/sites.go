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

// sites are the adopted and followed directories that a server looks after.
// They change under Server.mu, and requests read them without it.
type sites struct {
	mu        sync.RWMutex // guards served, and keeps a fallback open while it is used
	served    map[adopt.Source]*servedSite
	following atomic.Pointer[following]
}

// servedSite is an adopted directory whose covered writes are being merged.
type servedSite struct {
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
	return func() { cancel(); running.Wait() }
}

// set adds a site or, with nil, removes it.
func (s *sites) set(source adopt.Source, served *servedSite) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.served == nil {
		s.served = map[adopt.Source]*servedSite{}
	}
	s.served[source] = served
	if served == nil {
		delete(s.served, source)
	}
}

// DirChanged repeats a change to a directory of files/ in the covered directory, so
// that an agent finds it there after a crash.
func (s *sites) DirChanged(dir string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	name, below, _ := strings.Cut(dir, "/")
	for source, served := range s.served {
		if source.Name == name {
			served.fallback.Mirror(path.Clean(below))
		}
	}
}

// BeforeWrite keeps a new line from overtaking those that wait in a covered directory.
func (s *sites) BeforeWrite(ctx context.Context, file string) (err error) {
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

func (s *sites) HistoryUsed(ctx context.Context) {
	if f := s.following.Load(); f != nil {
		ctx, cancel := context.WithTimeout(ctx, refreshLimit)
		defer cancel()
		f.Refresh(ctx)
	}
}

// waiting returns what each served directory has yet to merge, by its path.
func (s *sites) waiting() map[string]adopt.Backlog {
	s.mu.RLock()
	defer s.mu.RUnlock()
	backlogs := map[string]adopt.Backlog{}
	for source, served := range s.served {
		backlogs[source.Path], _ = served.fallback.Waiting()
	}
	return backlogs
}

// siteList is this machine's list of sources. With an error, some may be missing.
type siteList struct {
	sources []adopt.Source
	err     error
}

func (s *Server) listSites() (list siteList) {
	if !s.opts.ReadOnly {
		list.sources, list.err = adopt.Sources(s.opts.Store)
	}
	return list
}

// cacheDir returns the directory for the cache of history/, or "" if this process
// would have to reach that through one of its own mounts.
func (l siteList) cacheDir(storeDir string) string {
	dir := history.CacheDir(storeDir)
	covers := func(s adopt.Source) bool { return s.Kind == adopt.InPlace && store.Within(store.RealPath(dir), s.Path) }
	if store.InOwnMount(dir) || slices.ContainsFunc(l.sources, covers) {
		return ""
	}
	return dir
}

// startLinked merges what the main mount has covered. It runs before the mount answers
// requests. reload reports its failures.
func (s *Server) startLinked(list siteList, mountpoint string) {
	for _, source := range list.sources {
		if source.Kind == adopt.Linked && source.Mountpoint == mountpoint {
			_ = s.serveLinked(source)
		}
	}
}

// reload makes what is served match the list. The caller holds mu.
func (s *Server) reload(list siteList) error {
	s.stopFollowing() // it must not walk into a directory that is being mounted on
	err := list.err
	for source, served := range maps.Clone(s.sites.served) {
		unlisted := list.err == nil && !slices.Contains(list.sources, source)
		if unlisted || served.mount != nil && !served.mount.isMounted() {
			err = errors.Join(err, s.stopSite(source, unlisted))
		}
	}
	for _, source := range list.sources {
		var failure error
		switch {
		case s.sites.served[source] != nil:
		case source.Kind == adopt.InPlace:
			failure = s.serveInPlace(source)
		case source.Kind == adopt.Linked && source.Mountpoint == s.main.Mountpoint:
			failure = s.serveLinked(source)
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", source.Path, failure))
		}
	}
	if slices.ContainsFunc(list.sources, adopt.Source.NeedsFollower) {
		err = errors.Join(err, s.startFollowing())
	}
	return err
}

func (s *Server) serveLinked(source adopt.Source) error {
	fallback, err := adopt.OpenFallback(s.root.Repo(), source, s.covered)
	if err == nil {
		s.merge(source, &servedSite{fallback: fallback})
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
	served := &servedSite{release: func() error {
		stopAvoiding()
		return covered.Close()
	}}
	if served.fallback, err = adopt.OpenFallback(s.root.Repo(), source, covered); err != nil {
		return errors.Join(err, served.release())
	}
	served.mount, err = s.connect(info, top, func() {
		unlock()
		s.merge(source, served)
	})
	if err != nil {
		return errors.Join(err, s.closeSite(source, served, false))
	}
	go s.noticeEnd(source, served)
	return nil
}

// merge takes in the covered writes now, and later ones as they come.
func (s *Server) merge(source adopt.Source, served *servedSite) {
	if err := served.fallback.Merge(context.Background()); err != nil {
		s.log.Warn("cannot merge what was written while the mount was down", "directory", source.Path, "cause", err)
	}
	served.stopWatching = background(served.fallback.Watch)
	s.sites.set(source, served)
}

// noticeEnd drops a directory that was unmounted from outside, and mounts again
// one that was aborted.
func (s *Server) noticeEnd(source adopt.Source, served *servedSite) {
	<-served.mount.ended
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sites.served[source] != served {
		return
	}
	aborted := served.mount.isMounted()
	err := s.stopSite(source, false)
	if aborted && err == nil {
		s.log.Warn("the mount was aborted: mounting it again", "directory", source.Path)
		err = s.serveInPlace(source)
	}
	if err != nil {
		s.log.Warn("an adopted directory is not served", "directory", source.Path, "cause", err)
	}
}

// stopSite stops serving a directory. unlisted says that it is no longer adopted.
func (s *Server) stopSite(source adopt.Source, unlisted bool) error {
	return s.closeSite(source, s.sites.served[source], unlisted)
}

func (s *Server) closeSite(source adopt.Source, served *servedSite, unlisted bool) (err error) {
	if served.stopWatching != nil {
		served.stopWatching()
	}
	switch {
	case !unlisted:
		served.fallback.Mirror(".") // other processes make directories too
	case source.Kind == adopt.Linked:
		err = served.fallback.Remove(context.Background())
	}
	if served.mount != nil {
		err = errors.Join(err, served.mount.whereNow().detach())
	}
	s.sites.set(source, nil)
	if served.release != nil {
		err = errors.Join(err, served.release())
	}
	return err
}

// whereNow follows a mount that has moved because a directory above it was renamed.
func (i Info) whereNow() Info {
	mounts, _ := visibleMounts()
	for _, m := range mounts {
		if m.device == i.device && m.daemon == i.daemon && m.Adopted == i.Adopted && path.Base(m.Mountpoint) == path.Base(i.Mountpoint) {
			return m
		}
	}
	return i
}

func (s *Server) stopSites() {
	s.stopFollowing()
	for source := range maps.Clone(s.sites.served) {
		if err := s.stopSite(source, false); err != nil {
			s.log.Warn("cannot release an adopted directory", "directory", source.Path, "cause", err)
		}
	}
}

func (s *Server) startFollowing() error {
	follower, err := adopt.NewFollower(s.root.Repo())
	if err == nil {
		s.sites.following.Store(&following{follower, background(follower.Run)})
	}
	return err
}

func (s *Server) stopFollowing() {
	if f := s.sites.following.Swap(nil); f != nil {
		f.stop()
	}
}
