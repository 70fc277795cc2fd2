package sessions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"syscall"
	"time"

	"agentfs/core/store"
)

// moveJournal, in .agentfs/, exists while a move is under way. A move holds the
// catalog's lock, so whoever finds the journal under that lock knows that the
// mover has died.
const moveJournal = "move.json"

// move renames the artifact directory, then the file, then Temp over the file.
// That last rename is the moment at which it has happened.
type move struct {
	From string `json:"from"`
	To   string `json:"to"`
	Temp string `json:"temp"`
}

// Move gives the session another working directory: it rewrites the header, and
// renames the file and the artifacts into that directory's project. It happens
// whole or not at all, and those who have the session open follow it.
func (s *Session) Move(ctx context.Context, cwd string) error {
	cwd, err := cleanCwd(cwd)
	if err != nil {
		return err
	}
	return s.moveTo(ctx, projectName(cwd), field{"cwd", cwd})
}

// moveTo takes the session to a project, and sets some fields of its header.
func (s *Session) moveTo(ctx context.Context, project string, fields ...field) error {
	c, t := s.catalog, s.Transcript()
	unlockStore, err := c.store.LockShared(ctx)
	if err != nil {
		return err
	}
	defer unlockStore()
	if err := t.syncBlobs(ctx); err != nil {
		return err
	}
	stamp, err := t.lock(ctx, forWriting)
	if err != nil {
		return err
	}
	defer t.unlock()

	if err := c.dir.MkdirAll(project); err != nil {
		return err
	}
	project = c.dir.Spelling(project)
	temp, err := t.copyWith(project, stamp, fields...)
	if err != nil {
		return err
	}
	_ = temp.Close() // synced already
	err = errors.Join(
		c.dir.Chmod(temp.Name(), fs.FileMode(stamp.Mode).Perm()),
		c.dir.Chtimes(temp.Name(), time.Time{}, time.Unix(0, stamp.Modified)))
	if err != nil {
		temp.Discard()
		return err
	}
	return c.commitMove(ctx, s, stamp, move{s.File(), path.Join(project, s.base+fileSuffix), temp.Name()})
}

func (c *Catalog) commitMove(ctx context.Context, s *Session, copied store.Stamp, m move) error {
	unlock, err := c.lock(ctx, true)
	if err == nil {
		defer unlock()
		err = c.beginMove(m, copied)
	}
	if err != nil {
		_ = c.dir.Remove(m.Temp)
		return err
	}
	if err := c.runMove(m); err != nil {
		if undoErr := c.recoverMove(); undoErr != nil {
			c.checked = time.Time{} // the next look tries again
			return fmt.Errorf("%w; undoing the move failed too: %w", err, undoErr)
		}
		return err
	}
	c.relocate(s, m.To)
	c.syncDirs(path.Dir(m.To), path.Dir(m.From), ".")
	_ = c.store.State().Remove(moveJournal) // if it stays, recovery finds nothing to undo
	return nil
}

func (c *Catalog) beginMove(m move, copied store.Stamp) error {
	if now, err := c.dir.Stamp(m.From); err != nil {
		return err
	} else if now != copied {
		return store.Errorf(syscall.EBUSY, "another program is writing %s", c.dir.Path(m.From))
	}
	if m.From != m.To {
		if err := c.clearTarget(m); err != nil {
			return err
		}
	}
	journal, err := json.Marshal(m)
	if err != nil {
		return err
	}
	// Recovery goes by whether Temp exists, so its name must last first.
	if err := c.dir.Sync(path.Dir(m.Temp)); err != nil {
		return err
	}
	c.announce()
	return c.store.State().WriteFile(moveJournal, journal, store.NoReplace)
}

// clearTarget frees the names that a move needs. A writer that missed an earlier
// move may have made the artifact directory again there. Its files join the
// session's first, so they are whole wherever the move stops.
func (c *Catalog) clearTarget(m move) error {
	taken := m.To
	if _, err := c.dir.Lstat(taken); err != nil {
		taken = artifactDir(m.To)
		if left, err := c.dir.Lstat(taken); err != nil {
			return ignoreMissing(err)
		} else if left.IsDir() {
			return c.mergeArtifacts(taken, artifactDir(m.From))
		}
	}
	return store.Errorf(syscall.EEXIST, "%s exists already", c.dir.Path(taken))
}

func (c *Catalog) runMove(m move) error {
	if m.From != m.To {
		if err := ignoreMissing(c.dir.RenameNew(artifactDir(m.From), artifactDir(m.To))); err != nil {
			return err
		}
		if err := c.dir.RenameNew(m.From, m.To); err != nil {
			return err
		}
	}
	return c.dir.Rename(m.Temp, m.To)
}

// recoverMove undoes a move that did not reach its last step. The caller holds
// the catalog's lock.
func (c *Catalog) recoverMove() error {
	if c.store.ReadOnly() {
		return nil
	}
	m, err := readMove(c.store)
	if err != nil {
		return ignoreMissing(err)
	}
	if _, err := c.dir.Lstat(m.Temp); errors.Is(err, fs.ErrNotExist) {
		return c.store.State().Remove(moveJournal)
	} else if err != nil {
		return err
	}
	if m.From != m.To {
		if err := ignoreMissing(c.dir.RenameNew(m.To, m.From)); err != nil {
			return err
		}
		if err := ignoreMissing(c.dir.RenameNew(artifactDir(m.To), artifactDir(m.From))); err != nil {
			return err
		}
	}
	if err := c.dir.Remove(m.Temp); err != nil {
		return err
	}
	return c.store.State().Remove(moveJournal)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// PendingMove reads the journal of a move that is under way or was interrupted.
// It returns the journal's name in .agentfs/, or "" if there is none, and the
// names below sessions/ that must stay for the move to be undone: none if the
// journal is damaged. Listing the catalog of a writable store undoes the move.
func PendingMove(st *store.Store) (journal string, needs []string, err error) {
	m, err := readMove(st)
	if errors.Is(err, errDamagedMove) {
		return moveJournal, nil, nil
	} else if err != nil {
		return "", nil, ignoreMissing(err)
	}
	return moveJournal, []string{m.Temp, artifactDir(m.From), artifactDir(m.To)}, nil
}

var errDamagedMove = errors.New(".agentfs/" + moveJournal + " is damaged")

func readMove(st *store.Store) (m move, err error) {
	data, err := st.State().ReadFile(moveJournal)
	if err == nil && (json.Unmarshal(data, &m) != nil || !store.IsTemp(path.Base(m.Temp))) {
		err = errDamagedMove
	}
	return m, err
}
