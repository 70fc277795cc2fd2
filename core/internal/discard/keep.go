package discard

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// keptVersions is how many old versions of one path the trash holds.
const keptVersions = 10

// Item is a file that is about to be removed or changed. Its callers hold the
// store's pin if it may name blobs, so that a sweep finds it in one place or the other.
type Item struct {
	// Path is the one in the mount.
	Path string
	// Origin is the file of the session that it belongs to, below sessions/, or "".
	Origin string
	// Blobs are those in blobs/ that it shows.
	Blobs []blobstore.Hash
}

// Worthless reports whether a file is one that the trash does not keep: an empty
// one, a lock, or vim's swap file.
func Worthless(name string, size int64) bool {
	ext := strings.ToLower(path.Ext(name))
	return size == 0 || ext == ".lock" || ext == ".lck" || path.Base(name)[0] == '.' && slices.Contains([]string{".swp", ".swo", ".swx"}, ext)
}

// Remove takes the name from a file, and moves the file to the trash. Where that
// has no room it is deleted, since removing files is how room is made.
func (it Item) Remove(ctx context.Context, st *store.Store, from *store.Location) error {
	moved := false
	_, err := it.put(st, removalOf(ctx), func(to *store.Location) error {
		err := from.Rename(to, store.Replace)
		if moved = err == nil; errors.Is(err, syscall.EXDEV) {
			return copyFrom(st, from, to)
		}
		return err
	})
	if moved || err != nil {
		return err
	}
	return from.Unlink()
}

// Link keeps a file that another is about to be renamed over. With removed it
// counts as removed, and otherwise as an old version.
func (it Item) Link(ctx context.Context, st *store.Store, from *store.Location, removed bool) (Version, error) {
	var r *Removal
	if removed {
		r = removalOf(ctx)
	}
	return it.put(st, r, func(to *store.Location) error { return linkOrCopy(st, from, to) })
}

// Copy keeps a file that is about to be changed in place.
func (it Item) Copy(st *store.Store, from *store.File) (Version, error) {
	return it.put(st, nil, func(to *store.Location) error { return CopyFile(st.State(), from, to, false) })
}

// NoteDir gives a directory that is being removed its mode in the removal's batch.
func NoteDir(ctx context.Context, st *store.Store, shown string, mode uint32) {
	r := removalOf(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if name := r.batch.Path(shown); r.batch.Name != "" && st.State().MkdirAll(name) == nil {
		_ = st.State().Chmod(name, fs.FileMode(mode).Perm()|0o700) // or it stays private
	}
}

// put has place store the item in the removal's batch or, with none, as a version.
func (it Item) put(st *store.Store, r *Removal, place func(to *store.Location) error) (Version, error) {
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
	}
	v, err := Version{store: st, path: it.Path}, fs.ErrNotExist
	// A sweep with no minimum age may take the batch away at any moment.
	for try := 0; try < 5 && errors.Is(err, fs.ErrNotExist); try++ {
		if r == nil {
			v.batch, err = newBatch(st, true)
		} else {
			v.batch, err = r.open(st, it.Path)
		}
		if err == nil {
			if err = it.putIn(st, v.batch, place); err != nil {
				v.Drop()
			}
		}
	}
	if (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) && (r == nil || !r.lossless) {
		st.Log().Warn("the disk is full, so the trash cannot keep a file", "path", it.Path)
		return Version{}, nil
	} else if err != nil {
		return Version{}, err
	}
	return v, nil
}

func (it Item) putIn(st *store.Store, b Batch, place func(*store.Location) error) error {
	at := func(name string, do func(*store.Location) error) error {
		to, err := st.State().Locate(b.Path(name))
		if errors.Is(err, fs.ErrNotExist) {
			if err = st.State().MkdirAll(path.Dir(b.Path(name))); err == nil {
				to, err = st.State().Locate(b.Path(name))
			}
		}
		if err != nil {
			return err
		}
		defer to.Close()
		return do(to)
	}
	// The file is worth keeping without either of these.
	if it.Origin != "" {
		session := strings.Join(strings.SplitN(it.Path, "/", 3)[:2], "/")
		_ = at(path.Join(session, OriginLink), func(to *store.Location) error { return to.Symlink(it.Origin) })
	}
	for _, hash := range it.Blobs {
		if blob, err := st.Blobs().Locate(hash.String()); err == nil {
			_ = at(path.Join(BlobsDir, hash.String()), func(to *store.Location) error { return linkOrCopy(st, blob, to) })
			blob.Close()
		}
	}
	return at(it.Path, place)
}

// linkOrCopy copies where the two are on different disks, or on one without links.
func linkOrCopy(st *store.Store, from, to *store.Location) error {
	err := from.Link(to)
	if err == nil || errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return copyFrom(st, from, to)
}

func copyFrom(st *store.Store, from, to *store.Location) error {
	file, err := from.Open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	return CopyFile(st.State(), file, to, false)
}

// CopyFile gives to a whole copy of a file, with its mode and time, or leaves it
// as it is. The copy is made at the top of dir, which must be on the same disk.
func CopyFile(dir *store.Dir, from *store.File, to *store.Location, durable bool) error {
	stamp, err := from.Stamp()
	if err != nil {
		return err
	}
	temp, err := dir.CreateTemp(".")
	if err != nil {
		return err
	}
	defer temp.Discard()
	if err := temp.CopyFrom(from, 0, stamp.Size); err != nil {
		return err
	}
	err = errors.Join(unix.Fchmod(int(temp.Fd()), stamp.Mode&0o7777), temp.SetTimes(time.Now(), time.Unix(0, stamp.Modified)))
	if err == nil && durable {
		err = temp.Sync()
	}
	if err != nil {
		return err
	}
	made, err := dir.Locate(temp.Name())
	if err != nil {
		return err
	}
	defer made.Close()
	return made.Rename(to, store.Replace)
}

// Version is a file that has just been put into the trash. The zero value stands
// for none, and its methods do nothing.
type Version struct {
	store *store.Store
	batch Batch
	path  string
}

// Kept reports whether there is such a file.
func (v Version) Kept() bool { return v.store != nil }

// Name returns its path in the state directory.
func (v Version) Name() string { return v.batch.Path(v.path) }

// Drop takes it out again: nothing was lost after all.
func (v Version) Drop() {
	if v.Kept() {
		_ = v.store.State().Remove(v.Name())
		Tidy(v.store, v.batch)
	}
}

// Settle ends a replacement. It drops the version if the new content starts with
// it, and else those of the same path that are more than ten versions old.
func (v Version) Settle(superseded bool) {
	if superseded || !v.Kept() {
		v.Drop()
		return
	}
	batches, _ := Batches(v.store)
	count := 0
	for _, b := range slices.Backward(batches) {
		if stamp, err := v.store.State().Stamp(b.Path(v.path)); err == nil && stamp.Regular() && b.Replaced(v.store) {
			if count++; count > keptVersions {
				Version{v.store, b, v.path}.Drop()
			}
		}
	}
}

// StartOf reports whether content starts with the version's stored bytes.
func (v Version) StartOf(content io.ReaderAt) bool {
	if !v.Kept() {
		return false
	}
	old, err := v.store.State().Open(v.Name())
	if err != nil {
		return false
	}
	defer old.Close()
	return StartsWith(content, old)
}

// StartsWith reports whether content starts with all of old. After an error it does not.
func StartsWith(content, old io.ReaderAt) bool {
	const step = 128 << 10
	buf := make([]byte, 2*step)
	for off := int64(0); ; off += step {
		n, err := old.ReadAt(buf[:step], off)
		if m, _ := content.ReadAt(buf[step:step+n], off); !bytes.Equal(buf[:n], buf[step:step+m]) {
			return false
		}
		if err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

// Hidden reports whether a path below a batch is the trash's own.
func Hidden(shown string) bool {
	return shown == BlobsDir || shown == replacedMark || strings.HasPrefix(shown, "sessions/") && path.Base(shown) == OriginLink
}

// Tidy removes a batch that has no file left.
func Tidy(st *store.Store, b Batch) {
	if !holdsFile(st, b, ".") {
		_ = st.State().RemoveAll(b.Path(".")) // or a sweep does
	}
}

func holdsFile(st *store.Store, b Batch, dir string) bool {
	entries, err := st.State().ReadDir(b.Path(dir))
	return err != nil || slices.ContainsFunc(entries, func(e store.Entry) bool {
		name := path.Join(dir, e.Name)
		return !Hidden(name) && (!e.Type.IsDir() || holdsFile(st, b, name))
	})
}
