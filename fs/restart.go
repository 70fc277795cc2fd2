package fs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

// A restart detaches the old mount, which goes on serving the files that are open
// in it, and then mounts anew. Meanwhile an adopted directory's writes reach the
// plain directory below it, and the main mountpoint holds a symbolic link for
// each top-level name, which forwards to the detached mount.

// setAsidePrefix is before the name of a directory while a link has its place.
const setAsidePrefix = ".during-restart-"

var forwardingTarget = regexp.MustCompile(`^/proc/\d+/fd/\d+/[^/]+$`)

// Restart has the process of a live main mount start program in its place, with
// the same options. It returns once the new mount is usable.
func Restart(info Info, program string) error {
	if _, err := info.Ask(); err != nil {
		return fmt.Errorf("%s: %w", info.Mountpoint, err)
	}
	conn, err := dial(info.daemon)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer redirectFormerSocket(info.daemon)()
	_, err = exchange(conn, request{Op: opRestart, Program: program}, 0)
	return err
}

// redirectFormerSocket replaces the socket of a 2fdb069 daemon with a link to that of
// its successor. That daemon asks there for the process id that it gives to systemd,
// which would otherwise kill the successor when the old process exits.
func redirectFormerSocket(daemon string) (undo func()) {
	former := formerSocketPath(daemon)
	current, err := socketPath(daemon)
	if err != nil || checkPrivate(filepath.Dir(former)) != nil || os.Remove(former) != nil {
		return func() {}
	}
	_ = os.Symlink(current, former)
	return func() {
		if _, err := os.Readlink(former); err == nil { // after a failed restart it is a socket again
			_ = os.Remove(former)
		}
	}
}

// restart is the old process's side. The caller holds mu.
func (s *Server) restart(program string) error {
	if s.opts.Successor == nil {
		return errors.New("the program that made this mount cannot restart it")
	}
	old, err := holdMount(s.main.Mountpoint)
	if err != nil {
		return err
	}
	defer old.close()
	s.leave()
	if err := s.withCovered(old.forwardFrom); err != nil {
		s.log.Warn("the mount will be absent for a moment", "cause", err)
	}
	if err = s.main.detach(); err == nil {
		err = s.opts.Successor.Start(program)
	}
	if err == nil {
		s.log.Info("restarted: this process ends when its last file is closed", "pid", os.Getpid())
		return nil
	}
	if s.opts.Successor.Start(runningProgram()) == nil {
		return fmt.Errorf("%s did not mount, so the earlier program serves again: %w", program, err)
	}
	s.failure = errors.Join(err, s.withCovered(endForwarding))
	return s.failure
}
