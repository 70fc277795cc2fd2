package sessions

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"agentfs/core/store"
	"agentfs/core/transcript"
)

// File is a session's own transcript, or something in its artifact directory.
type File struct {
	transcript.Entry
	Session *Session
	// Artifact is its path in the artifact directory, or "" for the session's own transcript.
	Artifact string
	// Source is Entry.Transcript with all its methods, or nil.
	Source *Transcript
}

// Walk visits the files of all sessions. Those of a session come together, its own
// transcript first, and the most recently created session comes first.
func (c *Catalog) Walk(visit func(File) error) error {
	entries, err := c.List()
	if err != nil {
		return fmt.Errorf("cannot list the sessions: %w", err)
	}
	for _, e := range entries {
		stamp, err := e.Stat()
		if errors.Is(err, fs.ErrNotExist) { // removed just now
			continue
		}
		t := e.Transcript()
		own := transcript.Entry{Path: path.Join("sessions", e.Name, ownName), StoredPath: "sessions/" + e.File(), Stamp: stamp, Transcript: t, Err: err}
		if err := visit(File{Entry: own, Session: e.Session, Source: t}); err != nil {
			return err
		}
		if err := e.eachArtifact(".", func(name string, err error) error { return e.visitArtifact(name, err, visit) }); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) visitArtifact(name string, err error, visit func(File) error) error {
	found := File{Session: s, Artifact: name}
	found.Entry = transcript.Entry{Path: s.MountPath(name), StoredPath: path.Join("sessions", artifactDir(s.File()), name), Err: err}
	if err != nil {
		return visit(found)
	}
	found.Stamp, found.Err = s.stamp(name)
	if errors.Is(found.Err, fs.ErrNotExist) {
		return nil
	}
	if IsSubagent(name) && name[0] != '.' {
		found.Source = s.Subagent(name)
		found.Transcript = found.Source
	}
	return visit(found)
}

// eachArtifact visits the regular files below a path in the artifact directory,
// in order, and each directory that cannot be listed.
func (s *Session) eachArtifact(below string, visit func(name string, err error) error) error {
	var names []string
	failures := map[string]error{}
	// visit may use the catalog, so it runs after InArtifactDir.
	err := s.InArtifactDir(func(dir string) error {
		names = nil
		_ = s.catalog.dir.Walk(path.Join(dir, below), func(stored string, kind fs.FileMode, err error) error {
			name := cmp.Or(strings.TrimPrefix(stored[len(dir):], "/"), ".")
			if store.IsTemp(path.Base(name)) {
				return fs.SkipDir
			}
			if kind.IsRegular() || err != nil {
				names, failures[name] = append(names, name), err
			}
			return nil
		})
		_, err := s.catalog.dir.Stamp(dir) // it is missing if the session moved meanwhile
		return err
	})
	if ignoreMissing(err) != nil {
		return visit(below, err)
	}
	for _, name := range names {
		if err := visit(name, failures[name]); err != nil {
			return err
		}
	}
	return nil
}
