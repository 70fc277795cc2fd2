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
	"time"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

var (
	errLinkOut = errors.New("it is a symbolic link that does not lead into the store, and sessions could be behind it")
	errPacked  = errors.New("it is compressed, and not with gzip")

	otherPackers = []string{".7z", ".br", ".bz2", ".lz", ".lz4", ".lzma", ".xz", ".zip", ".zst"}
)

// marker strikes the blobs that some file names off a list. A blob that was
// struck off stays so, and each walk reads only what has changed since the last.
type marker struct {
	unnamed    map[blobID]bool
	read       map[string]store.Stamp // by path in the store
	emptied    map[string]bool        // the batches of the trash that name nothing, since they will go
	unfinished []string               // directories of files/ that will go too
	aside      map[string]bool
	buf        []byte
}

func newMarker(blobs []blobFile) *marker {
	m := &marker{unnamed: map[blobID]bool{}, read: map[string]store.Stamp{}, emptied: map[string]bool{}, aside: map[string]bool{}, buf: make([]byte, searchChunk)}
	for _, f := range blobs {
		m.unnamed[f.id()] = true
	}
	return m
}

// mark walks the whole store, but for the blobs themselves.
func (m *marker) mark(st *store.Store) error {
	if err := checkLinks(st); err != nil {
		return err
	}
	if err := m.markSessionBlobs(st); err != nil {
		return err
	}
	markFile := func(blobs area, e transcript.Entry) error {
		if slices.ContainsFunc(m.unfinished, func(name string) bool { return within(e.StoredPath, filesDir+"/"+name) }) {
			return nil
		}
		settled, err := e.Stamp.IfSettled(), e.Err
		if err == nil && blobs == fileBlobs && e.Transcript != nil && m.read[e.StoredPath] != e.Stamp {
			var shown map[blobstore.Hash]int64
			shown, err = e.Transcript.Blobs(context.Background())
			for hash := range shown {
				delete(m.unnamed, blobID{fileBlobs, hash})
			}
			if err == nil {
				m.read[e.StoredPath] = settled
			}
		}
		if err != nil && !gone(err) {
			return errUnread(st.Root().Path(e.StoredPath), err)
		}
		return nil
	}
	if err := eachFile(st, []area{fileBlobs}, markFile); err != nil {
		return err
	}
	batches, err := trash.Open(st).List()
	if err != nil {
		return errUnread(st.Root().Path(trashDir), err)
	}
	return eachTrashed(st, slices.DeleteFunc(batches, func(b trash.Batch) bool { return m.emptied[b.Name] }), markFile)
}

func errUnread(name string, err error) error {
	return fmt.Errorf("cannot tell which blobs %s names: %w", name, cause(err))
}

// markCopies looks in files/ for sessions that were saved there in their stored
// form. That tree is any program's to fill, with unreadable files and half
// written archives too, so here those are no reason to stop.
func (m *marker) markCopies(st *store.Store) {
	_ = eachFile(st, []area{fileBlobs}, func(_ area, e transcript.Entry) error {
		if e.Transcript == nil || m.searchText(e.Transcript) != nil {
			_, _ = m.search(st.Root(), e.StoredPath)
		}
		return nil
	})
}

// searchText is search for a transcript, whose stored form may be compressed.
func (m *marker) searchText(t transcript.Transcript) error {
	content, err := files.StoredText(context.Background(), t)
	if err != nil {
		return err
	}
	defer content.Close()
	return m.searchIn(content)
}

func (m *marker) searchIn(r io.Reader) error {
	content, err := unzipped(r)
	if err != nil {
		return err
	}
	return searchRefs(content, m.buf, func(h blobstore.Hash) { delete(m.unnamed, blobID{sessionBlobs, h}) })
}

// markSessionBlobs searches every file as text, and does not ask the sessions:
// oh-my-pi's backups and archives name blobs too.
func (m *marker) markSessionBlobs(st *store.Store) error {
	skipped := []string{blobsDir, sessionsDir, filesDir, unlinkedDir, fileBlobsDir}
	for _, a := range []area{sessionTree, elsewhere} {
		dir, _ := a.dir(st)
		err := walk(dir, ".", func(name string, kind fs.FileMode, err error) error {
			if stamp, _ := stampIfAside(dir, name); stamp.Changed != 0 && time.Since(time.Unix(0, stamp.Changed)) > unlockedWriteTime {
				m.aside[a.path(name)] = true
			}
			switch {
			case err != nil:
			case a == elsewhere && (slices.Contains(skipped, name) || m.passesOver(name)):
				return fs.SkipDir
			case a == elsewhere && sessions.Expired(st, strings.TrimPrefix(name, stateDir+"/")):
			case kind.IsRegular():
				err = m.markFile(dir, name, a.path(name))
			case kind == fs.ModeSymlink && couldHoldSessions(a.path(name)) && !leadsInside(st, dir, name):
				err = errLinkOut
			}
			if err != nil && !gone(err) {
				return errUnread(dir.Path(name), err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// stampIfAside returns the stamp of a quarantine or a temporary file, and else none.
func stampIfAside(dir *store.Dir, name string) (store.Stamp, error) {
	if base := path.Base(name); base != quarantineDir && !store.IsTemp(base) {
		return store.Stamp{}, nil
	}
	return dir.Stamp(name)
}

func (m *marker) markFile(dir *store.Dir, name, inStore string) error {
	if last, ok := m.read[inStore]; ok {
		if now, err := dir.Stamp(name); err != nil || now == last {
			return err
		}
	}
	if couldHoldSessions(inStore) && slices.Contains(otherPackers, path.Ext(name)) &&
		(strings.Contains(path.Base(name), ".jsonl") || within(inStore, archiveDir)) {
		return errPacked
	}
	stamp, err := m.search(dir, name)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("its gzip data is cut short")
		if slices.ContainsFunc(strings.Split(name, "/"), store.IsTemp) { // a copy that is not complete
			err = nil
		}
	}
	if err == nil {
		m.read[inStore] = stamp
	}
	return err
}

// search strikes off what a file names, and returns its stamp from before that
// if that was settled.
func (m *marker) search(dir *store.Dir, name string) (stamp store.Stamp, err error) {
	f, err := dir.Open(name)
	if err != nil {
		return stamp, err
	}
	defer f.Close()
	if stamp, err = f.Stamp(); err != nil {
		return stamp, err
	}
	settled := stamp.IfSettled()
	// Up to that size only: a fast writer must not keep the search going.
	return settled, m.searchIn(io.NewSectionReader(f, 0, stamp.Size))
}

func within(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

// couldHoldSessions tells the places for sessions from an agent's settings and
// plug-ins, which people often link to from a store.
func couldHoldSessions(inStore string) bool {
	top, _, _ := strings.Cut(strings.ToLower(inStore), "/")
	return strings.Contains(top, "session") || strings.Contains(top, archiveDir) || strings.Contains(top, "backup") ||
		strings.Contains(path.Base(inStore), ".jsonl")
}

// leadsInside reports whether a link leads to where the walk comes anyway.
func leadsInside(st *store.Store, dir *store.Dir, name string) bool {
	if _, err := dir.Stat(name); err == nil || gone(err) {
		return true
	}
	target, err := filepath.EvalSymlinks(dir.Path(name))
	return err == nil && slices.ContainsFunc([]*store.Dir{st.Root(), st.Sessions()}, func(walked *store.Dir) bool {
		top, err := filepath.EvalSymlinks(walked.Path("."))
		return err == nil && within(target, top)
	})
}
