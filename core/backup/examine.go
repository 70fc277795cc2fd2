package backup

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"agentfs/core/blobstore"
	"agentfs/core/repo"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// verdict is what a staged copy is like.
type verdict struct {
	blobs []string // the paths of those that it refers to
	// onlyGrew says that it starts with the backup's copy.
	onlyGrew bool
	// damage is set if its stored form is damaged, and the backup has no other.
	damage error
}

// examine fails if a staged copy must not replace the one that the backup has.
func (r *run) examine(f file, temp *store.File) (v verdict, _ error) {
	hashes, faults, err := r.check(f, temp)
	if err != nil {
		return v, err
	}
	blobsDir := repo.BlobsDir
	if f.inFiles() {
		blobsDir = repo.FileBlobsDir
	}
	for _, hash := range hashes {
		v.blobs = append(v.blobs, path.Join(blobsDir, hash.String()))
	}
	var worse error
	if old, oldFile, err := r.openText(f, f.StoredPath); err == nil {
		defer oldFile.Close()
		staged, stagedFile, err := r.openText(f, stateDir+temp.Name())
		if err == nil {
			defer stagedFile.Close()
			v.onlyGrew = trash.StartsWith(staged, old)
		}
		if err == nil && !v.onlyGrew {
			worse = r.checkText(f, staged, old)
		}
	}
	has, _ := r.to.Store.Stamp(f.StoredPath)
	for _, fault := range faults {
		switch damaged := fault.Kind == transcript.DamagedFile; {
		case has.Size > 0 && (damaged || !v.onlyGrew):
			worse = fmt.Errorf("it is damaged: %s", fault.Detail)
		case damaged:
			v.damage = fmt.Errorf("it was copied, but it is damaged: %s", fault.Detail)
		}
	}
	if worse != nil {
		return v, fmt.Errorf("%w; the backup keeps its older copy", worse)
	}
	return v, nil
}

func noBlobLacks(blobstore.Hash) string { return "" }

// check returns a staged copy's blobs, and what is wrong with its stored form.
func (r *run) check(f file, temp *store.File) (blobs []blobstore.Hash, faults []transcript.Fault, err error) {
	if stamp, _ := temp.Stamp(); f.Transcript != nil {
		blobs, err = sessions.BlobsIn(temp, 0, stamp.Size)
	}
	if !f.inFiles() {
		return blobs, nil, err
	}
	staged, err := r.toFiles.OpenStored(r.ctx, temp.Name())
	if err != nil {
		return nil, nil, err
	}
	sizes, _ := staged.Blobs(r.ctx) // Check reports the same damage
	faults, err = staged.Check(r.ctx, noBlobLacks)
	return slices.Collect(maps.Keys(sizes)), faults, err
}

// openText opens a copy of f in the backup, with references in the place of images.
func (r *run) openText(f file, stored string) (text io.ReaderAt, opened io.Closer, _ error) {
	if !f.inFiles() {
		dir, name := r.to.Store.Resolve(stored)
		plain, err := dir.Open(name)
		if err != nil {
			return nil, nil, err
		}
		return plain, plain, nil
	}
	h, err := r.toFiles.OpenStoredFile(r.ctx, strings.TrimPrefix(stored, stateDir))
	if err != nil {
		return nil, nil, err
	}
	return transcript.ReaderAt(r.ctx, h.PreadText), h, nil
}

// checkText finds damage in text that has no checksum. An edit through a mount is
// no damage, and has left the old version in the original's trash.
func (r *run) checkText(f file, staged, old io.ReaderAt) error {
	copied := time.Unix(0, r.old[f.StoredPath].Stamp.Modified).Truncate(time.Millisecond)
	if !f.isTranscript() || !r.trashedAt[f.Path].Before(copied) {
		return nil
	}
	if now := damagedLines(staged); path.Ext(f.Path) == ".jsonl" && len(now) > len(damagedLines(old)) {
		return fmt.Errorf("line %d is damaged: %s", now[0].Line, now[0].Detail)
	}
	switch changed := changedBytes(staged, old, f.isSession()); {
	case r.Force || changed > 1:
		return nil
	case changed == 1:
		return errors.New("one byte has changed, as by a failing disk (--force accepts this)")
	}
	return errors.New("it has lost its end (--force accepts this)")
}

// changedBytes counts, up to 2, the offsets at which both texts have a byte and differ.
// Any change in a session's title or header counts as 2, since a move rewrites those.
func changedBytes(a, b io.ReaderAt, isSession bool) (changed int) {
	readerA, readerB := bufio.NewReader(whole(a)), bufio.NewReader(whole(b))
	for line := 1; changed < 2; {
		x, errA := readerA.ReadByte()
		y, errB := readerB.ReadByte()
		if errors.Is(errA, io.EOF) || errors.Is(errB, io.EOF) {
			break
		}
		if errA != nil || errB != nil || x != y && isSession && line <= 2 {
			return 2
		}
		if x != y {
			changed++
		} else if x == '\n' {
			line++
		}
	}
	return changed
}

func whole(text io.ReaderAt) io.Reader { return io.NewSectionReader(text, 0, math.MaxInt64) }

func damagedLines(text io.ReaderAt) []transcript.Fault {
	faults, _ := sessions.CheckLines(whole(text), noBlobLacks)
	return slices.DeleteFunc(faults, func(f transcript.Fault) bool { return f.Kind != transcript.DamagedLine })
}
