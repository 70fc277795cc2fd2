package sessions

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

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

	mu        sync.Mutex // guards the rest
	main      *Transcript
	subagents map[string]*Transcript
}

// ID returns the id in the session's file name.
func (s *Session) ID() string { return s.id }

// Created returns the time in the file's name or, where it has none, its mtime.
func (s *Session) Created() time.Time { return s.created }

// File returns where the session was last seen, relative to the store's sessions/.
func (s *Session) File() string { return *s.file.Load() }

func (s *Session) project() string { return path.Dir(s.File()) }

func (s *Session) setProject(name string) {
	file := path.Join(name, s.base+fileSuffix)
	s.file.Store(&file)
}

func artifactDir(file string) string { return strings.TrimSuffix(file, fileSuffix) }

// locate finds the session's file, also if another process has just moved it.
func (s *Session) locate() (string, store.Stamp, error) {
	file := s.File()
	stamp, err := s.catalog.dir.Stamp(file)
	// Each round follows one move; a stable answer ends the search.
	for searched := ""; errors.Is(err, fs.ErrNotExist) && file != searched; {
		if err := s.catalog.refresh(true); err != nil {
			return file, stamp, err
		}
		searched, file = file, s.File()
		stamp, err = s.catalog.dir.Stamp(file)
	}
	return file, stamp, err
}

// Stat returns the stored file's stamp, without reading it.
func (s *Session) Stat() (store.Stamp, error) {
	_, stamp, err := s.locate()
	return stamp, err
}

// ArtifactDir returns the session's artifact directory, relative to the store's
// sessions/. With create it makes the directory if it is missing.
func (s *Session) ArtifactDir(create bool) (string, error) {
	file, _, err := s.locate()
	if err != nil || !create {
		return artifactDir(file), err
	}
	if _, err := s.catalog.dir.Stamp(artifactDir(file)); err == nil {
		return artifactDir(file), nil
	}
	// Under the lock, so that a move cannot leave the new directory behind.
	unlock, err := s.catalog.lock(false)
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := s.catalog.dir.Stamp(s.File()); err != nil {
		return "", err
	}
	return artifactDir(s.File()), s.catalog.dir.MkdirAll(artifactDir(s.File()))
}

// TempDir returns the directory for editors' temporary files beside the
// session, relative to the store's .agentfs/. It may not exist.
func (s *Session) TempDir() string { return path.Join("temp", s.base) }

// Transcript returns the session's own transcript.
func (s *Session) Transcript() *Transcript {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.main == nil {
		s.main = &Transcript{session: s, catalog: s.catalog}
	}
	return s.main
}

// Subagent returns the transcript with this file name in the artifact directory.
func (s *Session) Subagent(name string) *Transcript {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.subagents[name] == nil {
		if s.subagents == nil {
			s.subagents = map[string]*Transcript{}
		}
		s.subagents[name] = &Transcript{session: s, catalog: s.catalog, subagent: name}
	}
	return s.subagents[name]
}

// Create makes a session whose file is empty.
func (c *Catalog) Create(id string) (*Session, error) {
	return c.publish(id, defaultProject, time.Now(), func(file string) error {
		f, err := c.dir.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
		if err != nil {
			return err
		}
		return f.Close()
	})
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
	return c.publish(id, projectName(cwd), now, func(file string) error {
		return c.dir.WriteNew(file, newHeader(id, now, cwd))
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
func (c *Catalog) publish(id, project string, created time.Time, put func(file string) error) (*Session, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	unlock, err := c.lock(false)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if c.find(id) != nil {
		return nil, errTaken(id)
	}
	if err := c.dir.MkdirAll(project); err != nil {
		return nil, err
	}
	c.announce()
	base := baseName(created, id)
	if err := put(path.Join(project, base+fileSuffix)); err != nil {
		return nil, err
	}
	return c.add(project, base), nil
}

func errTaken(id string) error { return store.Errorf(syscall.EEXIST, "session %q exists already", id) }

// Remove deletes the session, its artifacts and its temporary files, and no blob.
func (s *Session) Remove() error {
	c, t := s.catalog, s.Transcript()
	if _, err := t.lock(forReading); err != nil {
		return err
	}
	defer t.unlock()
	unlock, err := c.lock(false)
	if err != nil {
		return err
	}
	defer unlock()
	c.announce()
	if err := c.dir.Remove(s.File()); err != nil {
		return err
	}
	c.forget(s)
	return errors.Join(c.dir.RemoveAll(artifactDir(s.File())), c.store.State().RemoveAll(s.TempDir()))
}
