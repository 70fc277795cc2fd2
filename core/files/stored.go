package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// The methods in this file serve the trash and backups, which handle files in their
// stored form. They take names in the state directory, such as files/a/b.jsonl.

var _ trash.Engine = (*Tree)(nil)

// Discard implements trash.Engine.
func (t *Tree) Discard(ctx context.Context, removal *trash.Removal, name string) error {
	below := strings.TrimPrefix(name, treeDir+"/")
	entries, err := t.list(name)
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) {
		return t.root.changeName(ctx, below, func(l *store.Location) error { return t.discard(l, name, removal, true) })
	}
	for _, e := range entries {
		err = errors.Join(err, t.Discard(ctx, removal, path.Join(name, e.Name)))
	}
	if err != nil {
		return err
	}
	return t.root.Rmdir(ctx, below, removal)
}

// StatPath implements trash.Engine.
func (t *Tree) StatPath(name string) (store.Stamp, error) { return t.dir.Stamp(name) }

// OpenStored implements trash.Engine. It never returns nil without an error.
func (t *Tree) OpenStored(ctx context.Context, source string) (transcript.Stored, error) {
	f, err := t.OpenStoredFile(ctx, source)
	if err != nil {
		return nil, err
	}
	return fileTranscript{f.node}, f.Close()
}

// OpenStoredFile opens a file for reading and for Scrub, whatever its presented mode.
func (t *Tree) OpenStoredFile(ctx context.Context, name string) (f *File, err error) {
	err = t.dir.At(name, func(l *store.Location) error {
		f, err = t.openAt(ctx, l, position{name: name}, os.O_RDONLY)
		return err
	})
	return f, err
}

// Restore implements trash.Engine.
func (t *Tree) Restore(ctx context.Context, source, name string, overwrite bool) error {
	var guard trash.Guard
	defer guard.Commit()
	return t.dir.At(source, func(src *store.Location) error {
		return t.root.changeName(ctx, strings.TrimPrefix(name, treeDir+"/"), func(dst *store.Location) error {
			if !overwrite {
				return src.Rename(dst, store.NoReplace)
			}
			return t.renameOver(src, dst, name, &guard, true)
		})
	})
}

// ReadStored runs read on the stored form of a regular file. If the file has
// changed meanwhile, it runs it again while writers wait.
func (t *Tree) ReadStored(ctx context.Context, name string, read func(*store.File) error) error {
	f, err := t.OpenStoredFile(ctx, name)
	if errors.Is(err, ErrRemoved) {
		return fs.ErrNotExist
	} else if err != nil {
		return err
	}
	defer f.Close()
	var before, after store.Stamp
	stamp := func(into *store.Stamp) error {
		return f.locked(ctx, store.Shared, func() (err error) {
			*into, err = f.stored.Stamp()
			return err
		})
	}
	if err := stamp(&before); err == nil && before.Settled() {
		if err := errors.Join(read(f.stored), stamp(&after)); before == after {
			return err
		}
	}
	return f.locked(ctx, store.Shared, func() error { return read(f.stored) })
}
