package sessions

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
)

// mayHoldHeader spares nearly every write a look at the start of the file.
func mayHoldHeader(lines []byte) bool {
	return bytes.Contains(lines[:min(len(lines), 4096)], []byte(`"session"`))
}

// joinProject takes a session that was made with no working directory to the
// project of the one in its header, since oh-my-pi looks only there. The write that
// brought the header has succeeded, so a failure is only a warning. The caller
// holds no lock.
func (t *Transcript) joinProject(ctx context.Context) {
	n := t.name.Load()
	if n.subagent != "" || n.removed || !strings.HasPrefix(n.session.File(), defaultProject+"/") {
		return
	}
	s := n.session
	h, _ := s.Header()
	cwd, err := cleanCwd(h.Cwd)
	if err != nil {
		return
	}
	moved, err := s.moveFileAlone(ctx, projectName(cwd))
	if err == nil && !moved {
		err = s.moveTo(ctx, projectName(cwd))
	}
	if err != nil {
		s.catalog.store.Log().Warn("a session stays outside its project; agentfs move takes it there", "session", s.id, "cwd", cwd, "cause", err)
	}
}

// moveFileAlone moves a session that has no artifact directory, and reports whether
// it is one. A single rename needs no journal and no wait for the disk.
func (s *Session) moveFileAlone(ctx context.Context, project string) (bool, error) {
	c, t := s.catalog, s.Transcript()
	// gc must find the file under one name or the other.
	unlockStore, err := c.store.LockShared(ctx)
	if err != nil {
		return false, err
	}
	defer unlockStore()
	if _, err := t.lock(ctx, forWriting); err != nil {
		return false, err
	}
	defer t.unlock()
	unlock, err := c.lock(ctx, false)
	if err != nil {
		return false, err
	}
	defer unlock()
	if s.project() != defaultProject { // another process has just moved it
		return true, nil
	}
	if _, err := c.dir.Lstat(artifactDir(s.File())); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if err := c.dir.MkdirAll(project); err != nil {
		return false, err
	}
	c.announce()
	to := path.Join(project, path.Base(s.File()))
	if err := c.dir.RenameNew(s.File(), to); err != nil {
		return false, err
	}
	c.relocate(s, to)
	return true, nil
}
