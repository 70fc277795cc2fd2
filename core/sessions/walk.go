package sessions

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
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
	found := transcript.Entry{Path: e.ShownPath(name), StoredPath: path.Join("sessions", artifactDir(e.File()), name), Err: err}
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
	var children []store.Entry
	err := s.InArtifactDir(func(dir string) (err error) {
		children, err = s.catalog.dir.ReadDir(path.Join(dir, below))
		return err
	})
	if ignoreMissing(err) != nil {
		return visit(below, err)
	}
	slices.SortFunc(children, func(a, b store.Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, child := range children {
		var err error
		switch name := path.Join(below, child.Name); {
		case store.IsTemp(child.Name):
		case child.Type.IsDir():
			err = s.eachArtifact(name, visit)
		case child.Type.IsRegular():
			err = visit(name, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
