package fs

import (
	"errors"
	"fmt"
	"os"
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
// the same options. If that process takes no requests, Restart detaches the mount
// and calls start. It returns once the new mount is usable.
func Restart(info Info, program string, start func() error) error {
	_, err := info.Ask()
	switch {
	case err == nil:
		_, err = info.ask(request{Op: opRestart, Program: program}, 0)
		return err
	case !errors.Is(err, ErrNoSocket):
		return fmt.Errorf("%s: %w", info.Mountpoint, err)
	}
	// Only the process that mounted can reach the covered directory beforehand.
	old, err := holdMount(info.Mountpoint)
	if err != nil {
		return err
	}
	defer old.close()
	if err := info.detach(); err != nil {
		return err
	}
	plain, err := os.Open(info.Mountpoint)
	if err != nil {
		return err
	}
	defer plain.Close()
	_ = old.forwardFrom(plain) // without it the mount is only absent for a moment
	if err := start(); err != nil {
		return errors.Join(err, endForwarding(plain))
	}
	return nil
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
