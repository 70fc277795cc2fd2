package maintenance

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"syscall"
	"time"

	"agentfs/core/internal/discard"
	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// trashDir is relative to the store.
const trashDir = stateDir + "/" + discard.Dir

// eachTrashed visits the regular files of some batches. Their blobs are those of an area.
func eachTrashed(st *store.Store, batches []trash.Batch, visit func(blobs area, e transcript.Entry) error) error {
	view := trash.Open(st)
	for _, b := range batches {
		for _, f := range b.Files {
			name, blobs := path.Join(b.Name, f.Path), fileBlobs
			if trash.IsSessions(f.Path) {
				blobs = sessionBlobs
			}
			e := transcript.Entry{Path: path.Join(".trash", name), StoredPath: path.Join(trashDir, name)}
			if e.Stamp, e.Err = st.Root().Stamp(e.StoredPath); e.Err == nil && e.Stamp.Regular() {
				e.Transcript, e.Err = view.Transcript(context.Background(), name)
			}
			if f.Link || gone(e.Err) {
				continue
			}
			if err := visit(blobs, e); err != nil {
				return err
			}
		}
	}
	return nil
}

// planTrash divides the trash into what has lain there for age, and the rest.
func (s *Sweep) planTrash(st *store.Store, age time.Duration) error {
	batches, err := trash.Open(st).List()
	for _, b := range batches {
		if age > 0 && time.Since(b.Time) < age { // with 0, also what another machine's clock dates later
			s.KeptTrash = append(s.KeptTrash, b)
		} else {
			s.Trash, s.marker.emptied[b.Name] = append(s.Trash, b), true
		}
	}
	return err
}

func (s *Sweep) emptyTrash(st *store.Store) error {
	for _, b := range s.Trash {
		name := path.Join(trashDir, b.Name)
		// It is not empty if a removal that is under way has just added to it.
		if err := st.Root().RemoveAll(name); err != nil && !errors.Is(err, syscall.ENOTEMPTY) {
			return fmt.Errorf("cannot remove %s: %w", st.Root().Path(name), cause(err))
		}
	}
	clear(s.marker.emptied) // a removal that is under way may make one again
	return nil
}

// passesOver reports whether a path in the store is in the trash and need not be
// searched as text: it is about to go, or it holds blobs or files of files/.
func (m *marker) passesOver(name string) bool {
	rest, inTrash := strings.CutPrefix(name, trashDir+"/")
	batch, top, _ := strings.Cut(rest, "/")
	return inTrash && (m.emptied[batch] || top == discard.BlobsDir || top == "files")
}

// TrashUsage is what the trash holds.
type TrashUsage struct {
	Files int `json:"files"`
	// Stored is their size in the store, without their blobs.
	Stored int64 `json:"stored"`
}

// MeasureTrash reads no file.
func MeasureTrash(st *store.Store) (TrashUsage, error) {
	batches, err := trash.Open(st).List()
	return UsageOf(batches), err
}

// UsageOf adds up some batches.
func UsageOf(batches []trash.Batch) (u TrashUsage) {
	for _, b := range batches {
		u.Files, u.Stored = u.Files+len(b.Files), u.Stored+b.Stored()
	}
	return u
}
