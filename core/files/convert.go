package files

import (
	"context"
	"errors"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"agentfs/core/files/internal/journal"
	"agentfs/core/internal/wait"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// sed -i and rsync rename an ordinary file over a transcript. Compact makes that a
// transcript again. No single write can turn it into a journal in place, so a journal with
// the same content is renamed over it, while it has one name and nobody has it open.

// convertible reports whether f is an ordinary file that is worth converting.
func (f *File) convertible() bool {
	info, err := fstat(f.stored)
	if err != nil || info.Links != 1 || info.Size <= journal.MinCompressed {
		return false
	}
	if hole, err := f.stored.Seek(0, unix.SEEK_HOLE); err == nil && hole < info.Size {
		return false
	}
	isJournal, err := journal.Is(f.stored, f.named)
	return err == nil && !isJournal && !hasLostItsStart(f.stored, f.node.Path())
}

// convert returns the new stored size. It fails with journal.ErrChanged if the file is in use.
func (f *File) convert(ctx context.Context, name string, background bool) (int64, error) {
	if open, err := f.stored.ByteLocked(openLock); open || err != nil {
		return 0, errors.Join(journal.ErrChanged, err)
	}
	var before store.Stamp
	err := wait.Until(ctx, func() (_ bool, err error) {
		before, err = f.stored.Stamp()
		return before.Settled(), err
	})
	if err != nil {
		return 0, err
	}
	converted, err := f.copyAsJournal(ctx, background)
	if err != nil {
		return 0, err
	}
	defer converted.Close()
	err = f.tree.root.changeName(ctx, name, func(l *store.Location) error { return f.replaceWith(converted, l, before) })
	if err != nil {
		return 0, err
	}
	after, err := converted.stored.Stamp()
	return after.Size, err
}

// copyAsJournal returns a compressed and synced copy of f, with its attributes. The copy is
// parked from the start, so that gc spares its blobs and it is removed when it is closed.
func (f *File) copyAsJournal(ctx context.Context, background bool) (_ *File, err error) {
	info, err := fstat(f.stored)
	if err != nil {
		return nil, err
	}
	t := f.tree
	temp, err := t.dir.CreateTemp(".")
	if err != nil {
		return nil, err
	}
	defer func() { _ = t.dir.Remove(temp.Name()) }()
	c, err := t.fileOf(ctx, temp, position{name: temp.Name()}, os.O_RDWR)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = c.Close()
		}
	}()
	if err := temp.WriteAllAt(journal.Empty(info.Mode&permissionBits), 0); err != nil {
		return nil, err
	}
	if err := t.withStoreLock(ctx, func() error { return t.dir.Rename(temp.Name(), parkedName(c.node.inode)) }); err != nil {
		return nil, err
	}
	content := io.NewSectionReader(transcript.ReaderAt(ctx, f.Pread), 0, info.Size)
	if _, err := io.CopyBuffer(appender{ctx, c}, content, make([]byte, 1<<20)); err != nil {
		return nil, err
	}
	if _, err := c.compact(ctx, background); err != nil {
		return nil, err
	}
	if err := c.SetAttr(ctx, Change{UID: &info.UID, GID: &info.GID, Atime: info.Atime, Mtime: info.Mtime}); err != nil {
		return nil, err
	}
	return c, c.Fsync(ctx)
}

type appender struct {
	ctx  context.Context
	file *File
}

func (a appender) Write(p []byte) (int, error) {
	if err := a.ctx.Err(); err != nil {
		return 0, err
	}
	return a.file.Pwrite(a.ctx, p, transcript.End)
}

// replaceWith renames a parked file to l, if that still has the stamp and only f has it open.
func (f *File) replaceWith(parked *File, l *store.Location, stamp store.Stamp) error {
	// With this lock nobody else has the file open, or opens it before its name is gone.
	if alone, _ := f.stored.TryLockByte(openLock, store.Exclusive); !alone {
		return journal.ErrChanged
	}
	if now, _ := l.Stamp(); now != stamp {
		return journal.ErrChanged
	}
	t := f.tree
	rename := func(from *store.Location) error { return from.Rename(l, store.Replace) }
	if err := t.dir.At(parkedName(parked.node.inode), rename); err != nil {
		return err
	}
	dir := path.Dir(f.node.Path())
	t.removed(f.node.identity, Info{Links: 1})
	return t.dir.Sync(dir)
}
