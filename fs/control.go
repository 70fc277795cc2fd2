package fs

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"time"

	"agentfs/core/adopt"
)

type operation string

const (
	opReport    operation = "report"
	opReload    operation = "reload"
	opRestart   operation = "restart"
	opUnmounted operation = "unmounted"
)

type request struct {
	Op operation
	// Program is the successor, for opRestart.
	Program string
	// Adopted says which mount opUnmounted is about, as Info.Adopted does.
	Adopted string
}

type reply struct {
	Error  string
	Report Report
}

// Report is what the process of a main mount says of itself.
type Report struct {
	Pid     int
	Version string
	// Served has the adopted directories whose covered writes it merges, by their
	// paths, and what is left to merge.
	Served map[string]adopt.Backlog
	// Following says that it keeps the followed directories current.
	Following bool
	// StoreReplaced says that its store has been moved or removed since it was mounted.
	StoreReplaced bool
	// Warnings are the latest records of its log, oldest first.
	Warnings []json.RawMessage
}

// Ask returns the report of the process that serves a mount. It sends the mount
// no request, and fails with ErrNoAnswer after two seconds.
func (i Info) Ask() (Report, error) {
	r, err := i.ask(request{Op: opReport}, answerLimit)
	return r.Report, err
}

// Reload has the process of a main mount read this machine's list of adopted and
// followed directories again. When it returns, that process serves the new ones, and
// no longer those that have left the list.
func Reload(mountpoint string) error {
	info, err := Lookup(mountpoint)
	if err != nil {
		return err
	}
	// A merge may take any time, so first see that the process answers at all.
	if _, err := info.ask(request{Op: opReport}, 5*answerLimit); err != nil {
		return fmt.Errorf("%s: %w", info.Mountpoint, err)
	}
	_, err = info.ask(request{Op: opReload}, 0)
	return err
}

func (s *Server) answer(req request) (r reply) {
	if req.Op == opReport {
		return reply{Report: Report{
			Pid: os.Getpid(), Version: s.opts.Version, Served: s.dirs.waiting(),
			Following: s.dirs.following.Load() != nil, StoreReplaced: s.root.StoreReplaced(), Warnings: s.root.Warnings(),
		}}
	}
	if err := s.change(req); err != nil {
		r.Error = err.Error()
	}
	return r
}

func (s *Server) change(req request) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.left:
		return errors.New("the mount is stopping")
	case req.Op == opReload:
		return s.reload()
	case req.Op == opRestart:
		return s.restart(req.Program)
	case req.Op != opUnmounted:
		return fmt.Errorf("the mount's process does not know %q: run `agentfs restart`", req.Op)
	case req.Adopted == "":
		s.leave()
		s.handOverDirs()
	}
	for source, served := range maps.Clone(s.dirs.served) {
		if served.mount != nil && source.Name == req.Adopted {
			err = errors.Join(err, s.stopDir(served, false))
		}
	}
	return err
}

// handOverDirs lets another daemon of the store serve the directories that this
// one has left. It does not wait for that, since the other may be stopping too.
func (s *Server) handOverDirs() {
	mounts, _ := mountsOf(s.main.Store)
	for _, m := range mounts {
		if m.Adopted == "" {
			_, _ = m.ask(request{Op: opReload}, 100*time.Millisecond)
		}
	}
}
