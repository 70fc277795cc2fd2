package sessions

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"weak"

	"github.com/google/uuid"

	"agentfs/core/store"
)

// Session is one stored session. It follows its file when that is moved.
type Session struct {
	catalog *Catalog
	id      string
	base    string // the file's name without .jsonl
	created time.Time
	file    atomic.Pointer[string]
	main    *Transcript

	mu sync.Mutex // guards the rest
	// subagents does not keep a transcript that nobody else has.
	subagents map[string]weak.Pointer[Transcript]
	// vacated counts, by name, the transcripts that were known and have left it.
	vacated map[string]int
}

func (c *Catalog) newSession(file string) *Session {
	s := &Session{catalog: c}
	s.file.Store(&file)
	s.main = s.newTranscript("")
	return s
}

// Transcript returns the session's own transcript.
func (s *Session) Transcript() *Transcript { return s.main }

// ID returns the id in the session's file name.
func (s *Session) ID() string { return s.id }

// Created returns the time in the file's name or, where it has none, its mtime.
func (s *Session) Created() time.Time { return s.created }

// File returns where the session was last seen, relative to the store's sessions/.
func (s *Session) File() string { return *s.file.Load() }

func (s *Session) project() string { return path.Dir(s.File()) }

func artifactDir(file string) string { return strings.TrimSuffix(file, fileSuffix) }

// atFile calls do with the session's file, and again for as long as that fails
// because another process has just moved it.
func (s *Session) atFile(do func(file string) error) error {
	for {
		version := s.catalog.version.Load()
		err := do(s.File())
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := s.catalog.refresh(true); err != nil {
			return err
		}
		if version == s.catalog.version.Load() {
			return do(s.File()) // it may have been there and back
		}
	}
}

// at calls do with the name below sessions/ of a path in the artifact directory or,
// for "", of the session's own file. It retries if that fails because the session moved.
func (s *Session) at(name string, do func(stored string) error) error {
	if name == "" {
		return s.atFile(do)
	}
	return s.InArtifactDir(func(dir string) error { return do(path.Join(dir, name)) })
}

// stamp takes a name as at does.
func (s *Session) stamp(name string) (stamp store.Stamp, err error) {
	err = s.at(name, func(stored string) (err error) {
		stamp, err = s.catalog.dir.Stamp(stored)
		return err
	})
	return stamp, err
}

// Stat returns the stored file's stamp, without reading it.
func (s *Session) Stat() (store.Stamp, error) { return s.stamp("") }

// InArtifactDir calls do with the session's artifact directory, relative to the
// store's sessions/. If do then misses a file while a move may have been under
// way, it is called again with moves held off. It must not use the catalog.
func (s *Session) InArtifactDir(do func(dir string) error) error {
	c := s.catalog
	if _, err := s.Stat(); err != nil {
		return err
	}
	version := c.version.Load()
	err := do(artifactDir(s.File()))
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_, noMove := c.store.State().Stamp(moveJournal)
	if _, moved := c.dir.Stamp(s.File()); noMove != nil && moved == nil && !c.announced() && version == c.version.Load() {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), stalledAfter)
	defer cancel()
	unlock, lockErr := c.lock(ctx, false)
	if lockErr != nil {
		return err
	}
	defer unlock()
	return do(artifactDir(s.File()))
}

// MakeArtifactDir creates the artifact directory if it is missing.
func (s *Session) MakeArtifactDir(ctx context.Context) error {
	if _, err := s.stamp("."); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Under the lock, so that a move cannot leave the new directory behind.
	unlock, err := s.catalog.lock(ctx, false)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := s.catalog.dir.Stamp(s.File()); err != nil {
		return err
	}
	return s.catalog.dir.MkdirAll(artifactDir(s.File()))
}

// TempDir returns the directory for editors' temporary files beside the
// session, relative to the store's .agentfs/. It may not exist.
func (s *Session) TempDir() string { return path.Join(tempsDir, s.base) }

const tempsDir = "temp"

// Create makes a session whose file is empty.
func (c *Catalog) Create(ctx context.Context, id string) (*Session, error) {
	return c.publish(ctx, id, defaultProject, time.Now(), c.createEmpty)
}

func (c *Catalog) createEmpty(file string) error {
	f, err := c.dir.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	return f.Close()
}

// New makes a session with a header, which oh-my-pi can resume. An empty id
// stands for a new UUIDv7, and an empty cwd for none.
func (c *Catalog) New(id, cwd string) (*Session, error) {
	id, err := orNewID(id)
	if err == nil && cwd != "" {
		cwd, err = cleanCwd(cwd)
	}
	if err != nil {
		return nil, err
	}
	now := time.Now()
	return c.publish(context.Background(), id, projectName(cwd), now, func(file string) error {
		return c.dir.WriteFile(file, newHeader(id, now, cwd), store.NoReplace)
	})
}

func orNewID(id string) (string, error) {
	if id != "" {
		return id, checkID(id)
	}
	fresh, err := uuid.NewV7()
	return fresh.String(), err
}

// publish adds a session under an id that is free. put gives its file its name.
func (c *Catalog) publish(ctx context.Context, id, project string, created time.Time, put func(file string) error) (*Session, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	unlock, err := c.lock(ctx, false)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if c.find(id) != nil {
		return nil, errTaken(id)
	}
	return c.insert(path.Join(project, baseName(created, id)+fileSuffix), put)
}

// insert is the part of publish that runs under the catalog's lock.
func (c *Catalog) insert(file string, put func(file string) error) (*Session, error) {
	if err := c.dir.MkdirAll(path.Dir(file)); err != nil {
		return nil, err
	}
	c.announce()
	if err := put(file); err != nil {
		return nil, err
	}
	return c.add(file), nil
}

func errTaken(id string) error { return store.Errorf(syscall.EEXIST, "session %q exists already", id) }
