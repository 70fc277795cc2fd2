package merge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"agentfs/core/files"
	"agentfs/core/store"
)

// Incoming is a source's file or symbolic link, to be merged under its first name.
type Incoming struct {
	Item
	// Content is nil for a link.
	Content io.ReaderAt

	// twin is the target's name for another name of the same file, or "".
	twin     string
	progress func(done int64)
	// live says that an agent goes on writing the source, and onlyGrew that it starts
	// with all that it held at the last merge.
	live, onlyGrew bool
	// blobsRestored says that its blobs have been stored again.
	blobsRestored bool
	// copyLostLines says that a repair has lost lines of the stored file since the last merge.
	copyLostLines bool
}

// Result is what became of one file.
type Result struct {
	Merged
	// Conflict is the Path of a version that has newly got a conflict name, or "".
	Conflict string

	action action
	name   string // in the target
	from   int64  // the offset from which the content was copied
}

// File merges one file, of which last is remembered. It tries each conflict name in
// turn, so it finds one that it gave before even if that is forgotten.
func (m *Merger) File(ctx context.Context, in Incoming, last Merged) (Result, error) {
	stamp := sourceStampOf(in.Info)
	first, unlock, err := m.lock(ctx, in.Name())
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	in.blobsRestored = m.DryRun // a dry run stores none
	n := last.Copy
	if m.TakeNames {
		n = 0
	}
	for {
		r := Result{Merged: Merged{Copy: n}, name: conflictName(first, n)}
		if n == last.Copy {
			r.Merged = last
		}
		err := m.mergeAt(ctx, in, &r)
		switch {
		case errors.Is(err, errDiffers):
			n++
		case errors.Is(err, fs.ErrExist): // an agent has just made or written it: look again
		case err != nil:
			return r, err
		default:
			r.Source = stamp
			m.assignFirstName(ctx, first, &r)
			return r, nil
		}
	}
}

// assignFirstName decides which of two diverged versions has the original name.
func (m *Merger) assignFirstName(ctx context.Context, first string, r *Result) {
	if r.Copy == 0 {
		return
	}
	// Where the disk cannot exchange names, they stay as they are.
	exchanged := m.TakeNames && !m.DryRun && m.target.Rename(ctx, r.name, first, store.Exchange) == nil
	if exchanged || r.action == addFile {
		r.Conflict = m.target.Path(r.name)
	}
	if exchanged {
		m.syncLater(first)
		r.name, r.Copy = first, 0
	}
}

// mergeAt merges into r.name, or fails with errDiffers.
func (m *Merger) mergeAt(ctx context.Context, in Incoming, r *Result) error {
	stored, err := m.target.Stat(r.name)
	if errors.Is(err, fs.ErrNotExist) {
		r.action, err = addFile, nil
	} else if err == nil {
		r.action, r.from, err = m.compare(in, r.name, stored, r.Merged)
	}
	switch {
	case err != nil:
		return err
	case r.action == keepBoth:
		return errDiffers
	case m.DryRun:
		return nil
	}
	switch r.action {
	case keepEqual:
		r.Own = StoredStampOf(stored)
		if m.TakeNames { // agents sort their sessions by time
			r.Own, err = m.finish(in, r.name)
		}
		fallthrough
	case keepStored, refuseBlank:
		return errors.Join(err, m.flush(ctx, r.name, stored))
	case restoreBlobs: // making a copy stores them again
		if _, _, err := m.createTemp(ctx, in, r.name); err != nil {
			return err
		}
		in.blobsRestored = true
		return m.mergeAt(ctx, in, r)
	case appendRest, appendNew:
		if stored.Mode&unix.S_IWUSR == 0 { // extend ends by giving it the source's mode
			_ = m.target.SetAttr(r.name, files.Change{Mode: new(stored.Mode | unix.S_IWUSR)})
		}
		if err := m.extend(ctx, in, r, stored.Size); !errors.Is(err, fs.ErrPermission) {
			return err
		}
		if r.action == appendNew {
			return errDiffers
		}
		// Another user's file that is the start of the source can still be replaced.
		r.action, r.from = replaceFile, 0
	case addFile, replaceFile, keepBoth:
	}
	return m.put(ctx, in, r, stored)
}

// flush syncs a file that was found in the target, since its source may be deleted next.
func (m *Merger) flush(ctx context.Context, name string, stored files.Info) error {
	if stored.Type() != unix.S_IFREG {
		return nil
	}
	m.syncLater(name)
	f, err := m.target.Open(name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Fsync(ctx)
}

// finish gives a copy the source's attributes, and returns the stamp for Merged.Own.
func (m *Merger) finish(in Incoming, name string) (StoredStamp, error) {
	if err := m.setAttributes(name, in.Info); err != nil {
		return StoredStamp{}, err
	}
	info, err := m.target.Stat(name)
	if err != nil || info.Size != in.Size { // an agent has added to it
		return StoredStamp{}, err
	}
	return StoredStampOf(info), nil
}

// extend appends the source from r.from on to the stored file of the given size.
func (m *Merger) extend(ctx context.Context, in Incoming, r *Result, size int64) error {
	f, err := m.target.Open(r.name, os.O_RDWR|os.O_APPEND)
	if err != nil {
		return err
	}
	defer f.Close()
	if startsLine(in.Content, r.from) && !startsLine(f, size) {
		if _, err := f.Append([]byte{'\n'}); err != nil {
			return err
		}
		size++
	}
	if err := appendLines(f, in.Content, r.from, in.Size); err != nil {
		return err
	}
	if err := verify(tail(in.Content, r.from), tail(f, size), in.Size-r.from); err != nil {
		return err
	}
	if r.Own, err = m.finish(in, r.name); err != nil {
		return err
	}
	if r.action == appendNew { // the two files still differ
		after, _ := m.target.Stat(r.name) // without it the next merge compares more
		r.Own, r.Appended = StoredStamp{}, StoredStampOf(after)
	}
	return errors.Join(f.Compress(ctx), f.Fsync(ctx))
}

// verify reads a copy back.
func verify(original, copied io.ReaderAt, size int64) error {
	common, err := commonPrefix(original, copied, size)
	if err != nil {
		return fmt.Errorf("cannot read the copy back: %w", err)
	} else if common < size {
		return ErrChanged
	}
	return nil
}

// put gives r.name to a whole, verified and synced copy. If it replaces a file, that
// must still be old. It fails with EEXIST if there is another by then.
func (m *Merger) put(ctx context.Context, in Incoming, r *Result, old files.Info) error {
	temp, stamp, err := m.createTemp(ctx, in, r.name)
	if err != nil {
		return err
	}
	r.Own = stamp
	mode := store.NoReplace
	if r.action == replaceFile {
		now, err := m.target.Stat(r.name)
		if err != nil || StoredStampOf(now) != StoredStampOf(old) {
			return fs.ErrExist
		}
		mode = store.Replace
	}
	m.syncLater(r.name)
	return m.target.Rename(ctx, temp, r.name, mode)
}

// createTemp makes a copy for name, under a temporary name.
func (m *Merger) createTemp(ctx context.Context, in Incoming, name string) (temp string, stamp StoredStamp, err error) {
	temp, err = m.target.TempName(ctx, name)
	switch {
	case err != nil:
	case in.twin != "":
		err = m.target.Link(in.twin, temp)
	case in.Type() == unix.S_IFLNK:
		err = m.target.Symlink(in.Target, temp)
	default:
		stamp, err = m.copyFile(ctx, in, temp)
		return temp, stamp, err
	}
	if err == nil {
		stamp, err = m.finish(in, temp)
	}
	return temp, stamp, err
}

// copyFile copies a regular file to an unused name.
func (m *Merger) copyFile(ctx context.Context, in Incoming, name string) (StoredStamp, error) {
	f, err := m.target.Open(name, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return StoredStamp{}, err
	}
	defer f.Close()
	if err := copyContent(ctx, f, in); err != nil {
		return StoredStamp{}, err
	}
	if err := f.Compress(ctx); err != nil {
		return StoredStamp{}, err
	}
	if err := verify(in.Content, f, in.Size); err != nil {
		return StoredStamp{}, err
	}
	stamp, err := m.finish(in, name)
	return stamp, errors.Join(err, f.Fsync(ctx))
}
