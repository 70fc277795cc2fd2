package maintenance

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// blobID is a blob in one of the two directories. Sessions name the blobs of one
// and files/ those of the other, so the same hash in both is two blobs.
type blobID struct {
	area area
	hash blobstore.Hash
}

// seenFile is a file as it was seen.
type seenFile struct {
	area  area
	name  string
	stamp store.Stamp
}

func (s seenFile) path() string { return s.area.path(s.name) }

// unchanged reports whether the file is still there, untouched.
func (s seenFile) unchanged(st *store.Store) bool {
	dir, _ := s.area.dir(st)
	now, err := dir.Stamp(s.name)
	// A link to a blob that leaves the trash moves its ctime, and is no use of it.
	return err == nil && now.Inode == s.stamp.Inode && now.Size == s.stamp.Size && now.Modified == s.stamp.Modified
}

// blobFile is a blob, or one of the <sha256>.<ext> twins that oh-my-pi adds.
type blobFile struct {
	seenFile
	hash blobstore.Hash
	twin bool
}

func (f blobFile) id() blobID { return blobID{f.area, f.hash} }

// listBlobs returns the files of both directories in order, twins after their blob.
func listBlobs(st *store.Store) ([]blobFile, error) {
	var files []blobFile
	for _, a := range blobAreas {
		dir, top := a.dir(st)
		entries, err := dir.ReadDir(top)
		if err != nil && !gone(err) {
			return nil, fmt.Errorf("cannot list %s: %w", dir.Path(top), cause(err))
		}
		slices.SortFunc(entries, func(a, b store.Entry) int { return cmp.Compare(a.Name, b.Name) })
		for _, e := range entries {
			hex, ext, twin := strings.Cut(e.Name, ".")
			hash, ok := blobstore.ParseHash(hex)
			if !ok || !e.Type.IsRegular() || strings.Contains(ext, ".") {
				continue
			}
			name := path.Join(top, e.Name)
			stamp, err := dir.Stamp(name)
			if err == nil {
				files = append(files, blobFile{seenFile{a, name, stamp}, hash, twin})
			} else if !gone(err) {
				return nil, fmt.Errorf("cannot read %s: %w", dir.Path(name), cause(err))
			}
		}
	}
	return files, nil
}
