package repo

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// The directories of Repo.Blobs and Repo.FileBlobs, relative to the store. The same
// hash in both is two blobs, so a blob is known by its path.
const (
	BlobsDir     = "blobs"
	FileBlobsDir = ".agentfs/files-blobs"
)

// Blob is a stored blob.
type Blob struct {
	Path string
	// Stamp is zero if only twins are left.
	Stamp store.Stamp
	// Twins are the <sha256>.<ext> that oh-my-pi adds.
	Twins []Blob
}

// ListBlobs returns the blobs of both directories, in order.
func (r *Repo) ListBlobs() (blobs []Blob, _ error) {
	for _, top := range []string{BlobsDir, FileBlobsDir} {
		err := r.Store.Walk(top, func(stored string, kind fs.FileMode, err error) error {
			hex, ext, isTwin := strings.Cut(path.Base(stored), ".")
			if _, ok := blobstore.ParseHash(hex); err == nil && (!ok || !kind.IsRegular() || strings.Contains(ext, ".")) {
				return fs.SkipDir
			}
			var stamp store.Stamp
			if err == nil {
				stamp, err = r.Store.Stamp(stored)
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			} else if err != nil {
				return fmt.Errorf("cannot read %s: %w", r.Store.Root().Path(stored), err)
			}
			if len(blobs) == 0 || blobs[len(blobs)-1].Path != path.Join(top, hex) {
				blobs = append(blobs, Blob{Path: path.Join(top, hex)})
			}
			if last := &blobs[len(blobs)-1]; isTwin {
				last.Twins = append(last.Twins, Blob{Path: stored, Stamp: stamp})
			} else {
				last.Stamp = stamp
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return blobs, nil
}

// VerifyBlob reports whether the content of the blob at a path matches its name.
func (r *Repo) VerifyBlob(stored string) (bool, error) {
	hash, _ := blobstore.ParseHash(path.Base(stored))
	if path.Dir(stored) == FileBlobsDir {
		return r.FileBlobs.Verify(hash)
	}
	return r.Blobs.Verify(hash)
}

// CheckLinks refuses a store with a part that is out of reach, as it is when a disk
// is not mounted. That part must not be taken for empty.
func (r *Repo) CheckLinks() error {
	for _, name := range []string{BlobsDir, "sessions"} {
		link := r.Store.Root().Path(name)
		if target, err := os.Readlink(link); err == nil {
			if _, err := os.Stat(link); err != nil {
				return fmt.Errorf("%s is a link to %s: %w", link, target, errors.Unwrap(err))
			}
		}
	}
	return nil
}
