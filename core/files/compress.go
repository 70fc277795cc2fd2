package files

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// CompressNew compresses a transcript that has just been written, and that nobody
// relies on until its first Sync: a power cut before that may destroy it. It does
// nothing to a file that would take no fewer blocks.
func (f *File) CompressNew(ctx context.Context) error {
	return f.compress(ctx, false, func(j *journal.Journal, c *journal.Compression) error {
		return j.InstallUnsynced(f.stored, c)
	})
}

// compress holds the file's lock only to begin and to install. If the file has
// changed in between, it fails with journal.ErrChanged.
func (f *File) compress(ctx context.Context, background bool, install func(*journal.Journal, *journal.Compression) error) error {
	var c *journal.Compression
	err := f.with(ctx, store.Shared, func(j *journal.Journal) error {
		if j == nil {
			return nil
		}
		if j.Compressible() {
			c = j.BeginCompression(f.stored)
		}
		return j.Damage()
	})
	if c == nil || err != nil {
		return err
	}
	scratch, err := f.tree.store.Scratch()
	if err != nil {
		return err
	}
	defer scratch.Close()
	encodeErr := c.Encode(ctx, scratch, background)
	return f.with(ctx, store.Exclusive, func(j *journal.Journal) error {
		if j == nil || !j.Unchanged(c) {
			return journal.ErrChanged
		} else if encodeErr != nil || !j.Improves(c) {
			return encodeErr
		}
		if err := f.tree.store.RaiseFormat(); err != nil {
			return err
		}
		return keepingTimes(f.stored, func() error { return install(j, c) })
	})
}

// CompactOptions adjust Compact.
type CompactOptions struct {
	// Idle spares the transcripts that were modified less than this long ago.
	Idle time.Duration
	// Background takes a quarter of one processor, and leaves a nearly full disk
	// to those who write to it.
	Background bool
}

// Compacted is a transcript that Compact has changed, or could not compress.
type Compacted struct {
	Path string // as in files/a/b.jsonl
	// Before and After are its stored size, without its blobs. It grows only when
	// parity is added to text that was compressed without any.
	Before, After int64
	Err           error
}

// spareDisk is what compression in the background leaves free.
const spareDisk = 256 << 20

// Compact compresses the tree's transcripts, each whole or not at all. It is safe
// beside readers and writers, and passes over a file that changes meanwhile.
func (t *Tree) Compact(ctx context.Context, opts CompactOptions, report func(Compacted)) error {
	before, done := t.compacted.Load(), map[store.Stamp]bool{}
	err := t.WalkNames(ctx, func(e transcript.Entry) error {
		switch {
		case e.Err != nil:
			report(Compacted{Path: e.Path, Err: e.Err})
		case before != nil && (*before)[e.Stamp]:
			done[e.Stamp] = true
		case opts.Idle > 0 && time.Since(time.Unix(0, e.Stamp.Modified)) < opts.Idle:
		case opts.Background && t.freeDisk() < 2*e.Stamp.Size+spareDisk:
		case e.Stamp.Mode&journalMode == journalMode:
			settled := e.Stamp.Settled()
			after, err := t.compactFile(ctx, strings.TrimPrefix(e.Path, treeDir+"/"), opts.Background)
			if ctx.Err() != nil || errors.Is(err, journal.ErrChanged) || errors.Is(err, fs.ErrNotExist) {
				return ctx.Err()
			}
			if err != nil || after > 0 {
				report(Compacted{e.Path, e.Stamp.Size, after, err})
			}
			done[e.Stamp] = settled && (err == nil || errors.Is(err, syscall.EIO))
		}
		return nil
	})
	t.compacted.Store(&done)
	return err
}

// CompactFile is Compact for one file.
func (t *Tree) CompactFile(ctx context.Context, name string) error {
	_, err := t.compactFile(ctx, name, false)
	return err
}

// compactFile returns the new stored size, or 0 if it has left the file as it was.
func (t *Tree) compactFile(ctx context.Context, name string, background bool) (int64, error) {
	f, err := t.openPath(ctx, name, os.O_RDONLY)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	if strings.HasSuffix(name, ".jsonl") && f.convertible() {
		return f.convert(ctx, name, background)
	}
	return f.compact(ctx, background)
}

func (f *File) compact(ctx context.Context, background bool) (size int64, err error) {
	err = f.compress(ctx, background, func(j *journal.Journal, c *journal.Compression) error {
		info, err := fstat(f.stored)
		if err == nil {
			err = j.Install(f.stored, c, cmp.Or(j.Summary().Mtime, info.Mtime))
		}
		if err == nil {
			info, err = fstat(f.stored)
			size = info.Size
		}
		return err
	})
	return size, err
}

func (t *Tree) freeDisk() int64 {
	var st unix.Statfs_t
	_ = unix.Statfs(t.dir.Path("."), &st)
	return int64(st.Bavail) * int64(st.Bsize) //nolint:unconvert // the types differ by system
}
