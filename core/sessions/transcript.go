package sessions

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"agentfs/core/internal/extent"
	"agentfs/core/store"
)

// Transcript is a JSONL file of a session or of one of its subagents. It is safe
// for concurrent use, and follows the file when another process appends to it,
// replaces it or moves it.
type Transcript struct {
	session  *Session
	catalog  *Catalog
	subagent string // its file name, or "" for the session's own
	detached bool   // it stays with the file that it has open

	stats atomic.Uint64 // counts Stat calls; see Handle.isAppend

	// mu guards the rest. A read holds it shared, so it sees whole commits.
	mu       sync.RWMutex
	handles  int
	file     *store.File // open while there are handles, or under lock
	inode    uint64
	writable bool
	writing  bool // the lock is held for writing
	index    index
	// cleanSize is a size at which file is known to end with an LF.
	cleanSize int64
	// unsynced are the files that hold cut strings' texts, under truncated/.
	unsynced []string
}

type access bool

const (
	forReading access = false
	forWriting access = true
)

// locate returns the file's name below sessions/, and its stamp.
func (t *Transcript) locate() (string, store.Stamp, error) {
	if t.detached {
		return "", store.Stamp{}, syscall.ENOENT
	}
	name, stamp, err := t.session.locate()
	if err == nil && t.subagent != "" {
		name = path.Join(artifactDir(name), t.subagent)
		stamp, err = t.catalog.dir.Stamp(name)
	}
	if err == nil && !stamp.Regular() {
		err = store.Errorf(syscall.ENOENT, "%s is not a regular file", name)
	}
	return name, stamp, err
}

// current is locate for a caller that holds mu. An open file that has lost its
// name stays usable, and then the name is "".
func (t *Transcript) current() (string, store.Stamp, error) {
	name, stamp, err := t.locate()
	if t.file != nil && errors.Is(err, fs.ErrNotExist) {
		stamp, err = t.file.Stamp()
		return "", stamp, err
	}
	return name, stamp, err
}

// lock takes mu and the file's lock, with t.file being the file that has the
// name now. Whoever replaces the file holds the old one's lock to do so.
func (t *Transcript) lock(want access) (store.Stamp, error) {
	t.mu.Lock()
	t.writing = want == forWriting
	for {
		if t.file == nil || want == forWriting && !t.writable {
			if err := t.open(want); err != nil {
				t.unlock()
				return store.Stamp{}, err
			}
		}
		take := t.file.RLock
		if want == forWriting {
			take = t.file.Lock
		}
		err := take()
		var name string
		var stamp store.Stamp
		if err == nil {
			name, stamp, err = t.current()
		}
		if err == nil && name == "" && want == forWriting && stamp.Links == 0 {
			err = store.Errorf(syscall.ENOENT, "the transcript of session %q was deleted", t.session.id)
		}
		if err != nil {
			t.unlock()
			return stamp, err
		}
		if stamp.Inode == t.inode {
			return stamp, nil
		}
		t.file.Unlock()
		t.closeFile()
	}
}

func (t *Transcript) unlock() {
	if t.writing {
		t.catalog.writes.Add(1)
	}
	if t.file != nil {
		t.file.Unlock()
	}
	if t.handles == 0 {
		t.closeFile()
	}
	t.mu.Unlock()
}

func (t *Transcript) open(want access) error {
	flag := os.O_RDONLY
	if want == forWriting {
		flag = os.O_RDWR | os.O_APPEND
	}
	for {
		name, _, err := t.locate()
		if err != nil {
			return err
		}
		f, err := t.catalog.dir.OpenFile(name, flag)
		if errors.Is(err, fs.ErrNotExist) { // moved just now
			continue
		} else if err != nil {
			return err
		}
		stamp, err := f.Stamp()
		if err != nil {
			_ = f.Close()
			return err
		}
		t.closeFile()
		t.file, t.inode, t.writable = f, stamp.Inode, want == forWriting
		return nil
	}
}

func (t *Transcript) closeFile() {
	if t.file != nil {
		_ = t.file.Close()
	}
	t.file, t.cleanSize = nil, 0
}

// view calls use under mu with an index that is up to date and, if the caller
// has a handle, with t.file being the file that it describes.
func (t *Transcript) view(use func() error) error {
	t.mu.RLock()
	_, stamp, err := t.current()
	if err != nil || t.index.describes(stamp, t.catalog) && (t.handles == 0 || t.file != nil && t.inode == stamp.Inode) {
		defer t.mu.RUnlock()
		if err != nil {
			return err
		}
		return use()
	}
	t.mu.RUnlock()

	if stamp, err = t.lock(forReading); err != nil {
		return err
	}
	defer t.unlock()
	if err := t.index.update(t.file, stamp, t.catalog); err != nil {
		return err
	}
	return use()
}

// Stat returns the stored file's stamp, with the Size that a read gives. It
// reads no blob.
func (t *Transcript) Stat() (store.Stamp, error) {
	t.stats.Add(1)
	t.mu.RLock()
	waiting := t.handles == 0 && len(t.index.missing) > 0
	t.mu.RUnlock()
	if waiting { // the next open would show a blob that has turned up
		t.mu.Lock()
		t.index.retryMissing(t.catalog)
		t.mu.Unlock()
	}
	return t.stat()
}

func (t *Transcript) stat() (stamp store.Stamp, err error) {
	err = t.view(func() error {
		stamp = t.index.stamp
		stamp.Size = t.index.Size(stamp.Size)
		return nil
	})
	return stamp, err
}

// StatStored returns the stored file's stamp.
func (t *Transcript) StatStored() (store.Stamp, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	name, stamp, err := t.current()
	if err == nil && name != "" && stamp.Inode != t.inode {
		// A stamp is taken through links, and this file has not been opened.
		_, err = t.catalog.dir.Lstat(name)
		err = ignoreMissing(err) // moved just now
	}
	return stamp, err
}

// readAt is short only at the end. The caller has a handle.
func (t *Transcript) readAt(r *extent.Reader, p []byte, off int64) (n int, err error) {
	// Each round corrects the index for at least one blob.
	for last := (extent.StaleError{}); ; {
		err = t.view(func() error {
			n, err = r.ReadAt(p, off, &t.index.Index, t.file, t.index.stamp.Size)
			return err
		})
		stale, ok := errors.AsType[*extent.StaleError](err)
		if !ok || *stale == last {
			return n, err
		}
		last = *stale
		t.mu.Lock()
		t.index.correct(stale)
		t.mu.Unlock()
	}
}

// Chmod sets the stored file's permissions.
func (t *Transcript) Chmod(mode fs.FileMode) error {
	name, _, err := t.locate()
	if err != nil {
		return err
	}
	return t.catalog.dir.Chmod(name, mode)
}

// Chtimes sets the stored file's times. A zero time is left as it is.
func (t *Transcript) Chtimes(atime, mtime time.Time) error {
	name, _, err := t.locate()
	if err != nil {
		return err
	}
	defer t.catalog.writes.Add(1)
	return t.catalog.dir.Chtimes(name, atime, mtime)
}

// empty truncates the file to nothing.
func (t *Transcript) empty() error {
	stamp, err := t.lock(forWriting)
	if err != nil {
		return err
	}
	defer t.unlock()
	if stamp.Size == 0 { // ext4 would start to write out, at close, all that follows a truncation
		return nil
	}
	t.index.reset()
	t.cleanSize = 0
	return t.file.Truncate(0)
}
