package maintenance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agentfs/core/blobstore"
	"agentfs/core/repo"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

var (
	errLinkOut = errors.New("it is a symbolic link that does not lead into the store, and sessions could be behind it")
	errPacked  = errors.New("it is compressed, and not with gzip")

	otherCompressors = []string{".7z", ".br", ".bz2", ".lz", ".lz4", ".lzma", ".xz", ".zip", ".zst"}
)

// marker is the mark phase of gc. A blob that was once seen to be referenced stays so,
// and each walk reads only what has changed since the last. Its maps are by path.
type marker struct {
	referenced map[string]bool
	read       map[string]store.Stamp
	// doomed are the directories that gc removes first, so their references do not count.
	doomed map[string]bool
	// aside are the quarantines and the leftovers of crashes.
	aside map[string]bool
	buf   []byte
}

// mark walks the whole store, but for the blobs themselves.
func (m *marker) mark(ctx context.Context, r *repo.Repo) error {
	if err := r.CheckLinks(); err != nil {
		return err
	}
	if err := m.markSessionBlobs(r.Store); err != nil {
		return err
	}
	return m.walkFiles(ctx, r, func(e transcript.Entry) error { return stopAt(r.Store, e.StoredPath, m.markFileBlobs(ctx, e)) })
}

// walkFiles visits the files of files/, and those in the trash that gc will leave.
func (m *marker) walkFiles(ctx context.Context, r *repo.Repo, visit func(transcript.Entry) error) error {
	tree, err := r.Files()
	if err != nil {
		return err
	}
	if err := tree.Walk(ctx, visit); err != nil {
		return err
	}
	batches, err := r.Trash.List()
	if err != nil {
		return stopAt(r.Store, trashDir, err)
	}
	batches = slices.DeleteFunc(batches, func(b trash.Batch) bool { return m.doomed[path.Join(trashDir, b.Name)] })
	return walkTrash(ctx, r, batches, visit)
}

// stopAt ends the walk if a file could not be read.
func stopAt(st *store.Store, stored string, err error) error {
	if err == nil || isGone(err) {
		return nil
	}
	return fmt.Errorf("cannot tell which blobs %s refers to: %w", st.Root().Path(stored), cause(err))
}

// markFileBlobs asks a transcript of files/ for its blobs.
func (m *marker) markFileBlobs(ctx context.Context, e transcript.Entry) error {
	top, _, _ := strings.Cut(strings.TrimPrefix(e.StoredPath, filesDir+"/"), "/")
	if m.doomed[path.Join(filesDir, top)] {
		return nil
	}
	if e.Err != nil || e.Transcript == nil || blobsDirOf(e) != repo.FileBlobsDir || m.read[e.StoredPath] == e.Stamp {
		return e.Err
	}
	settled := e.Stamp.IfSettled()
	hashes, err := e.Transcript.Blobs(ctx)
	for hash := range hashes {
		m.referenced[path.Join(repo.FileBlobsDir, hash.String())] = true
	}
	if err == nil {
		m.read[e.StoredPath] = settled
	}
	return err
}

// markCopies looks in files/, and in what the trash has of it, for sessions that were
// saved there in their stored form. Any program may fill that tree, also with unreadable
// files and half-written archives, so here those are no reason to stop.
func (m *marker) markCopies(ctx context.Context, r *repo.Repo) error {
	tree, err := r.Files()
	if err != nil {
		return err
	}
	return m.walkFiles(ctx, r, func(e transcript.Entry) error {
		if blobsDirOf(e) != repo.FileBlobsDir { // markSessionBlobs searches it
			return nil
		}
		if text, err := tree.StoredText(ctx, strings.TrimPrefix(e.StoredPath, stateDir+"/")); err == nil {
			defer text.Close()
			_ = m.search(text)
		}
		return nil
	})
}

// markSessionBlobs searches every file as text, and does not ask the sessions:
// oh-my-pi's backups and archives refer to blobs too.
func (m *marker) markSessionBlobs(st *store.Store) error {
	visit := func(stored string, kind fs.FileMode, err error) error {
		if base := path.Base(stored); base == quarantineDir || store.IsTemp(base) {
			if stamp, err := st.Stamp(stored); err == nil && !mayBeInUse(stamp) {
				m.aside[stored] = true
			}
		}
		switch {
		case err != nil:
		case m.doomed[stored] || isSearchedElsewhere(stored):
			return fs.SkipDir
		case sessions.Expired(st, strings.TrimPrefix(stored, stateDir+"/")):
		case kind.IsRegular():
			err = m.markText(st, stored)
		case kind == fs.ModeSymlink && couldHoldSessions(stored) && !leadsInside(st, stored):
			err = errLinkOut
		}
		return stopAt(st, stored, err)
	}
	if err := st.Walk(sessionsDir, visit); err != nil {
		return err
	}
	return st.Walk(".", visit)
}

// isSearchedElsewhere reports whether a directory holds blobs, or has a walk of its own.
func isSearchedElsewhere(stored string) bool {
	if base := path.Base(stored); path.Dir(path.Dir(stored)) == trashDir {
		return base == trash.BlobsDir || base == "files"
	}
	return slices.Contains([]string{repo.BlobsDir, repo.FileBlobsDir, sessionsDir, filesDir, unlinkedDir}, stored)
}

func (m *marker) markText(st *store.Store, stored string) error {
	if last, ok := m.read[stored]; ok {
		if now, err := st.Stamp(stored); err != nil || now == last {
			return err
		}
	}
	mayBeSession := strings.Contains(path.Base(stored), ".jsonl") || store.Within(stored, archiveDir)
	if mayBeSession && slices.Contains(otherCompressors, path.Ext(stored)) {
		return errPacked
	}
	err := m.searchFile(st, stored)
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if slices.ContainsFunc(strings.Split(stored, "/"), store.IsTemp) { // a copy that is not complete
		return nil
	}
	return errors.New("its gzip data is cut short")
}

func (m *marker) searchFile(st *store.Store, stored string) error {
	dir, name := st.Resolve(stored)
	f, err := dir.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	stamp, err := f.Stamp()
	if err != nil {
		return err
	}
	settled := stamp.IfSettled()
	// Up to that size only: a fast writer must not keep the search going.
	err = m.search(io.NewSectionReader(f, 0, stamp.Size))
	if err == nil {
		m.read[stored] = settled
	}
	return err
}

func (m *marker) search(r io.Reader) error {
	content, err := unzipped(r)
	if err != nil {
		return err
	}
	return searchRefs(content, m.buf, func(hash blobstore.Hash) { m.referenced[path.Join(repo.BlobsDir, hash.String())] = true })
}

// couldHoldSessions tells the places for sessions from an agent's settings and
// plug-ins, which people often link to from a store.
func couldHoldSessions(stored string) bool {
	top, _, _ := strings.Cut(strings.ToLower(stored), "/")
	return strings.Contains(top, "session") || strings.Contains(top, archiveDir) || strings.Contains(top, "backup") ||
		strings.Contains(path.Base(stored), ".jsonl")
}

// leadsInside reports whether a link leads to where the walk comes anyway.
func leadsInside(st *store.Store, stored string) bool {
	dir, name := st.Resolve(stored)
	if _, err := dir.Stat(name); err == nil || isGone(err) {
		return true
	}
	target, err := filepath.EvalSymlinks(dir.Path(name))
	return err == nil && (store.Within(target, store.RealPath(st.Path())) || store.Within(target, store.RealPath(st.Sessions().Path("."))))
}
