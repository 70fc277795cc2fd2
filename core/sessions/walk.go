package sessions

import (
	"context"
	"fmt"
	"path"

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
		if ignoreMissing(err) != err { //nolint:errorlint // removed just now
			continue
		}
		own := transcript.Entry{Path: path.Join("sessions", e.Name, "session.jsonl"), StoredPath: "sessions/" + e.File(), Stamp: stamp, Transcript: e.Transcript(), Err: err}
		if err := visit(own); err != nil {
			return err
		}
		if err := e.walkArtifacts(".", visit); err != nil {
			return err
		}
	}
	return nil
}

func (e Entry) walkArtifacts(below string, visit func(transcript.Entry) error) error {
	describe := func(shownIn, name string, err error) transcript.Entry {
		return transcript.Entry{Path: path.Join("sessions", e.Name, shownIn, name), StoredPath: path.Join("sessions", artifactDir(e.File()), name), Err: err}
	}
	var children []store.Entry
	err := e.InArtifactDir(func(dir string) (err error) {
		children, err = e.catalog.dir.ReadDir(path.Join(dir, below))
		return err
	})
	if ignoreMissing(err) != nil {
		return visit(describe("artifacts", below, err))
	}
	for _, child := range children {
		var err error
		switch name := path.Join(below, child.Name); {
		case store.IsTemp(child.Name):
		case child.Type.IsDir():
			err = e.walkArtifacts(name, visit)
		case child.Type.IsRegular():
			found := describe("artifacts", name, nil)
			if IsSubagent(name) && name[0] != '.' {
				found = describe("agent", name, nil)
				found.Transcript = e.Subagent(name)
			}
			if found.Stamp, found.Err = e.stampArtifact(name); found.Err == nil || ignoreMissing(found.Err) != nil {
				err = visit(found)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
