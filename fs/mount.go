// Package fs mounts a store, and finds and removes mounts.
package fs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"agentfs/fs/nodes"
)

// gracePeriod is how long programs may go on using a mount that is shutting down.
const gracePeriod = 2 * time.Second

// Server is a running mount.
type Server struct {
	info  Info
	root  *nodes.Root
	ended chan struct{} // closed when the kernel has closed the connection
}

// Mount mounts a store and returns once the mount is usable. It creates the
// store and the mountpoint if need be, and clears a dead agentfs mount from the
// mountpoint. The caller must then call Wait.
func Mount(mountpoint string, opts Options) (_ *Server, err error) {
	opts = opts.withDefaults()
	if mountpoint, opts.Store, err = CheckPaths(mountpoint, opts.Store); err != nil {
		return nil, err
	}
	if err := checkFUSE(); err != nil {
		return nil, err
	}
	removeCreated, err := makeMountpoint(mountpoint)
	if err != nil {
		return nil, err
	}
	defer lockParent(mountpoint)()
	if cleared, err := clearDead(mountpoint); err != nil {
		return nil, err
	} else if cleared {
		opts.Log.Info("cleared a dead mount", "mountpoint", mountpoint)
	}
	if other, err := find(mountpoint); err == nil {
		return nil, fmt.Errorf("%s is already mounted, with the store %s", mountpoint, other.Store)
	}
	if err := checkEmpty(mountpoint); err != nil {
		return nil, err
	}
	s, err := serve(mountpoint, opts)
	if err != nil {
		removeCreated()
	}
	return s, err
}

func serve(mountpoint string, opts Options) (*Server, error) {
	root, err := nodes.NewRoot(nodes.Config{
		StoreDir: opts.Store,
		Session:  opts.Session,
		ReadOnly: opts.ReadOnly,
		Portable: opts.Portable,
		Version:  opts.Version,
		Log:      opts.Log,
	})
	if err != nil {
		return nil, err
	}
	wait, err := opts.startServer(mountpoint, root)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot mount on %s: %w", mountpoint, explainMountError(err)), root.Close())
	}
	s := &Server{root: root, ended: make(chan struct{})}
	go func() {
		wait()
		close(s.ended)
	}()
	if s.info, err = find(mountpoint); err != nil {
		return nil, errors.Join(err, unmount(mountpoint, true), root.Close())
	}
	s.info.Live = true
	return s, nil
}

// Info describes the mount.
func (s *Server) Info() Info { return s.info }

// Wait serves until the mount is removed from outside or ctx ends, then closes
// the store. When ctx ends, Wait unmounts even a busy mount. The process should
// exit afterwards, which cuts off the programs that still hold files.
func (s *Server) Wait(ctx context.Context) error {
	var err error
	select {
	case <-s.ended:
		err = s.clearIfAborted()
	case <-ctx.Done():
		err = s.shutDown()
	}
	return errors.Join(err, s.root.Close())
}

// clearIfAborted deals with `umount -f` on a busy mount, which closes the
// connection and then fails to unmount. The error makes a service start again.
func (s *Server) clearIfAborted() error {
	defer lockParent(s.info.Mountpoint)()
	cleared, err := clearDead(s.info.Mountpoint)
	if cleared && err == nil {
		return fmt.Errorf("the mount on %s was aborted while in use, as by `umount -f`", s.info.Mountpoint)
	}
	return err
}

func (s *Server) shutDown() error {
	// After a forced unmount, the mountpoint may hold another process's mount.
	if now, err := find(s.info.Mountpoint); err == nil && now.device == s.info.device {
		err := unmount(now.Mountpoint, false)
		if errors.Is(err, ErrBusy) {
			s.root.Log().Warn("the mount is busy: detaching it", "mountpoint", now.Mountpoint)
			err = unmount(now.Mountpoint, true)
		}
		if err != nil && !s.endsWithin(gracePeriod) {
			return err
		}
	}
	if !s.endsWithin(gracePeriod) {
		s.root.Log().Warn("stopping while programs still have files open in the mount")
	}
	return nil
}

func (s *Server) endsWithin(d time.Duration) bool {
	select {
	case <-s.ended:
		return true
	case <-time.After(d):
		return false
	}
}
