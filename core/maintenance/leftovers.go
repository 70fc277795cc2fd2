package maintenance

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"agentfs/core/internal/staging"
	"agentfs/core/repo"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

// unlockedWriteTime is how long a file must have been unchanged to be judged. It is for
// writers that take no lock: oh-my-pi, which fills a blob under its final name, and the
// instant in which a scratch file has a name.
const unlockedWriteTime = time.Second

func mayBeInUse(stamp store.Stamp) bool {
	return time.Since(time.Unix(0, stamp.Changed)) < unlockedWriteTime
}

func (c *checker) findLeftovers() {
	for _, top := range []string{repo.BlobsDir, sessionsDir, stateDir, outputsDir} {
		_ = c.Store.Walk(top, func(stored string, kind fs.FileMode, err error) error {
			switch base := path.Base(stored); {
			case err != nil:
				c.noteError(stored, err)
				return nil
			case base == quarantineDir, stored == filesDir, stored == unlinkedDir, stored == trashDir:
			case store.IsTemp(base):
				c.suspectLeftover(stored, "it is temporary, and no process is writing it")
			case top == sessionsDir && kind.IsDir() && isOrphan(c.Store, stored):
				c.suspectLeftover(stored, "it is an artifact directory without a session")
			default:
				return nil
			}
			return fs.SkipDir
		})
	}
	for _, name := range staging.Abandoned(c.Store) {
		c.suspectLeftover(path.Join(filesDir, name), "it is an unfinished copy, and no import or adopt is at work on it")
	}
}

func (c *checker) suspectLeftover(stored, detail string) {
	stamp, err := c.Store.Stamp(stored)
	c.noteError(stored, err)
	if err == nil {
		c.suspects = append(c.suspects, Finding{Kind: Leftover, Path: stored, Detail: detail, stamp: stamp})
	}
}

// isOrphan reports whether a path in sessions/ is an artifact directory with no session
// beside it, not even a backup or a gzipped one.
func isOrphan(st *store.Store, stored string) bool {
	dir, name := st.Resolve(stored)
	project, base := path.Dir(name), path.Base(name)
	if !sessions.IsArtifactDir(base) || strings.Contains(project, "/") || sessions.IsArtifactDir(project) {
		return false
	}
	if _, err := dir.Stamp(name + ".jsonl"); !isGone(err) {
		return false
	}
	if _, err := dir.Stamp(project + ".jsonl"); err == nil { // it is among a session's artifacts
		return false
	}
	entries, err := dir.ReadDir(project)
	return err == nil && !slices.ContainsFunc(entries, func(e store.Entry) bool { return strings.HasPrefix(e.Name, base+".jsonl") })
}

func (f Finding) isTemp() bool { return store.IsTemp(path.Base(f.Path)) }

func (f Finding) isOrphan() bool { return store.Within(f.Path, sessionsDir) && !f.isTemp() }

// isMovable reports whether Repair deals with the finding by moving it to a quarantine.
func (f Finding) isMovable() bool { return f.Kind == BadBlob || f.Kind == Leftover }

// isStale reports whether a movable finding is no longer true, or is about one of the
// names in sessions/ that undoing a move needs.
func (f Finding) isStale(st *store.Store, moveNeeds []string) bool {
	return f.isOrphan() && !isOrphan(st, f.Path) || !isUnchanged(st, f.Path, f.stamp) ||
		slices.ContainsFunc(moveNeeds, func(name string) bool { return f.Path == path.Join(sessionsDir, name) })
}

// pauseWriters waits until no agentfs process is storing, forking, moving, creating
// or removing anything, and keeps it so until resume is called.
func pauseWriters(ctx context.Context, st *store.Store) (resume func(), err error) {
	unlockStore, err := st.LockExclusive(ctx)
	if isGone(err) { // agentfs has never written here
		return func() {}, nil
	} else if err != nil {
		return nil, err
	}
	unlockSessions, err := st.Sessions().Lock(ctx, ".")
	if isGone(err) {
		return unlockStore, nil
	} else if err != nil {
		unlockStore()
		return nil, err
	}
	return func() { unlockSessions(); unlockStore() }, nil
}

// confirmSuspects turns into findings those that no live writer accounts for.
// In a sound store they all go by themselves, and no writer is held up.
func (c *checker) confirmSuspects() error {
	dropStale := func(moveNeeds []string) {
		c.suspects = slices.DeleteFunc(c.suspects, func(f Finding) bool { return f.isStale(c.Store, moveNeeds) })
	}
	isYoung := func(f Finding) bool { return mayBeInUse(f.stamp) }
	dropStale(nil)
	for began := time.Now(); slices.ContainsFunc(c.suspects, isYoung) && time.Since(began) < unlockedWriteTime; {
		time.Sleep(unlockedWriteTime / 20)
		dropStale(nil)
	}
	if journal, _, _ := sessions.PendingMove(c.Store); journal == "" && len(c.suspects) == 0 {
		return nil
	}
	resume, err := pauseWriters(c.ctx, c.Store)
	if err != nil {
		return err
	}
	defer resume()
	journal, moveNeeds, err := sessions.PendingMove(c.Store)
	if len(moveNeeds) > 0 {
		c.add(Finding{Kind: InterruptedMove, Path: path.Join(stateDir, journal), Detail: "a session's move was interrupted; the next mount undoes it"})
	} else if journal != "" {
		c.suspectLeftover(path.Join(stateDir, journal), "it is the damaged journal of a move")
	}
	dropStale(moveNeeds)
	for _, f := range c.suspects {
		isTempBeside := func(other Finding) bool { return other.isTemp() && path.Dir(other.Path) == path.Dir(f.Path) }
		if f.Kind == BadBlob {
			c.intact[f.Path] = false
		} else if f.isOrphan() && !c.Store.CreatedByAgentfs() && !slices.ContainsFunc(c.suspects, isTempBeside) {
			// A killed fork also leaves a temporary file. Without one, this is the work of
			// the store's own program, which may have yet to write the session.
			f.Kind = NoSession
		}
		c.add(f)
	}
	return err
}
