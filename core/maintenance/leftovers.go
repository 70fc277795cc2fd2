package maintenance

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"agentfs/core/blobstore"
	"agentfs/core/internal/staging"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

// unlockedWriteTime is how long a file must have lain untouched to be judged. It is for
// writers that take no lock: oh-my-pi, which fills a blob under its final name,
// and the instant in which a scratch file has a name.
const unlockedWriteTime = time.Second

func (c *checker) findLeftovers() {
	for _, a := range []area{sessionBlobs, fileBlobs, sessionTree} {
		_, top := a.dir(c.store)
		c.findLeftoversIn(a, top)
	}
	c.findLeftoversIn(elsewhere, stateDir)
	c.findLeftoversIn(elsewhere, outputsDir)
	for _, name := range staging.Abandoned(c.store) {
		c.suspectLeftover(elsewhere, path.Join(filesDir, name), "it is an unfinished copy, and no import or adopt is at work on it")
	}
}

func (c *checker) findLeftoversIn(a area, top string) {
	dir, _ := a.dir(c.store)
	c.walk(a, top, func(name string, kind fs.FileMode) error {
		var detail string
		switch base := path.Base(name); {
		case base == quarantineDir, a == elsewhere && slices.Contains([]string{filesDir, unlinkedDir, fileBlobsDir, trashDir}, name):
			return fs.SkipDir
		case store.IsTemp(base):
			detail = "it is temporary, and no process is writing it"
		case a == sessionTree && kind.IsDir() && isOrphan(dir, name):
			detail = "it is the artifact directory of no session"
		default:
			return nil
		}
		c.suspectLeftover(a, name, detail)
		return fs.SkipDir
	})
}

func (c *checker) suspectLeftover(a area, name, detail string) {
	dir, _ := a.dir(c.store)
	stamp, err := dir.Stamp(name)
	if c.unreadable(a.path(name), err); err == nil {
		c.suspect(Leftover, seenFile{a, name, stamp}, detail)
	}
}

// isOrphan reports whether name is an artifact directory with no session beside
// it, not even a backup or a gzipped one.
func isOrphan(dir *store.Dir, name string) bool {
	project, base := path.Split(name)
	if !sessions.IsArtifactDir(base) || strings.Count(name, "/") > 1 || sessions.IsArtifactDir(path.Base(project)) {
		return false
	}
	if _, err := dir.Stamp(name + ".jsonl"); !gone(err) {
		return false
	}
	if _, err := dir.Stamp(path.Clean(project) + ".jsonl"); project != "" && err == nil { // among a session's artifacts
		return false
	}
	entries, err := dir.ReadDir(path.Clean(project))
	return err == nil && !slices.ContainsFunc(entries, func(e store.Entry) bool { return strings.HasPrefix(e.Name, base+".jsonl") })
}

// holds reports whether a finding that can be moved aside is still true.
func (f Finding) holds(st *store.Store) bool {
	s := f.movable
	if s.area == sessionTree && !store.IsTemp(path.Base(s.name)) && !isOrphan(st.Sessions(), s.name) {
		return false
	}
	return s.unchanged(st)
}

// pauseWriters waits until no agentfs process is storing, forking, moving, creating
// or removing anything, and keeps it so until resume is called.
func pauseWriters(st *store.Store) (resume func(), err error) {
	unlockStore, err := st.LockExclusive(context.Background())
	if gone(err) { // agentfs has never written here
		return func() {}, nil
	} else if err != nil {
		return nil, err
	}
	unlock, err := st.Sessions().Lock(context.Background(), ".")
	if gone(err) {
		return unlockStore, nil
	} else if err != nil {
		unlockStore()
		return nil, err
	}
	return func() { unlock(); unlockStore() }, nil
}

// confirmSuspects turns into findings those that no live writer accounts for.
// In a sound store they all go by themselves, and no writer is held up.
func (c *checker) confirmSuspects() error {
	young := func(f Finding) bool { return time.Since(time.Unix(0, f.movable.stamp.Changed)) < unlockedWriteTime }
	for began := time.Now(); ; time.Sleep(unlockedWriteTime / 20) {
		c.dropSuspects(nil)
		if !slices.ContainsFunc(c.suspects, young) || time.Since(began) > unlockedWriteTime {
			break
		}
	}
	if journal, _, _ := sessions.PendingMove(c.store); journal == "" && len(c.suspects) == 0 {
		return nil
	}
	resume, err := pauseWriters(c.store)
	if err != nil {
		return err
	}
	defer resume()
	needs, err := c.checkMove()
	if err != nil {
		return err
	}
	c.dropSuspects(needs)
	for _, f := range c.suspects {
		c.confirm(f)
	}
	return nil
}

func (c *checker) dropSuspects(needed []string) {
	c.suspects = slices.DeleteFunc(c.suspects, func(f Finding) bool { return !f.holds(c.store) || f.among(needed) })
}

// among reports whether a finding is about one of some names below sessions/.
func (f Finding) among(names []string) bool {
	return f.movable.area == sessionTree && slices.Contains(names, f.movable.name)
}

// checkMove reports a move's journal, and returns what undoing it needs.
func (c *checker) checkMove() (needs []string, err error) {
	journal, needs, err := sessions.PendingMove(c.store)
	if err != nil || journal == "" {
		return nil, err
	}
	name := path.Join(stateDir, journal)
	if len(needs) > 0 {
		c.report.Findings = append(c.report.Findings, Finding{
			Kind: InterruptedMove, Path: name, Detail: "a session's move was cut short; the next mount undoes it",
		})
		return needs, nil
	}
	c.suspectLeftover(elsewhere, name, "it is the damaged journal of a move")
	return nil, nil
}

func (c *checker) confirm(f Finding) {
	s := f.movable
	switch base := path.Base(s.name); {
	case f.Kind == BadBlob:
		hash, _ := blobstore.ParseHash(base)
		c.usable[blobID{s.area, hash}] = false
	case s.area == sessionTree && !store.IsTemp(base) && !c.store.CreatedByAgentfs() && !c.hasTempBeside(s.name):
		// A killed fork also leaves its file. Without one, this is the work of the
		// store's own program, which may have yet to write the session.
		c.report.Notes = append(c.report.Notes, Finding{Kind: NoSession, Path: f.Path, Detail: f.Detail})
		return
	}
	c.report.Findings = append(c.report.Findings, f)
}

func (c *checker) hasTempBeside(name string) bool {
	return slices.ContainsFunc(c.suspects, func(f Finding) bool {
		s := f.movable
		return s.area == sessionTree && path.Dir(s.name) == path.Dir(name) && store.IsTemp(path.Base(s.name))
	})
}
