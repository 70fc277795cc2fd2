package trash

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// Item describes a file that is about to be removed or changed. If it may refer to
// blobs, the caller holds the store's shared lock, so that gc finds the file in one
// place or the other.
type Item struct {
	Path string
	// Origin is the stored name of the session that it belongs to, below sessions/, or "".
	Origin string
	// Blobs are those in blobs/ that it refers to.
	Blobs []blobstore.Hash
}

// Worthless reports whether a file is one that the trash does not keep: an empty
// one, a lock, or vim's swap file.
func Worthless(name string, size int64) bool {
	ext := strings.ToLower(path.Ext(name))
	isSwapFile := path.Base(name)[0] == '.' && slices.Contains([]string{".swp", ".swo", ".swx"}, ext)
	return size == 0 || ext == ".lock" || ext == ".lck" || isSwapFile
}

// wants reports whether the trash keeps the file at l. It takes links only from files/.
func (it Item) wants(l *store.Location) bool {
	stamp, err := l.Stamp()
	isLink := stamp.Mode&syscall.S_IFMT == syscall.S_IFLNK
	return err == nil && (stamp.Regular() || isLink && InFiles(it.Path)) && !Worthless(it.Path, stamp.Size)
}

// Removal gathers the files that one process removes into one batch. The zero value
// is ready for use. With a nil Removal, each file is a batch of its own.
type Removal struct {
	lossless bool      // a full disk is an error, and no reason to delete the file
	lastUsed time.Time // guarded by Removals.mu

	mu    sync.Mutex // held while a file is added to batch
	batch batchID
}

// Remove moves the file at from to the trash. If that has no room the file is
// deleted, since removing files is how a user makes room.
func (r *Removal) Remove(st *store.Store, it Item, from *store.Location) error {
	if kept, err := r.add(st, it, from, from.Move); kept || err != nil {
		return err
	}
	return from.Unlink()
}

// Replace is Remove for a file that loses its name to another, by rename.
func (r *Removal) Replace(st *store.Store, it Item, l *store.Location, rename func() error) error {
	if _, err := r.add(st, it, l, linkOrCopy(l)); err != nil {
		return err
	}
	return rename()
}

func (r *Removal) add(st *store.Store, it Item, from *store.Location, place func(to *store.Location) error) (kept bool, _ error) {
	if !it.wants(from) {
		return false, nil
	}
	if r == nil {
		r = new(Removal)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	b, err := put(st, it, r.batchFor, place)
	if err == nil {
		r.batch = b
	} else if !r.lossless {
		return false, ignoreFull(st, it, err)
	}
	return err == nil, err
}

func (r *Removal) batchFor(st *store.Store, name string) (batchID, error) {
	old := r.batch
	if old == 0 || old.has(st, name) {
		return newBatch(st, name)
	}
	if int64(old) >= lastTick.Load() && time.Since(old.time()) < time.Second {
		return old, nil
	}
	// The batch must sort after every old version of its files.
	renamed, err := claimBatch(old, func(b batchID) error { return st.State().RenameNew(old.dir(), b.dir()) })
	if errors.Is(err, fs.ErrNotExist) { // gc or undelete has removed the batch
		return newBatch(st, name)
	} else if err == nil {
		r.batch = renamed
	}
	return renamed, err
}

// NoteDir records a directory that was removed, so that undelete makes it again.
func (r *Removal) NoteDir(st *store.Store, name string, mode uint32) {
	if r == nil || Worthless(name, 1) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.batch != 0 && st.State().MkdirAll(r.batch.source(name)) == nil {
		_ = st.State().Chmod(r.batch.source(name), fs.FileMode(mode).Perm()|0o700) // or it stays private
	}
}

// removalPause is the longest pause within one removal, such as one rm -r.
const removalPause = 10 * time.Second

// Removals has a Removal for each process that is removing files. The zero value is ready for use.
type Removals struct {
	mu   sync.Mutex
	byID map[int]*Removal // the ids of processes and of their threads
}

// Of returns the Removal of a thread's process.
func (rs *Removals) Of(thread int, processOf func(thread int) int) *Removal {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	ended := func(_ int, r *Removal) bool { return r == nil || time.Since(r.lastUsed) > removalPause }
	if ended(thread, rs.byID[thread]) {
		if rs.byID == nil {
			rs.byID = map[int]*Removal{}
		}
		maps.DeleteFunc(rs.byID, ended)
		process := processOf(thread)
		if rs.byID[process] == nil {
			rs.byID[process] = new(Removal)
		}
		rs.byID[thread] = rs.byID[process]
	}
	rs.byID[thread].lastUsed = time.Now()
	return rs.byID[thread]
}

// put has place store the item in the batch that open returns.
func put(st *store.Store, it Item, open func(*store.Store, string) (batchID, error), place func(to *store.Location) error) (b batchID, err error) {
	// In a format 1 store, gc may delete the blobs of files/ that only the trash refers to.
	if InFiles(it.Path) {
		if err := st.RaiseFormat(); err != nil {
			return 0, err
		}
	}
	// gc with no minimum age may delete the batch at any moment.
	for range 5 {
		b, err = open(st, it.Path)
		if err == nil {
			it.saveMetadata(st, b)
			err = st.State().AtNew(b.source(it.Path), place)
		}
		if err == nil {
			return b, nil
		}
		b.removeIfEmpty(st)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return 0, err
}

// saveMetadata ignores errors, since the file is worth keeping without it.
func (it Item) saveMetadata(st *store.Store, b batchID) {
	if it.Origin != "" {
		link := b.source(path.Join(prefix(it.Path, 2), originLink))
		_ = st.State().AtNew(link, func(to *store.Location) error { return to.Symlink(it.Origin) })
	}
	for _, hash := range it.Blobs {
		_ = st.Blobs().At(hash.String(), func(blob *store.Location) error {
			return st.State().AtNew(b.source(path.Join(BlobsDir, hash.String())), linkOrCopy(blob))
		})
	}
}

// linkOrCopy copies between disks, and on one without hard links.
func linkOrCopy(from *store.Location) func(to *store.Location) error {
	return func(to *store.Location) error {
		err := from.Link(to)
		if err == nil || errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return from.Copy(to)
	}
}

// ignoreFull lets a change go ahead although the trash has no room for the old file.
func ignoreFull(st *store.Store, it Item, err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		st.Log().Warn("the disk is full, so the trash cannot keep a file", "path", it.Path)
		return nil
	}
	return err
}
