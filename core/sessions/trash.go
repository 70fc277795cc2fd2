package sessions

import (
	"context"
	"errors"
	"os"
	"path"
	"regexp"
	"strings"
	"syscall"

	"agentfs/core/blobstore"
	"agentfs/core/internal/persist"
	"agentfs/core/store"
	"agentfs/core/trash"
)

// ownName is what a mount calls a session's own transcript.
const ownName = "session.jsonl"

// mountDir returns the session's directory in a mount.
func (s *Session) mountDir() string {
	s.catalog.mu.Lock()
	defer s.catalog.mu.Unlock()
	for _, e := range s.catalog.appendEntries(nil, s.id) {
		if e.Session == s {
			return "sessions/" + e.Name
		}
	}
	return "sessions/" + s.id
}

// MountPath returns the path under which a mount lists a file of the artifact directory.
func (s *Session) MountPath(name string) string {
	output := strings.HasSuffix(name, ".md") || IsSubagent(name)
	if id, twin := strings.CutSuffix(name, ".json"); twin {
		_, err := s.stamp(id + ".md")
		output = err == nil
	}
	if output && !strings.Contains(name, "/") {
		return path.Join(s.mountDir(), "agent", name)
	}
	return path.Join(s.mountDir(), "artifacts", name)
}

// item describes a file of the artifact directory, or with "" the session's own,
// for the trash. transcript is its content if it may refer to blobs.
func (s *Session) item(name string, transcript *store.File) trash.Item {
	it := trash.Item{Path: s.mountDir() + "/" + ownName, Origin: s.File()}
	if name != "" {
		it.Path = s.MountPath(name)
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

// discard moves a name below sessions/ to the trash. The caller holds the store's shared lock.
func (c *Catalog) discard(removal *trash.Removal, it trash.Item, name string) error {
	return c.dir.At(name, func(l *store.Location) error { return removal.Remove(c.store, it, l) })
}

// settleTruncation decides on the version that a truncation has kept, once the
// file is as long again or, with final, has no writer left.
func (t *Transcript) settleTruncation(ctx context.Context, final bool) {
	if !t.truncated.Pending() {
		return
	}
	if _, err := t.lock(ctx, forReading); err != nil {
		return
	}
	defer t.unlock()
	for h := range t.handles {
		final = final && !h.writable
	}
	t.truncated.Settle(final, func(old string) bool { return trash.StartsWithStored(t.file, t.catalog.store, old) })
}

// backupSuffix ends the name of the copy which oh-my-pi makes while it rewrites a
// session, and from which it brings back one that is missing.
var backupSuffix = regexp.MustCompile(`\.jsonl(\.[^./]+)?\.bak$`)

// discardBackups must come before the session's own file goes.
func (s *Session) discardBackups(removal *trash.Removal) error {
	c := s.catalog
	entries, err := c.dir.ReadDir(s.project())
	for _, e := range entries {
		if err != nil || !e.Type.IsRegular() || !backupSuffix.MatchString(e.Name) || backupSuffix.ReplaceAllString(e.Name, "") != s.base {
			continue
		}
		var backup *store.File
		if backup, err = c.dir.Open(path.Join(s.project(), e.Name)); err == nil {
			it := s.item("", backup)
			it.Path = path.Join(path.Dir(it.Path), e.Name)
			err = errors.Join(backup.Close(), c.discard(removal, it, backup.Name()))
		}
	}
	return ignoreMissing(err)
}

// keeper is a trash.Guard or a trash.Removal.
type keeper interface {
	Replace(st *store.Store, it trash.Item, l *store.Location, rename func() error) error
}

// replaceKeeping runs rename, which replaces the locked file, and lets k keep that.
// The caller holds the store's shared lock.
func (t *Transcript) replaceKeeping(k keeper, rename func(name string) error) error {
	c, n := t.catalog, t.name.Load()
	it := n.session.item(n.subagent, t.file)
	return t.atName(func(name string) error {
		return c.dir.At(name, func(l *store.Location) error {
			return k.Replace(c.store, it, l, func() error { return rename(name) })
		})
	})
}

// truncate empties the transcript, also for those who are reading it.
func (t *Transcript) truncate(ctx context.Context) error { return t.empty(ctx, false, &t.truncated) }

// empty leaves the transcript with no content, and gives the old to k. With unlink,
// those who are reading it keep that.
func (t *Transcript) empty(ctx context.Context, unlink bool, k keeper) error {
	if stamp, err := t.StatStored(); err != nil || stamp.Size == 0 && !unlink {
		return err
	}
	unlock, err := t.catalog.store.LockShared(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	stamp, err := t.lock(ctx, forWriting)
	if err != nil {
		return err
	}
	defer t.unlock()
	if unlink {
		err = t.linkIfOpen(stamp, superseded)
	}
	// ext4 would start to write out, at close, all that follows a needless truncation.
	if err != nil || stamp.Size == 0 && t.fate == "" {
		return err
	}
	// A file that has lost its name, or on a full disk any, is truncated in place.
	err = t.swapInEmpty(stamp, k)
	if err == nil {
		t.follow(true)
		return nil
	}
	t.fate = ""
	if ignoreMissing(err) != nil && !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	t.index.reset()
	return t.file.Truncate(0)
}

// swapInEmpty renames an empty file over the locked one.
func (t *Transcript) swapInEmpty(old store.Stamp, k keeper) error {
	temp, err := t.catalog.dir.CreateTemp(t.session().project())
	if err != nil {
		return err
	}
	defer temp.Discard()
	if err := temp.Chmod(os.FileMode(old.Mode).Perm()); err != nil {
		return err
	}
	return t.replaceKeeping(k, func(name string) error { return t.catalog.dir.Rename(temp.Name(), name) })
}
