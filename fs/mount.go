// Package fs mounts a store and its adopted directories, and finds, restarts and
// removes mounts. It may import core and fs/nodes.
package fs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"

	"agentfs/core/adopt"
	"agentfs/core/store"
	"agentfs/fs/nodes"
)

// gracePeriod is how long programs may go on using a mount that is shutting down.
const gracePeriod = 2 * time.Second

// Server is a running main mount, with the directories that it serves in place.
type Server struct {
	opts Options
	root *nodes.Root
	log  *slog.Logger
	// connections counts the mounts that the kernel still uses, detached ones included.
	connections sync.WaitGroup
	// notifying is their notifiers' lock.
	notifying sync.RWMutex
	control   *controlSocket
	dirs      directories

	// mu is held while mounts are added or removed. It guards the fields below.
	mu sync.Mutex
	// main does not change once Mount has returned.
	main *connection
	// covered is the plain directory below the main mount.
	covered *adopt.Covered
	// cacheDir is "" if the text of history/ is kept in memory.
	cacheDir string
	// stopCompressing is nil if idle transcripts are left alone.
	stopCompressing func()
	// left is set once the server has given up its mountpoints.
	left bool
	// failure makes Wait fail.
	failure error
}

// connection is one mount in the kernel.
type connection struct {
	Info
	ended chan struct{} // closed when the kernel has closed the connection
}

// Mount mounts a store and returns once the mount is usable. It creates the
// store and the mountpoint if need be, and clears a dead agentfs mount from the
// mountpoint. Unless it is read-only, it also serves this machine's adopted and
// followed directories. The caller must then call Wait.
func Mount(mountpoint string, opts Options) (_ *Server, err error) {
	opts = opts.withDefaults()
	if mountpoint, opts.Store, err = CheckPaths(mountpoint, opts.Store); err != nil {
		return nil, err
	}
	idle, err := compressAfter()
	if err != nil {
		return nil, err
	}
	if err := checkFUSE(); err != nil {
		return nil, err
	}
	removeCreated, err := makeMountpoint(mountpoint)
	if err != nil {
		return nil, err
	}
	s := &Server{opts: opts, dirs: directories{served: map[adopt.Source]*servedDir{}}}
	s.mu.Lock()
	defer s.mu.Unlock()
	info := Info{Mountpoint: mountpoint, Store: opts.Store, ReadOnly: opts.ReadOnly, daemon: daemonID(mountpoint)}
	unlock := lockMountpoint(info)
	defer unlock()
	if err := vacate(mountpoint, opts.Log); err != nil {
		return nil, err
	}
	// The process ends with its mount, so it avoids the mountpoint for good.
	stopAvoiding := store.AvoidMount(mountpoint)
	if err := s.mountMain(info, unlock); err != nil {
		s.left = true
		stopAvoiding()
		removeCreated()
		return nil, err
	}
	if idle > 0 && !opts.ReadOnly {
		s.stopCompressing = background(func(ctx context.Context) { s.compressIdle(ctx, idle) })
	}
	if err := s.reload(); err != nil {
		s.log.Warn("an adopted directory is not served", "cause", err)
	}
	return s, nil
}

// vacate clears dead mounts from the mountpoint, and refuses a live one.
func vacate(mountpoint string, log *slog.Logger) error {
	if cleared, err := clearDead(mountpoint); err != nil {
		return err
	} else if cleared {
		log.Info("cleared a dead mount", "mountpoint", mountpoint)
	}
	if other, err := find(mountpoint); err == nil {
		return fmt.Errorf("%s is already mounted, with the store %s", mountpoint, other.Store)
	}
	return nil
}

// mountMain calls mounted as soon as the mount is in the kernel's table.
func (s *Server) mountMain(info Info, mounted func()) (err error) {
	if err := checkEmpty(info.Mountpoint, info.Store); err != nil {
		return err
	}
	if s.covered, err = adopt.OpenCovered(info.Mountpoint); err != nil {
		return fmt.Errorf("mountpoint: %w", err)
	}
	s.control = &controlSocket{daemon: info.daemon, answer: s.answer}
	sources, _ := s.sources() // reload reports the error
	s.cacheDir = usableCacheDir(info.Store, sources)
	s.root, err = nodes.NewRoot(nodes.Config{
		StoreDir: info.Store, Session: s.opts.Session, ReadOnly: info.ReadOnly, Portable: s.opts.Portable,
		Version: s.opts.Version, Log: s.opts.Log, Observer: &s.dirs,
		CacheDir: s.cacheDir, Socket: s.control.listen,
	})
	if err != nil {
		return errors.Join(err, s.covered.Close())
	}
	s.log = s.root.Log()
	if _, err := s.control.listen(); err != nil {
		s.log.Warn("status, restart and adopt cannot reach this mount", "cause", err)
	}
	s.main, err = s.connect(info, s.root, func() {
		mounted()
		if err := s.withCovered(endForwarding); err != nil {
			s.log.Warn("cannot remove the links of a restart", "cause", err)
		}
		// Linked directories are merged before the first request. reload reports a failure.
		for _, source := range sources {
			if source.Kind == adopt.Linked && source.Mountpoint == info.Mountpoint {
				_ = s.serveLinked(source)
			}
		}
	})
	if err != nil {
		s.control.close()
		s.stopDirs()
		return errors.Join(err, s.covered.Close(), s.root.Close())
	}
	return nil
}

func (s *Server) withCovered(do func(*os.File) error) error { return s.covered.WithDir(".", do) }

// connect mounts top. prepare runs before the first request is answered.
func (s *Server) connect(info Info, top gofs.InodeEmbedder, prepare func()) (*connection, error) {
	kernel := &notifier{waiting: &s.notifying}
	raw, opts := s.opts.fileSystem(info, top, kernel, s.log)
	if s.opts.Portable {
		var err error
		if opts.FsName, err = info.portableSource(); err != nil {
			return nil, err
		}
	}
	open := trackOpenFiles(raw)
	if info.Adopted != "" {
		raw = open
	}
	stopAvoiding := func() {}
	wait, err := startServer(info, raw, opts, kernel, s.root, func() {
		if mounted, err := find(info.Mountpoint); err == nil {
			stopAvoiding = store.AvoidDevice(mounted.device)
		}
		prepare()
	})
	if err != nil {
		stopAvoiding()
		return nil, fmt.Errorf("cannot mount on %s: %w", info.Mountpoint, explainMountError(err))
	}
	c := &connection{ended: make(chan struct{})}
	s.connections.Go(func() {
		wait()
		stopAvoiding()
		open.releaseAll()
		close(c.ended)
	})
	if c.Info, err = find(info.Mountpoint); err != nil {
		return nil, errors.Join(err, unmount(info.Mountpoint, true))
	}
	c.Live = true
	return c, nil
}

// Wait serves until the mount is removed from outside and no program uses it any
// more, or until ctx ends, and then closes the store. When ctx ends, Wait
// unmounts even a busy mount. The process should exit afterwards, which cuts off
// the programs that still hold files.
func (s *Server) Wait(ctx context.Context) error {
	select {
	case <-s.main.ended:
	case <-ctx.Done():
	}
	s.mu.Lock()
	if !s.left {
		s.stopWork()
		s.failure = s.removeMain()
		s.control.close() // only now, since abortIfKilled finds a mount's process by it
		s.handOverDirs()
	}
	err := s.failure
	s.mu.Unlock()

	unused := make(chan struct{})
	go func() {
		s.connections.Wait()
		close(unused)
	}()
	select {
	case <-unused:
	case <-ctx.Done():
		if within(gracePeriod, func() error { <-unused; return nil }) != nil {
			s.log.Warn("stopping while programs still have files open in the mount")
			// For good: the process could not exit while a notification waits for a READ.
			_ = within(gracePeriod, func() error { s.notifying.Lock(); return nil })
		}
	}
	s.control.waitForReplies()
	return errors.Join(err, s.covered.Close(), s.root.Close())
}

// stopWork stops all that is done beside serving the main mount. The caller holds mu.
func (s *Server) stopWork() {
	s.left = true
	if s.stopCompressing != nil {
		s.stopCompressing()
	}
	s.stopDirs()
}

// leave is stopWork, and gives up the socket for a successor.
func (s *Server) leave() {
	s.stopWork()
	s.control.close()
}

func (s *Server) removeMain() error {
	select {
	case <-s.main.ended:
		// `umount -f` on a busy mount closes the connection, and then fails to
		// unmount. The error makes a service start again.
		cleared, err := s.main.clearIfDead()
		if cleared && err == nil {
			return fmt.Errorf("the mount on %s was aborted while in use, as by `umount -f`", s.main.Mountpoint)
		}
		return err
	default:
	}
	if s.main.isMounted() && errors.Is(unmount(s.main.Mountpoint, false), ErrBusy) {
		s.log.Warn("the mount is busy: detaching it", "mountpoint", s.main.Mountpoint)
	}
	return s.main.detach()
}
