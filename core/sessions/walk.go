package sessions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"agentfs/core/store"
	"agentfs/core/transcript"
)

var _ transcript.Tree = (*Catalog)(nil)

// Walk implements transcript.Tree. The files of a session come together, its own
// transcript first, and the most recently created session comes first.
func (c *Catalog) Walk(_ context.Context, visit func(transcript.Entry) error) error {
	entries, err := c.List()
	if err != nil {
		return fmt.Errorf("cannot list the sessions: %w", err)
	}
	for _, e := range entries {
		stamp, err := e.Stat()
		if errors.Is(err, fs.ErrNotExist) { // removed just now
			continue
		}
		own := transcript.Entry{Path: path.Join("sessions", e.Name, ownName), StoredPath: "sessions/" + e.File(), Stamp: stamp, Transcript: e.Transcript(), Err: err}
		if err := visit(own); err != nil {
			return err
		}
		if err := e.eachArtifact(".", func(name string, err error) error { return e.visitArtifact(name, err, visit) }); err != nil {
			return err
		}
	}
	return nil
}

func (e Entry) visitArtifact(name string, err error, visit func(transcript.Entry) error) error {
	found := transcript.Entry{Path: e.MountPath(name), StoredPath: path.Join("sessions", artifactDir(e.File()), name), Err: err}
	if err != nil {
		return visit(found)
	}
	if found.Stamp, found.Err = e.stampArtifact(name); errors.Is(found.Err, fs.ErrNotExist) {
		return nil
	}
	if IsSubagent(name) && name[0] != '.' {
		found.Transcript = e.Subagent(name)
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
