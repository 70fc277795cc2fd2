package trash

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"agentfs/core/store"
	"agentfs/core/transcript"
)

// The methods in this file serve a mount's .trash/, and take a name there: <batch>/<path>.

// ReadDir lists a directory, or with "." the batches.
func (t *Trash) ReadDir(name string) ([]store.Entry, error) {
	entries, err := t.store.State().ReadDir(path.Join(Dir, name))
	if name == "." && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	entries = slices.DeleteFunc(entries, func(e store.Entry) bool { return !isVisible(path.Join(name, e.Name)) })
	slices.SortFunc(entries, func(a, b store.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

func isVisible(name string) bool {
	batch, below, _ := strings.Cut(name, "/")
	_, isBatch := timeOf(batch)
	return isBatch && !isMetadata(below)
}

func (t *Trash) at(name string, do func(*store.Location) error) error {
	if !isVisible(name) {
		return syscall.ENOENT
	}
	return t.store.State().At(Dir+"/"+name, do)
}

// Describe returns a name's stamp, with the Size and Mode that a reader sees.
func (t *Trash) Describe(ctx context.Context, name string) (stamp store.Stamp, err error) {
	err = t.at(name, func(l *store.Location) (err error) {
		stamp, err = l.Stamp()
		return err
	})
	if err != nil || !stamp.Regular() {
		return stamp, err
	}
	file, err := t.Transcript(ctx, name)
	if file == nil {
		return stamp, err
	}
	return file.Describe(ctx)
}

// Readlink returns a symbolic link's target.
func (t *Trash) Readlink(name string) (target string, err error) {
	err = t.at(name, func(l *store.Location) (err error) {
		target, err = l.Readlink()
		return err
	})
	return target, err
}

// Transcript returns a regular file, or nil if that reads as it is stored.
func (t *Trash) Transcript(ctx context.Context, name string) (transcript.Stored, error) {
	_, below, _ := strings.Cut(name, "/")
	engine, err := t.engineOf(below)
	if err != nil {
		return nil, err
	}
	source := path.Join(Dir, name)
	file, err := engine.OpenStored(ctx, source)
	if InFiles(below) && errors.Is(err, fs.ErrPermission) {
		// The owner can always read a stored transcript, so this may be an ordinary file.
		if stamp, _ := t.store.State().Stamp(source); stamp.Regular() && stamp.Mode&syscall.S_IRUSR == 0 {
			return nil, nil
		}
	}
	return file, err
}

// Reader is an open file of the trash.
type Reader interface {
	Pread(ctx context.Context, p []byte, off int64) (int, error)
	io.Closer
}

// OpenFile opens a regular file, with its images in place.
func (t *Trash) OpenFile(ctx context.Context, name string) (r Reader, err error) {
	err = t.at(name, func(l *store.Location) error {
		file, err := t.Transcript(ctx, name)
		if file != nil {
			r, err = file.OpenReader(ctx)
		} else if err == nil {
			var plain *store.File
			plain, err = l.Open(os.O_RDONLY)
			r = plainReader{plain}
		}
		return err
	})
	return r, err
}

type plainReader struct{ *store.File }

func (r plainReader) Pread(_ context.Context, p []byte, off int64) (int, error) {
	return r.ReadAt(p, off)
}
