// Package store opens a store directory and has the file primitives that the rest of
// agentfs shares:
//
//   - Dir confines access through os.Root. Location is for what that lacks: following
//     no link at all, and rename flags.
//   - Dir.WriteFile and File.Publish write atomically and durably, Dir.CreateCopy
//     copies, and Dir.Walk walks.
//   - Stamp tells whether a file has changed.
//   - The locks in lock.go coordinate processes.
//
// Of agentfs it may import only core/internal/wait.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
)

// Options adjust Open. The zero value opens a store for writing and logs nothing.
type Options struct {
	// ReadOnly refuses every change with EROFS. The store must exist.
	ReadOnly bool
	// Maintenance says that the caller adds no work of its own, so that opening a
	// backup for writing does not mark it as in use.
	Maintenance bool
	// Log receives warnings about the store's content.
	Log *slog.Logger
	// Intercept, if set, is called before each disk operation with its name
	// ("create", "write", "sync", "rename"...) and its path in the store. An
	// error that it returns fails the operation.
	Intercept func(op, path string) error
}

// Store is an open store directory. It is safe for concurrent use, also beside
// other processes.
type Store struct {
	path string
	opts Options

	root, blobs, sessions, state *Dir
	unlinked                     *Dir        // only for LockNames
	raised                       atomic.Bool // by RaiseFormat

	marks openMarks
	inUse *os.File // the locked InUseMark, or nil
}

// DefaultDir returns $AGENTFS_STORE, else $XDG_DATA_HOME/agentfs, else
// ~/.local/share/agentfs.
func DefaultDir() (string, error) {
	if dir := os.Getenv("AGENTFS_STORE"); dir != "" {
		return dir, nil
	}
	if data := os.Getenv("XDG_DATA_HOME"); data != "" {
		return filepath.Join(data, "agentfs"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("no default store: %w", err)
	}
	return filepath.Join(home, ".local", "share", "agentfs"), nil
}

// IsDefault reports whether dir is DefaultDir, under any of its names.
func IsDefault(dir string) bool {
	usual, err := DefaultDir()
	return err == nil && RealPath(usual) == RealPath(dir)
}

// Open opens the store at dir and, unless it is read-only, creates what it lacks.
func Open(dir string, opts Options) (*Store, error) {
	path, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	s := &Store{path: path, opts: opts}
	s.root, s.blobs, s.sessions, s.state = s.dir(""), s.dir("blobs"), s.dir("sessions"), s.dir(".agentfs")
	s.unlinked = s.dir(".agentfs/files-unlinked")
	if err := s.prepare(); err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("store %s: %w", path, err)
	}
	_ = s.openMarkFile() // MarkOpen tries again
	if !opts.ReadOnly && !opts.Maintenance {
		s.markInUse()
	}
	return s, nil
}

func (s *Store) prepare() error {
	if !s.opts.ReadOnly {
		if err := os.MkdirAll(s.path, dirMode); err != nil {
			return err
		}
	}
	if _, err := s.root.Stat("."); err != nil {
		return err
	}
	// Blobs and sessions may be links to other disks; our own state may not.
	if info, err := s.root.Lstat(s.state.name); err == nil && !info.IsDir() {
		return Errorf(syscall.ENOTDIR, "%s is not a directory", s.state.name)
	}
	_, err := s.readFormat()
	if s.opts.ReadOnly && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = s.writeFormat()
	}
	if err != nil || s.opts.ReadOnly {
		return err
	}
	for _, d := range []*Dir{s.blobs, s.sessions} {
		if err := os.MkdirAll(d.Path("."), dirMode); err != nil {
			return err
		}
	}
	return nil
}

// Close releases the store's descriptors.
func (s *Store) Close() error {
	if s.inUse != nil {
		_ = s.inUse.Close() // nothing was written to it
	}
	return errors.Join(s.marks.close(), s.root.Close(), s.blobs.Close(), s.sessions.Close(), s.state.Close(), s.unlinked.Close())
}

// Path returns the store's absolute path.
func (s *Store) Path() string { return s.path }

// ReadOnly reports whether the store refuses changes.
func (s *Store) ReadOnly() bool { return s.opts.ReadOnly }

// Log returns the logger for warnings. It is never nil.
func (s *Store) Log() *slog.Logger { return s.opts.Log }

// Root returns the store's own directory.
func (s *Store) Root() *Dir { return s.root }

// Blobs returns blobs/, which may be a symbolic link.
func (s *Store) Blobs() *Dir { return s.blobs }

// Sessions returns sessions/, which may be a symbolic link.
func (s *Store) Sessions() *Dir { return s.sessions }

// State returns .agentfs/.
func (s *Store) State() *Dir { return s.state }

// Scratch returns a file on the store's disk that vanishes when it is closed.
func (s *Store) Scratch() (*File, error) {
	f, err := s.state.CreateTemp(".")
	if err != nil {
		return nil, err
	}
	if err := s.state.Remove(f.name); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// Replaced reports whether the store's path no longer leads to the directory that is open.
func (s *Store) Replaced() bool {
	open, err := s.root.Stat(".")
	now, nowErr := os.Stat(s.path)
	return err == nil && (nowErr != nil || !os.SameFile(open, now))
}
