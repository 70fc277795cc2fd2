package sessions

import (
	"context"
	"errors"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"agentfs/core/blobstore"
	"agentfs/core/internal/discard"
	"agentfs/core/internal/persist"
	"agentfs/core/store"
)

// ownName is what a mount calls a session's own transcript.
const ownName = "session.jsonl"

// shownDir returns the session's directory in a mount.
func (s *Session) shownDir() string {
	s.catalog.mu.Lock()
	defer s.catalog.mu.Unlock()
	for _, e := range s.catalog.appendEntries(nil, s.id) {
		if e.Session == s {
			return "sessions/" + e.Name
		}
	}
	return "sessions/" + s.id
}

// ShownPath returns the path under which a mount lists a file of the artifact directory.
func (s *Session) ShownPath(name string) string {
	output := strings.HasSuffix(name, ".md") || IsSubagent(name)
	if id, twin := strings.CutSuffix(name, ".json"); twin {
		_, err := s.stampArtifact(id + ".md")
		output = err == nil
	}
	if output && !strings.Contains(name, "/") {
		return path.Join(s.shownDir(), "agent", name)
	}
	return path.Join(s.shownDir(), "artifacts", name)
}

// item describes a file of the artifact directory, or with "" the session's own,
// for the trash. transcript is its content if it may name blobs.
func (s *Session) item(name string, transcript *store.File) discard.Item {
	it := discard.Item{Path: s.shownDir() + "/" + ownName, Origin: s.File()}
	if name != "" {
		it.Path = s.ShownPath(name)
	}
	if transcript != nil {
		stamp, _ := transcript.Stamp()
		it.Blobs, _ = BlobsIn(transcript, 0, stamp.Size) // those that it misses still stay in blobs/
	}
	return it
}

// BlobsIn returns the blobs that a range of stored lines names, each once.
func BlobsIn(file *store.File, from, to int64) (hashes []blobstore.Hash, err error) {
	seen := map[blobstore.Hash]bool{}
	err = findRefs(file, from, to, func(_ int64, ref persist.Ref) error {
		if hash, ok := blobstore.ParseHash(ref.Name); ok && !seen[hash] {
			seen[hash], hashes = true, append(hashes, hash)
		}
		return nil
	})
	return hashes, err
}

// located calls do with a name below sessions/.
func (c *Catalog) located(name string, do func(*store.Location) error) error {
	l, err := c.dir.Locate(name)
	if err != nil {
		return err
	}
	defer l.Close()
	return do(l)
}

// discard moves a name below sessions/ to the trash. The caller holds the pin.
func (c *Catalog) discard(ctx context.Context, it discard.Item, name string) error {
	stamp, err := c.dir.Stamp(name)
	if err != nil || !stamp.Regular() || discard.Worthless(name, stamp.Size) {
		return c.dir.Remove(name)
	}
	return c.located(name, func(l *store.Location) error { return it.Remove(ctx, c.store, l) })
}

// link keeps a name below sessions/ that is about to be renamed over.
func (c *Catalog) link(ctx context.Context, it discard.Item, name string, asRemoval bool) (kept discard.Version, err error) {
	if stamp, err := c.dir.Stamp(name); err != nil || !stamp.Regular() || discard.Worthless(name, stamp.Size) {
		return kept, nil
	}
	err = c.located(name, func(l *store.Location) error {
		kept, err = it.Link(ctx, c.store, l, asRemoval)
		return err
	})
	return kept, err
}

// keep links the locked file into the trash. The caller holds the pin.
func (t *Transcript) keep(ctx context.Context, asRemoval bool) (kept discard.Version, err error) {
	n := t.name.Load()
	it := n.session.item(n.subagent, t.file)
	err = t.atName(func(name string) error {
		kept, err = t.catalog.link(ctx, it, name, asRemoval)
		return err
	})
	return kept, ignoreMissing(err)
}

// settleTruncation decides on the version that a truncation has kept, once the
// file is as long again or, with final, has no writer left.
func (t *Transcript) settleTruncation(ctx context.Context, final bool) {
	if t.truncated.Load() == nil {
		return
	}
	if _, err := t.lock(ctx, forReading); err != nil {
		return
	}
	defer t.unlock()
	for h := range t.handles {
		final = final && !h.writable
	}
	if kept := t.truncated.Load(); kept != nil {
		if superseded := kept.StartOf(t.file); superseded || final {
			t.truncated.Store(nil)
			kept.Settle(superseded)
		}
	}
}

var backupSuffix = regexp.MustCompile(`\.jsonl(\.[^./]+)?\.bak$`)

// IsBackup reports whether a name is that of the copy which oh-my-pi makes while it
// rewrites a session, and from which it brings back one that is missing.
func IsBackup(name string) bool { return backupSuffix.MatchString(name) }

// discardBackups must come before the session's own file goes.
func (s *Session) discardBackups(ctx context.Context) error {
	c := s.catalog
	entries, err := c.dir.ReadDir(s.project())
	for _, e := range entries {
		if err != nil || !e.Type.IsRegular() || !IsBackup(e.Name) || backupSuffix.ReplaceAllString(e.Name, "") != s.base {
			continue
		}
		var backup *store.File
		if backup, err = c.dir.Open(path.Join(s.project(), e.Name)); err == nil {
			it := s.item("", backup)
			it.Path = path.Join(path.Dir(it.Path), e.Name)
			err = errors.Join(backup.Close(), c.discard(ctx, it, backup.Name()))
		}
	}
	return ignoreMissing(err)
}

// Revive returns the session with a name in a mount. If there is none, it makes
// an empty one under origin: the name below sessions/ that its file once had.
func (c *Catalog) Revive(ctx context.Context, name, origin string) (*Session, error) {
	entries, err := c.List()
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Name == name }); i >= 0 {
		return entries[i].Session, nil
	}
	base, isSession := strings.CutSuffix(path.Base(origin), fileSuffix)
	if !isSession || strings.Count(origin, "/") > 1 {
		return c.CreateContext(ctx, name)
	}
	unlock, err := c.lock(ctx, false)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if s := c.project(path.Dir(origin)).sessions[base]; s != nil { // it was <id>~2, and is now <id>
		return s, nil
	}
	c.announce()
	if err := c.dir.MkdirAll(path.Dir(origin)); err != nil {
		return nil, err
	}
	file, err := c.dir.OpenFile(origin, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	return c.add(path.Dir(origin), base), file.Close()
}

// Trashed returns a transcript in the trash, for reading. name is its path in the
// state directory, and blobs are its batch's.
func Trashed(st *store.Store, name string, blobs *blobstore.Store) *Transcript {
	s := &Session{catalog: &Catalog{store: st, dir: st.State(), blobs: blobs, unlisted: true}, id: path.Base(path.Dir(name))}
	s.file.Store(&name)
	return s.Transcript()
}

// empty leaves the transcript with no content, and the old in the trash. With
// unlink, those who are reading it keep that.
func (t *Transcript) empty(ctx context.Context, unlink, asRemoval bool) error {
	if stamp, err := t.StatStored(); err != nil || stamp.Size == 0 && !unlink {
		return err
	}
	unlockStore, err := t.catalog.store.LockShared(ctx)
	if err != nil {
		return err
	}
	defer unlockStore()
	stamp, err := t.lock(ctx, forWriting)
	if err != nil {
		return err
	}
	defer t.unlock()
	kept, err := t.keep(ctx, asRemoval)
	if err == nil && unlink {
		err = t.linkIfOpen(stamp, superseded)
	}
	if err == nil && (kept.Kept() || t.fate != "") {
		if err = t.swapInEmpty(stamp); err == nil {
			if !asRemoval && kept.Kept() {
				if earlier := t.truncated.Swap(&kept); earlier != nil {
					earlier.Settle(false)
				}
			}
			t.follow(true)
			return nil
		}
	}
	kept.Drop()
	t.fate = ""
	// ext4 would start to write out, at close, all that follows a needless truncation.
	if err != nil && !errors.Is(err, syscall.ENOSPC) || stamp.Size == 0 {
		return err
	}
	t.index.reset()
	t.cleanSize = 0
	return t.file.Truncate(0)
}

// swapInEmpty renames an empty file over the locked one.
func (t *Transcript) swapInEmpty(old store.Stamp) error {
	temp, err := t.catalog.dir.CreateTemp(t.session().project())
	if err != nil {
		return err
	}
	defer temp.Discard()
	if err := temp.Chmod(os.FileMode(old.Mode).Perm()); err != nil {
		return err
	}
	return t.atName(func(name string) error { return t.catalog.dir.Rename(temp.Name(), name) })
}
