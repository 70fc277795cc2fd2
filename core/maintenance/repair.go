package maintenance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

// quarantineDir holds what Repair has moved aside. Each area has its own, so that
// moving is one rename, which needs no room and cannot stop half way.
const quarantineDir = ".quarantine"

// Repair undoes an interrupted move, moves bad blobs and leftovers aside, and
// recovers the damaged transcripts of files/. It marks each finding that it has
// dealt with, and drops those that are no longer true. It goes on after an error.
func (r *Report) Repair(st *store.Store) error {
	return errors.Join(r.moveAside(st), r.recoverFiles(st))
}

func (r *Report) recoverFiles(st *store.Store) (errs error) {
	for i := range r.Findings {
		if f := &r.Findings[i]; f.Kind == DamagedFile && f.Repairable() {
			tree, err := files.Open(st)
			if err != nil {
				return err
			}
			done, err := tree.Repair(context.Background(), strings.TrimPrefix(f.Path, filesDir+"/"))
			if f.Repaired, f.Original, f.Outcome = err == nil, done.Original, done.Outcome; err != nil {
				errs = errors.Join(errs, fmt.Errorf("cannot repair %s: %w", f.Path, err))
			}
		}
	}
	return errs
}

func (r *Report) moveAside(st *store.Store) error {
	if slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Kind == InterruptedMove }) {
		if _, err := sessions.NewCatalog(st, blobstore.New(st)).List(); err != nil {
			return err
		}
	}
	resume, err := pauseWriters(st)
	if err != nil {
		return err
	}
	defer resume()
	journal, needs, err := sessions.PendingMove(st)
	if err != nil {
		return err
	}
	r.Findings = slices.DeleteFunc(r.Findings, func(f Finding) bool {
		return f.Repairable() && f.movable != nil && (!f.holds(st) || f.among(needs))
	})
	run := time.Now().UTC().Format("2006-01-02T15-04-05Z-") + rand.Text()[:6]
	var errs []error
	for i := range r.Findings {
		switch f := &r.Findings[i]; {
		case f.Kind == InterruptedMove:
			f.Repaired = journal == ""
		case f.Repairable() && f.movable != nil:
			if err := f.moveAside(st, run); err != nil {
				errs = append(errs, fmt.Errorf("cannot move %s aside: %w", f.Path, err))
			}
		}
	}
	return errors.Join(errs...)
}

func (f *Finding) moveAside(st *store.Store, run string) error {
	s := f.movable
	dir, top := s.area.dir(st)
	below := s.name
	if within(below, top) {
		below, _ = filepath.Rel(top, below)
	}
	to := path.Join(top, quarantineDir, run, below)
	if err := dir.MkdirAll(path.Dir(to)); err != nil {
		return err
	}
	if err := dir.RenameNew(s.name, to); err != nil {
		return err
	}
	f.Repaired, f.MovedTo = true, s.area.path(to)
	return nil
}
