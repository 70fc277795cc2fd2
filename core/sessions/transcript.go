package sessions

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"agentfs/core/blobstore"
	"agentfs/core/internal/extent"
	"agentfs/core/internal/wait"
	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// Transcript is a JSONL file of a session or of one of its subagents. It is safe
// for concurrent use, and follows the file when another process appends to it,
// replaces it, renames it or moves it.
type Transcript struct {
	catalog *Catalog
	name    atomic.Pointer[transcriptName]

	stats atomic.Uint64 // counts Describe calls; see Handle.isAppend
	// hiddenAt is 1 more than the stored size at which Hide was called, or 0.
	hiddenAt atomic.Int64
	inode    atomic.Uint64 // of file, or 0; changed under mu
	// truncated is the content before a truncation, while what follows may yet repeat it.
	truncated trash.Guard

	// mu guards the rest. A read holds it shared, so it sees whole commits.
	mu       wait.Mutex
	handles  map[*Handle]struct{}
	file     *store.File // open while there are handles, or under lock
	unmark   func()      // undoes store.MarkOpen
	writable bool
	writing  bool // the lock is held for writing
	fate     fate // what this process has done to file
	index    index
	// unsynced are the files that hold cut strings' texts, under truncated/.
	unsynced []string
}

// The modes of a transcript's lock.
const (
	forReading = store.Shared
	forWriting = store.Exclusive
)

// lock takes mu and the file's lock, with t.file being the transcript's file as
// of now. Whoever replaces the file holds the old one's lock to do so. While it
// waits for another process it holds nothing, so that reads go on.
func (t *Transcript) lock(ctx context.Context, want store.LockMode) (stamp store.Stamp, err error) {
	var awaited uint64 // the inode whose suspended holders are being resumed
	stopResuming := func() {}
	defer func() { stopResuming() }()
	err = wait.Until(ctx, func() (locked bool, err error) {
		if err := t.mu.Acquire(ctx); err != nil {
			return false, err
		}
		if stamp, locked, err = t.tryLock(want); locked && err == nil {
			t.writing = want == forWriting
			return true, nil
		}
		if err == nil && t.inode.Load() != awaited {
			stopResuming()
			awaited, stopResuming = t.inode.Load(), t.file.ResumeHolders(store.WholeFile, want)
		}
		t.unlock()
		return false, err
	})
	return stamp, err
}

func (t *Transcript) tryLock(want store.LockMode) (stamp store.Stamp, locked bool, err error) {
	for {
		if t.file == nil || want == forWriting && !t.writable {
			if err := t.open(want); err != nil {
				return stamp, false, err
			}
		}
		if locked, err = t.file.TryLock(want); !locked {
			return stamp, false, err
		}
		if stamp, err = t.storedStamp(); err == nil && stamp.Inode == t.inode.Load() {
			return stamp, true, nil
		} else if ignoreMissing(err) != nil {
			return stamp, false, err
		}
		t.file.Unlock()
		if t.follow(err == nil) {
			continue
		}
		// It has lost its name, and stays usable for those who have it open.
		if stamp, err = t.file.Stamp(); err == nil && want == forWriting && (t.isDeleted(stamp) || t.name.Load().removed) {
			err = store.Errorf(syscall.ENOENT, "the transcript of session %q was deleted", t.session().id)
		}
		if err != nil {
			return stamp, false, err
		}
		locked, err = t.file.TryLock(want)
		return stamp, locked, err
	}
}

func (t *Transcript) unlock() {
	if t.writing {
		t.writing = false
		t.catalog.writes.Add(1)
	}
	if t.file != nil {
		t.file.Unlock()
	}
	if len(t.handles) == 0 {
		t.closeFile()
	}
	t.mu.Unlock()
}

// open makes t.file the file that has the transcript's name. The caller holds mu.
func (t *Transcript) open(want store.LockMode) error {
	flag := os.O_RDONLY
	if want == forWriting {
		flag = os.O_RDWR | os.O_APPEND
	}
	t.followIfLeft()
	var f *store.File
	err := t.atName(func(name string) (err error) {
		if _, err = t.regularStamp(name); err != nil {
			return err
		}
		if err := t.recoverTails(name); err != nil {
			t.catalog.store.Log().Warn("cannot restore an unfinished line yet", "session", t.session().id, "error", err)
		}
		f, err = t.catalog.dir.OpenFile(name, flag)
		return err
	})
	if err != nil {
		return err
	}
	stamp, err := f.Stamp()
	if err != nil {
		_ = f.Close()
		return err
	}
	unmark := t.catalog.store.MarkOpen(stamp.Inode)
	t.closeFile()
	t.file, t.unmark, t.writable = f, unmark, want == forWriting
	t.inode.Store(stamp.Inode)
	return nil
}

func (t *Transcript) closeFile() {
	if t.file != nil {
		_ = t.file.Close()
		t.unmark()
	}
	t.file, t.fate = nil, edited
	t.inode.Store(0)
}

// view calls use under mu with an index that is up to date and, if the caller
// has a handle, with t.file being the file that it describes.
func (t *Transcript) view(ctx context.Context, use func() error) error {
	if err := t.mu.AcquireShared(ctx); err != nil {
		return err
	}
	stamp, err := t.storedStamp()
	if err == nil && t.index.describes(stamp, t.catalog) && (len(t.handles) == 0 || t.inode.Load() == stamp.Inode) {
		defer t.mu.RUnlock()
		return use()
	}
	t.mu.RUnlock()

	if stamp, err = t.lock(ctx, forReading); err != nil {
		return err
	}
	defer t.unlock()
	if err := t.updateIndex(stamp); err != nil {
		return err
	}
	return use()
}

// Describe implements transcript.Stored.
func (t *Transcript) Describe(ctx context.Context) (store.Stamp, error) {
	t.stats.Add(1)
	if t.inode.Load() == 0 && t.mu.TryLock() { // the next open would show a blob that has turned up
		t.index.retryMissing(t.catalog)
		t.mu.Unlock()
	}
	return t.describe(ctx)
}

func (t *Transcript) describe(ctx context.Context) (stamp store.Stamp, err error) {
	err = t.view(ctx, func() error {
		stamp = t.index.stamp
		stamp.Size = t.index.Size(stamp.Size)
		return nil
	})
	return stamp, err
}

// StatStored returns the stored file's stamp. It reads nothing and takes no lock.
func (t *Transcript) StatStored() (stamp store.Stamp, err error) {
	err = t.atName(func(name string) (err error) {
		if stamp, err = t.regularStamp(name); err == nil && stamp.Inode != t.inode.Load() {
			_, err = t.catalog.dir.Lstat(name) // a stamp is taken through links
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		t.mu.RLock()
		defer t.mu.RUnlock()
		if t.file != nil {
			return t.file.Stamp()
		}
	}
	return stamp, err
}

// Version implements transcript.Source.
func (t *Transcript) Version(ctx context.Context) (v transcript.Version, err error) {
	err = t.view(ctx, func() error {
		v = t.index.version()
		return nil
	})
	return v, err
}

// OnlyGrew implements transcript.Source. For a version from another process
// it reads the stored lines once more.
func (t *Transcript) OnlyGrew(ctx context.Context, since transcript.Version) (bool, error) {
	if now, err := t.Version(ctx); err != nil || now.Generation == since.Generation {
		return err == nil, err
	}
	stamp, err := t.lock(ctx, forReading)
	if err != nil {
		return false, err
	}
	defer t.unlock()
	return startsWith(t.file, stamp.Size, since.Checked, uint32(since.Checksum))
}

// Blobs implements transcript.Stored.
func (t *Transcript) Blobs(ctx context.Context) (map[blobstore.Hash]int64, error) {
	blobs := map[blobstore.Hash]int64{}
	return blobs, t.view(ctx, func() error {
		for _, e := range t.index.Extents() {
			blobs[e.Hash] = e.Size
		}
		return nil
	})
}

// readAt is short only at the end. The caller has a handle.
func (t *Transcript) readAt(ctx context.Context, r *extent.Reader, p []byte, off int64) (n int, err error) {
	// Each round corrects the index for at least one blob.
	for last := (extent.StaleError{}); ; {
		err = t.view(ctx, func() error {
			n, err = r.ReadAt(p, off, &t.index.Index, t.file, t.index.stamp.Size)
			return err
		})
		stale, ok := errors.AsType[*extent.StaleError](err)
		if !ok || *stale == last {
			return n, err
		}
		last = *stale
		if err := t.mu.Acquire(ctx); err != nil {
			return 0, err
		}
		t.index.correct(stale)
		t.mu.Unlock()
	}
}

// Birth returns when the session or the subagent's file was made, or zero if that
// is not known.
func (t *Transcript) Birth() (born time.Time) {
	if n := t.name.Load(); n.subagent == "" {
		return n.session.created
	}
	_ = t.atName(func(name string) error {
		born = t.catalog.dir.Birth(name)
		return nil
	})
	return born
}

// Chmod sets the stored file's permissions.
func (t *Transcript) Chmod(mode fs.FileMode) error {
	return t.atName(func(name string) error { return t.catalog.dir.Chmod(name, mode) })
}

// Chtimes sets the stored file's times. A zero time is left as it is.
func (t *Transcript) Chtimes(atime, mtime time.Time) error {
	defer t.catalog.writes.Add(1)
	return t.atName(func(name string) error { return t.catalog.dir.Chtimes(name, atime, mtime) })
}
