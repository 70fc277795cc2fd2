package redact

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/internal/wait"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

var errDatabase = errors.New("it is a SQLite database, which only its own program can edit safely")

// content is what a file reads as.
type content struct {
	io.ReaderAt
	info files.Info
	// seek is lseek(2), to pass over holes.
	seek func(off int64, whence int) (int64, error)
}

func (c content) startsWith(magic string) bool {
	start := make([]byte, len(magic))
	_, _ = c.ReadAt(start, 0)
	return bytes.Equal(start, []byte(magic))
}

// redactFile returns how many times a file has the secret, and with x.apply replaces that.
func (x *redactor) redactFile(f file) (count int, err error) {
	if f.mayBeJournal() {
		return x.redactTranscript(f)
	}
	stored, err := f.dir.Open(f.name)
	if err != nil {
		return 0, err
	}
	defer stored.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(stored.Fd()), &st); err != nil {
		return 0, err
	}
	c := content{stored, files.InfoOf(&st), stored.Seek}
	if format := archiveFormatOf(c); format != nil {
		return x.redactArchive(f, c, format)
	}
	edits, err := x.search(f, c)
	if err != nil || len(edits) == 0 || !x.apply {
		return len(edits), err
	}
	return len(edits), f.whileWritable(func() error {
		writable, err := f.dir.OpenFile(f.name, os.O_RDWR)
		if err != nil {
			return err
		}
		defer writable.Close()
		// This keeps a session's writers out. The readers of a removed one share it for good.
		if err := wait.Until(x.ctx, func() (bool, error) { return writable.TryLock(store.Shared) }); err != nil {
			return err
		}
		return files.EditInPlace(writable, edits)
	})
}

// whileWritable gives the owner of a read-only file permission to write while do runs.
func (f file) whileWritable(do func() error) error {
	info, err := f.dir.Lstat(f.name)
	if err != nil {
		return err
	}
	const ownerWrites fs.FileMode = 0o200
	if info.Mode()&ownerWrites != 0 {
		return do()
	}
	if err := f.dir.Chmod(f.name, info.Mode()|ownerWrites); err != nil {
		return err
	}
	return errors.Join(do(), f.dir.Chmod(f.name, info.Mode()))
}

// search returns the edits for a file. With an error it returns those found so far.
func (x *redactor) search(f file, c content) (edits []files.Edit, _ error) {
	for off := int64(0); off < c.info.Size; {
		start, err := c.seek(off, unix.SEEK_DATA)
		if errors.Is(err, syscall.ENXIO) {
			break
		}
		end, holeErr := c.seek(start, unix.SEEK_HOLE)
		if err != nil || holeErr != nil { // the disk does not tell holes
			start, end = off, c.info.Size
		}
		found, err := x.scan(io.NewSectionReader(c, start, end-start))
		for _, e := range found {
			e.Off += start
			edits = append(edits, e)
		}
		if err != nil {
			return edits, err
		}
		off = end
	}
	if len(edits) > 0 && (c.startsWith("SQLite format 3\x00") || strings.HasSuffix(f.name, "-wal")) {
		return edits, errDatabase
	}
	return edits, nil
}

func (x *redactor) scan(r io.Reader) ([]files.Edit, error) {
	return x.secret.scan(r, x.window, x.editsIn)
}

// redactTranscript is redactFile for a file of files/.
func (x *redactor) redactTranscript(f file) (count int, _ error) {
	open, err := x.tree.OpenStoredFile(x.ctx, f.name)
	if err != nil {
		return 0, err
	}
	defer open.Close()
	info, err := open.Stat(x.ctx)
	if err != nil {
		return 0, err
	}
	condition, err := open.Condition(x.ctx)
	if err != nil {
		return 0, err
	}
	seek := func(off int64, whence int) (int64, error) { return open.Lseek(x.ctx, off, whence) }
	c := content{transcript.ReaderAt(x.ctx, open.Pread), info, seek}
	if format := archiveFormatOf(c); format != nil && !condition.Damaged {
		return x.redactArchive(f, c, format)
	}
	edits, err := x.search(f, c)
	damaged := condition.Damaged || errors.Is(err, syscall.EIO)
	if err != nil && !damaged {
		return len(edits), err
	}
	replaced := maps.Clone(x.blobs)
	maps.DeleteFunc(replaced, func(old, _ blobstore.Hash) bool { return condition.Blobs[old] == 0 })
	count = max(len(edits), len(replaced))
	if count == 0 && (damaged || condition.Hidden) {
		if count, err = x.countUnshown(open); err != nil {
			return count, err
		}
	}
	switch {
	case !x.apply || count == 0 && (damaged || !condition.Hidden): // hidden text may have a part of the secret
		return count, nil
	case damaged: // the next pass edits what has been recovered
		repaired, err := open.Salvage(x.ctx)
		x.finding(f).Repaired = repaired.Outcome
		return count, err
	}
	return count, f.whileWritable(func() error {
		writable, err := x.tree.OpenStoredFile(x.ctx, f.name)
		if err != nil {
			return err
		}
		defer writable.Close()
		return writable.Scrub(x.ctx, edits, replaced)
	})
}

// countUnshown searches the text that is overwritten, truncated or behind damage.
func (x *redactor) countUnshown(f *files.File) (count int, err error) {
	err = f.ScanStored(x.ctx, func(text io.Reader) error {
		edits, err := x.scan(text)
		count += len(edits)
		return err
	})
	return count, err
}
