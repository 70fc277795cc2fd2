package sessions

import (
	"context"
	"errors"
	"io"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"

	"agentfs/core/blobstore"
	"agentfs/core/internal/persist"
	"agentfs/core/store"
	"agentfs/core/trash"
)

// ownName is what a mount calls a session's own transcript.
const ownName = "session.jsonl"

// name returns the session's name in the catalog.
func (s *Session) name() string {
	s.catalog.mu.Lock()
	defer s.catalog.mu.Unlock()
	for _, e := range s.catalog.appendEntries(nil, s.id) {
		if e.Session == s {
			return e.Name
		}
	}
	return s.id
}

// MountPath returns the path under which a mount lists a file of the artifact directory.
func (s *Session) MountPath(name string) string {
	output := strings.HasSuffix(name, ".md") || IsSubagent(name)
	if id, twin := strings.CutSuffix(name, ".json"); twin {
		_, err := s.stamp(id + ".md")
		output = err == nil
	}
	if output && !strings.Contains(name, "/") {
		return path.Join("sessions", s.name(), "agent", name)
	}
	return path.Join("sessions", s.name(), "artifacts", name)
}

// item describes a file of the artifact directory, or with "" the session's own, for
// the trash. The caller does not hold the catalog's lock.
func (s *Session) item(name string) trash.Item {
	it := trash.Item{Path: path.Join("sessions", s.name(), ownName), Origin: s.File()}
	if name != "" {
		it.Path = s.MountPath(name)
	}
	if strings.HasSuffix(it.Path, fileSuffix) {
		_ = s.at(name, func(stored string) (err error) { // blobs that this misses still stay in blobs/
			it.Blobs, err = s.catalog.blobsOf(stored)
			return err
		})
	}
	return it
}

// blobsOf is BlobsIn for a whole file below sessions/.
func (c *Catalog) blobsOf(name string) ([]blobstore.Hash, error) {
	file, err := c.dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return BlobsIn(file, 0, math.MaxInt64)
}

// BlobsIn returns the blobs that a range of stored lines names, each once.
func BlobsIn(file io.ReaderAt, from, to int64) (hashes []blobstore.Hash, err error) {
	seen := map[blobstore.Hash]bool{}
	err = findRefs(io.NewSectionReader(file, from, to-from), func(_ int64, ref persist.Ref) error {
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
		if err == nil && e.Type.IsRegular() && backupSuffix.MatchString(e.Name) && backupSuffix.ReplaceAllString(e.Name, "") == s.base {
			backup := path.Join(s.project(), e.Name)
			blobs, readErr := c.blobsOf(backup)
			it := trash.Item{Path: path.Join("sessions", s.name(), e.Name), Origin: s.File(), Blobs: blobs}
			err = errors.Join(readErr, c.discard(removal, it, backup))
		}
	}
	return ignoreMissing(err)
}

// keeper is a trash.Guard or a trash.Removal.
type keeper interface {
	Replace(st *store.Store, it trash.Item, l *store.Location, rename func() error) error
}

// replaceKeeping runs rename, which replaces a name below sessions/, and lets k keep
// the old file. The caller holds the store's shared lock.
func (c *Catalog) replaceKeeping(k keeper, it trash.Item, name string, rename func() error) error {
	return c.dir.At(name, func(l *store.Location) error { return k.Replace(c.store, it, l, rename) })
}

// Supersede runs rename, which puts another file in the place of a name below
// sessions/. If that is a session or one of its artifacts, the old file goes to the trash.
func (c *Catalog) Supersede(ctx context.Context, name string, rename func() error) error {
	entries, err := c.List()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(entries, func(e Entry) bool { return name == e.File() || store.Within(name, artifactDir(e.File())) })
	if i < 0 {
		return rename()
	}
	artifact, isArtifact := strings.CutPrefix(name, artifactDir(entries[i].File())+"/")
	if !isArtifact {
		artifact = ""
	}
	unlock, err := c.store.LockShared(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	guard := trash.Guard{Lossless: true}
	defer guard.Commit()
	return c.replaceKeeping(&guard, entries[i].item(artifact), name, rename)
}
