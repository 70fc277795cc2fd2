package backup

import (
	"errors"
	"fmt"
	"io"
	"maps"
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
			worse = errors.New(fault.Detail)
		case damaged:
			v.damage = fmt.Errorf("it was copied, but %s", fault.Detail)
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

// checkText finds damage in text that has no checksum, and lines that a repair has dropped.
func (r *run) checkText(f file, staged, old io.ReaderAt) error {
	if r.wasEdited(f) {
		return nil
	}
	loss, certain := lossIn(f, staged, old)
	if loss == "" || r.Force && !certain {
		return nil
	}
	r.readTrash() // the edit may be newer than this run
	if r.wasEdited(f) {
		return nil
	} else if !certain {
		loss += " (--force accepts this)"
	}
	return errors.New(loss)
}

// wasEdited reports whether the version that the backup has was replaced through a mount,
// which leaves it in the original's trash or, after a rename, under another name.
func (r *run) wasEdited(f file) bool {
	inode := uint64(r.manifest.Files[f.StoredPath].Original[0])
	if inode != 0 && inode != f.Stamp.Inode && r.inodes[inode] {
		return true
	}
	copied := time.Unix(0, r.old[f.StoredPath].Stamp.Modified).Truncate(time.Millisecond)
	trashed := r.trashedAt[f.Path]
	return !trashed.Before(copied) && trashed.UnixNano() != r.manifest.Trashed[f.StoredPath]
}
