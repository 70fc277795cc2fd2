package maintenance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"agentfs/core/repo"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// quarantineDir holds what Repair has moved aside.
const quarantineDir = ".quarantine"

// Repairable reports whether Repair has something to do for the finding.
func (f Finding) Repairable() bool {
	return !f.Repaired && (f.isMovable() || f.Kind == InterruptedMove || f.Kind == transcript.DamagedFile && store.Within(f.Path, filesDir))
}

// Repair undoes an interrupted move, moves bad blobs and leftovers aside, and
// recovers the damaged transcripts of files/. It marks each finding that it has
// dealt with, and drops those that are no longer true. It goes on after an error.
func (report *Report) Repair(ctx context.Context, r *repo.Repo) error {
	errs := report.moveAside(ctx, r)
	for i := range report.Findings {
		f := &report.Findings[i]
		if f.Kind != transcript.DamagedFile || !f.Repairable() {
			continue
		}
		tree, err := r.Files()
		if err != nil {
			return errors.Join(errs, err)
		}
		done, err := tree.Repair(ctx, strings.TrimPrefix(f.Path, filesDir+"/"))
		f.Repaired, f.Original, f.Outcome = err == nil, done.Original, done.Outcome
		if err != nil {
			errs = errors.Join(errs, fmt.Errorf("cannot repair %s: %w", f.Path, err))
		}
	}
	return errs
}

func (report *Report) moveAside(ctx context.Context, r *repo.Repo) (errs error) {
	if slices.ContainsFunc(report.Findings, func(f Finding) bool { return f.Kind == InterruptedMove }) {
		if _, err := r.Sessions.List(); err != nil { // the first listing undoes the move
			return err
		}
	}
	resume, err := pauseWriters(ctx, r.Store)
	if err != nil {
		return err
	}
	defer resume()
	journal, moveNeeds, err := sessions.PendingMove(r.Store)
	if err != nil {
		return err
	}
	report.Findings = slices.DeleteFunc(report.Findings, func(f Finding) bool {
		return f.Repairable() && f.isMovable() && f.isStale(r.Store, moveNeeds)
	})
	run := time.Now().UTC().Format("2006-01-02T15-04-05Z-") + rand.Text()[:6]
	for i := range report.Findings {
		switch f := &report.Findings[i]; {
		case f.Kind == InterruptedMove:
			f.Repaired = journal == ""
		case f.Repairable() && f.isMovable():
			if err := f.moveAside(r.Store, run); err != nil {
				errs = errors.Join(errs, fmt.Errorf("cannot move %s aside: %w", f.Path, err))
			}
		}
	}
	return errs
}

// moveAside uses a quarantine in the same part of the store, so that the move is one
// rename, which needs no room and cannot stop half way.
func (f *Finding) moveAside(st *store.Store, run string) error {
	part := stateDir
	for _, dir := range []string{repo.BlobsDir, repo.FileBlobsDir, sessionsDir, unlinkedDir} {
		if store.Within(f.Path, dir) {
			part = dir
		}
	}
	target := path.Join(part, quarantineDir, run, strings.TrimPrefix(f.Path, part+"/"))
	dir, from := st.Resolve(f.Path)
	_, to := st.Resolve(target)
	if err := dir.MkdirAll(path.Dir(to)); err != nil {
		return err
	}
	if err := dir.RenameNew(from, to); err != nil {
		return err
	}
	f.Repaired, f.MovedTo = true, target
	return nil
}
