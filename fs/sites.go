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
)

// refreshLimit is how long a use of history/ waits for followed directories to be imported.
const refreshLimit = time.Second

// sites are the adopted and followed directories that a server looks after.
// They change under Server.mu, and requests read them without it.
type sites struct {
	mu        sync.RWMutex // guards served, and keeps a fallback open while it is used
	served    map[adopt.Site]*servedSite
	following atomic.Pointer[following]
}

// servedSite is an adopted directory whose covered writes are being merged.
type servedSite struct {
	fallback *adopt.Fallback
	stop     func()
	// These are nil for a linked directory, which the main mount serves.
	mount   *connection
	covered *os.Root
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
func (s *sites) set(site adopt.Site, served *servedSite) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.served == nil {
		s.served = map[adopt.Site]*servedSite{}
	}
	if s.served[site] = served; served == nil {
		delete(s.served, site)
	}
}

// DirChanged repeats a change to a directory of files/ in the covered directory, so
// that an agent finds it there after a crash.
func (s *sites) DirChanged(dir string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	name, below, _ := strings.Cut(dir, "/")
	for site, served := range s.served {
		if site.Name == name {
			served.fallback.Mirror(path.Clean(below))
		}
	}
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
	for site, served := range s.served {
		backlogs[site.Path], _ = served.fallback.Waiting()
	}
	return backlogs
}

func (s *Server) listSites() ([]adopt.Site, error) {
	if s.opts.ReadOnly {
		return nil, nil
	}
	return adopt.Sites(s.opts.Store)
}

// startLinked merges what the main mount has covered. reload reports its failures.
func (s *Server) startLinked(mountpoint string) {
	listed, _ := s.listSites()
	for _, site := range listed {
		if site.Kind == adopt.Linked && site.Mountpoint == mountpoint {
			_ = s.serveLinked(site)
		}
	}
}

// reload makes what is served match this machine's list. The caller holds mu.
func (s *Server) reload() error {
	listed, err := s.listSites()
	complete := err == nil // or one that is missing may still be adopted
	for site, served := range maps.Clone(s.sites.served) {
		gone := complete && !slices.Contains(listed, site)
		if gone || served.mount != nil && !served.mount.isMounted() {
			err = errors.Join(err, s.stopSite(site, gone))
		}
	}
	for _, site := range listed {
		var failure error
		switch {
		case s.sites.served[site] != nil:
		case site.Kind == adopt.InPlace:
			failure = s.serveInPlace(site)
		case site.Kind == adopt.Linked && site.Mountpoint == s.main.Mountpoint:
			failure = s.serveLinked(site)
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", site.Path, failure))
		}
	}
	s.stopFollowing()
	if slices.ContainsFunc(listed, func(site adopt.Site) bool { return site.Kind == adopt.Followed }) {
		err = errors.Join(err, s.startFollowing())
	}
	return err
}

func (s *Server) serveLinked(site adopt.Site) error {
	served := new(servedSite)
	if err := s.openFallback(site, served, s.covered); err != nil {
		return err
	}
	s.merge(site, served)
	return nil
}

func (s *Server) serveInPlace(site adopt.Site) (err error) {
	info := Info{Store: s.opts.Store, Adopted: site.Name, daemon: s.main.daemon}
	if info.Mountpoint, err = Resolve(site.Path); err != nil {
		return err
	}
	isServed := func() bool {
		other, err := find(info.Mountpoint)
		return err == nil && other.Store == info.Store && other.Adopted == site.Name && !isDead(info.Mountpoint)
	}
	unlock := lockMountpoint(info)
	defer unlock()
	if isServed() { // by another daemon of this store
		return nil
	}
	if err := vacate(info.Mountpoint, s.log); err != nil {
		return err
	}
	top, err := s.root.Subtree(site.Name)
	if err != nil {
		return err
	}
	served := new(servedSite)
	if err := os.MkdirAll(info.Mountpoint, 0o700); err != nil {
		return err
	}
	if served.covered, err = os.OpenRoot(info.Mountpoint); err != nil {
		return err
	}
	if err := s.openFallback(site, served, served.covered); err != nil {
		return errors.Join(err, served.covered.Close())
	}
	served.mount, err = s.connect(info, top, func() {
		unlock()
		s.merge(site, served)
	})
	if err != nil {
		return errors.Join(err, s.closeSite(site, served, false))
	}
	go s.noticeEnd(site, served)
	return nil
}

func (s *Server) openFallback(site adopt.Site, served *servedSite, covered *os.Root) error {
	st, tree, err := s.root.Files()
	if err == nil {
		served.fallback, err = adopt.OpenFallback(st, tree, site, covered)
	}
	return err
}

// merge takes in the covered writes now, and later ones as they come.
func (s *Server) merge(site adopt.Site, served *servedSite) {
	if err := served.fallback.Merge(context.Background()); err != nil {
		s.log.Warn("cannot merge what was written while the mount was down", "directory", site.Path, "cause", err)
	}
	served.stop = background(served.fallback.Watch)
	s.sites.set(site, served)
}

// noticeEnd drops a directory that was unmounted from outside, and mounts again
// one that was aborted.
func (s *Server) noticeEnd(site adopt.Site, served *servedSite) {
	<-served.mount.ended
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sites.served[site] != served {
		return
	}
	aborted := served.mount.isMounted()
	err := s.stopSite(site, false)
	if aborted && err == nil {
		s.log.Warn("the mount was aborted: mounting it again", "directory", site.Path)
		err = s.serveInPlace(site)
	}
	if err != nil {
		s.log.Warn("an adopted directory is not served", "directory", site.Path, "cause", err)
	}
}

// stopSite stops serving a directory. unlisted says that it is no longer adopted.
func (s *Server) stopSite(site adopt.Site, unlisted bool) error {
	return s.closeSite(site, s.sites.served[site], unlisted)
}

func (s *Server) closeSite(site adopt.Site, served *servedSite, unlisted bool) (err error) {
	if served.stop != nil {
		served.stop()
	}
	switch {
	case !unlisted:
		served.fallback.Mirror(".") // other processes make directories too
	case site.Kind == adopt.Linked:
		err = served.fallback.Remove(context.Background())
	}
	if served.mount != nil {
		err = errors.Join(err, served.mount.detach())
	}
	s.sites.set(site, nil)
	if err = errors.Join(err, served.fallback.Close()); served.covered != nil {
		err = errors.Join(err, served.covered.Close())
	}
	return err
}

func (s *Server) stopSites() {
	s.stopFollowing()
	for site := range maps.Clone(s.sites.served) {
		if err := s.stopSite(site, false); err != nil {
			s.log.Warn("cannot release an adopted directory", "directory", site.Path, "cause", err)
		}
	}
}

func (s *Server) startFollowing() error {
	st, tree, err := s.root.Files()
	if err == nil {
		follower := adopt.NewFollower(st, tree)
		s.sites.following.Store(&following{follower, background(follower.Run)})
	}
	return err
}

func (s *Server) stopFollowing() {
	if f := s.sites.following.Swap(nil); f != nil {
		f.stop()
	}
}
