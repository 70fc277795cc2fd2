package adopt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"agentfs/core/files"
	"agentfs/core/internal/staging"
	"agentfs/core/store"
)

// incoming is one name of a source's file or symbolic link.
type incoming struct {
	*item
	name    string
	content io.ReaderAt // nil for a link
	// twin is the path in the tree of another name of the same file, or "".
	twin     string
	progress func(done int64)
}

// sourceStamp tells whether a source's file has changed.
type sourceStamp struct{ Size, Modified, Changed int64 }

func stampOf(info files.Info) sourceStamp {
	return sourceStamp{info.Size, info.Mtime.UnixNano(), info.Ctime.UnixNano()}
}

// settledStampOf is the stamp to remember, taken before the file is read. If a
// further change could leave the file's ctime as it is, it equals no later stamp.
func settledStampOf(info files.Info) sourceStamp {
	stamp := stampOf(info)
	if !(store.Stamp{Changed: stamp.Changed}).Settled() {
		stamp.Changed = 0
	}
	return stamp
}

// storedStamp tells whether a file of the tree has been written. Unlike an inode
// number or a ctime, it survives compression and a copy of the store.
type storedStamp struct{ Size, Modified int64 }

func storedStampOf(info files.Info) storedStamp { return storedStamp{info.Size, info.Mtime.UnixNano()} }

// merged is what is remembered of a source's file.
type merged struct {
	Source sourceStamp
	// Copy is the n of the secondName that it is stored under.
	Copy int
	// Own is that stored file when it last held exactly the source's content. While
	// it is still so, a difference is the source's own rewrite.
	Own storedStamp
}

type outcome int

const (
	unchanged outcome = iota // the store had all of it
	added
	extended
	replaced
)

// mergeResult is what became of one file.
type mergeResult struct {
	merged
	outcome
	path string // in the tree
	// from is the offset from which the content was copied.
	from int64
	// other is the path of a version that has newly got a second name, or "".
	other string
}

// file merges one file. Where one version is the start of the other, the longer
// wins. The source's own earlier version is replaced. Otherwise both are kept.
// It needs no memory to find a second name that it gave before, since it tries each in turn.
func (m *merger) file(ctx context.Context, in incoming, last merged) (mergeResult, error) {
	first, err := m.pathOf(in.name)
	if err != nil {
		return mergeResult{}, err
	}
	if !m.dryRun {
		unlock, err := staging.Lock(ctx, m.st, "file "+first)
		if err != nil {
			return mergeResult{}, err
		}
		defer unlock()
	}
	n := last.Copy
	if m.takeNames {
		n = 0
	}
	for {
		r := mergeResult{merged: merged{Copy: n}, path: secondName(first, n)}
		if n == last.Copy {
			r.Own = last.Own
		}
		switch err := m.mergeAt(ctx, in, &r); {
		case errors.Is(err, errDiffers):
			n++
		case errors.Is(err, fs.ErrExist): // an agent has just made or written it
		case err != nil:
			return r, err
		default:
			m.settleName(first, &r)
			return r, nil
		}
	}
}

// settleName decides which of two diverged versions has the first name.
func (m *merger) settleName(first string, r *mergeResult) {
	if r.Copy > 0 && r.outcome == added {
		r.other = r.path
	}
	// Where the disk cannot exchange names, they stay as they are.
	if r.Copy > 0 && m.takeNames && !m.dryRun && m.tree.Rename(r.path, first, store.Exchange) == nil {
		m.named(first)
		r.other, r.path, r.Copy = r.path, first, 0
	}
}

// mergeAt merges into r.path, or fails with errDiffers.
func (m *merger) mergeAt(ctx context.Context, in incoming, r *mergeResult) error {
	stored, err := m.tree.Stat(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		r.outcome = added
		return m.put(ctx, in, r, nil)
	} else if err != nil {
		return err
	}
	own := r.Own == storedStampOf(stored) && stored.Type() != unix.S_IFDIR
	related, err := m.sameStart(in, r.path, stored)
	switch {
	case errors.Is(err, unix.EIO): // the stored one is damaged, and the source may be all that is left
		own = r.Own != storedStamp{} && stored.Size <= in.Size
	case err != nil:
		return err
	case related && stored.Size == in.Size:
		r.Own = storedStampOf(stored)
		return m.adoptStored(ctx, in, r)
	case related && stored.Size < in.Size:
		r.outcome, r.from = extended, stored.Size
		if err := m.extend(ctx, in, r); !errors.Is(err, fs.ErrPermission) {
			return err
		}
		r.from = 0 // a read-only file can still be replaced
		return m.put(ctx, in, r, &stored)
	case related && own && !isLines(in.name): // to shorten a note is to rewrite it
	case related:
		return m.flush(ctx, r.path)
	}
	if !own {
		return errDiffers
	}
	r.outcome = replaced
	return m.put(ctx, in, r, &stored)
}

// isLines reports whether a file's writer only ever adds lines to it.
func isLines(name string) bool { return strings.HasSuffix(name, ".jsonl") }

func (m *merger) sameStart(in incoming, name string, stored files.Info) (bool, error) {
	if stored.Type() != in.Type() {
		return false, nil
	}
	if in.Type() == unix.S_IFLNK {
		target, err := m.tree.Readlink(name)
		return target == in.target, err
	}
	f, err := m.tree.Export(name)
	if err != nil {
		return false, err
	}
	defer f.Close()
	return sameStart(in.content, f, min(in.Size, stored.Size))
}

// adoptStored takes an equal file in the store for the source's copy.
func (m *merger) adoptStored(ctx context.Context, in incoming, r *mergeResult) error {
	if m.takeNames && !m.dryRun { // agents sort their sessions by time
		if err := m.finish(in, r); err != nil {
			return err
		}
	}
	return m.flush(ctx, r.path)
}

// flush syncs a file that was found in the store, since its source may be deleted next.
func (m *merger) flush(ctx context.Context, name string) error {
	if info, err := m.tree.Stat(name); err != nil || m.dryRun || info.Type() != unix.S_IFREG {
		return err
	}
	m.named(name)
	f, err := m.tree.Export(name)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Fsync(ctx)
}

// finish gives the stored file the source's attributes, and notes it as the source's own.
func (m *merger) finish(in incoming, r *mergeResult) error {
	if err := m.setAttributes(r.path, in.attributes()); err != nil {
		return err
	}
	info, err := m.tree.Stat(r.path)
	if r.Own = (storedStamp{}); err == nil && info.Size == in.Size {
		r.Own = storedStampOf(info)
	}
	return err
}

func (m *merger) extend(ctx context.Context, in incoming, r *mergeResult) error {
	if m.dryRun {
		return nil
	}
	f, err := m.tree.OpenFile(r.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := appendLines(f, in.content, r.from, in.Size); err != nil {
		return err
	}
	added := func(file io.ReaderAt) io.ReaderAt { return io.NewSectionReader(file, r.from, in.Size-r.from) }
	if same, err := sameStart(added(in.content), added(f), in.Size-r.from); err != nil {
		return err
	} else if !same {
		return errChanged
	}
	if err := m.finish(in, r); err != nil {
		return err
	}
	if m.compress {
		_ = m.tree.CompactFile(ctx, r.path) // if it fails, the file is as it was
	}
	return f.Fsync(ctx)
}

// put gives r.path to a whole, verified and synced copy. old is the file that it
// replaces, if any. It fails with EEXIST if there is another by then.
func (m *merger) put(ctx context.Context, in incoming, r *mergeResult, old *files.Info) error {
	if m.dryRun {
		return nil
	}
	temp, err := m.tempPath(ctx, path.Base(r.path))
	if err != nil {
		return err
	}
	built := mergeResult{path: temp}
	if err := m.build(ctx, in, &built); err != nil {
		return err
	}
	mode := store.NoReplace
	if old != nil {
		if now, err := m.tree.Stat(r.path); err != nil || storedStampOf(now) != storedStampOf(*old) {
			return fs.ErrExist
		}
		mode = store.Replace
	}
	if err := m.tree.Rename(temp, r.path, mode); err != nil {
		return err
	}
	m.named(r.path)
	r.Own = built.Own
	return nil
}

func (m *merger) build(ctx context.Context, in incoming, r *mergeResult) error {
	if in.twin != "" || in.Type() == unix.S_IFLNK {
		create, from := m.tree.Symlink, in.target
		if in.twin != "" {
			create, from = m.tree.Link, in.twin
		}
		if err := create(from, r.path); err != nil {
			return err
		}
		return m.finish(in, r)
	}
	f, err := m.tree.OpenFile(r.path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := copyContent(destination{ctx, f}, interruptible{ctx, in.content}, in.Size, in.progress); err != nil {
		return err
	}
	if m.compress {
		// Without room for both forms, the first will do.
		if err := f.CompressNew(ctx); err != nil && !errors.Is(err, unix.ENOSPC) {
			return err
		}
	}
	if same, err := sameStart(in.content, f, in.Size); err != nil {
		return fmt.Errorf("cannot read the copy back: %w", err)
	} else if !same {
		return errChanged
	}
	if err := m.finish(in, r); err != nil {
		return err
	}
	return f.Fsync(ctx)
}

// interruptible ends the copy of a large file with its context.
type interruptible struct {
	ctx context.Context
	io.ReaderAt
}

func (r interruptible) ReadAt(p []byte, off int64) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.ReaderAt.ReadAt(p, off)
}

// destination is a stored file as copyContent takes it.
type destination struct {
	ctx context.Context
	*files.File
}

func (d destination) Truncate(size int64) error { return d.Ftruncate(d.ctx, size) }
