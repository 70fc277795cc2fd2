package redact

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"agentfs/core/files"
	"agentfs/core/store"
)

// An archive is a file that an agent has compressed itself, such as Codex's .jsonl.zst. It
// cannot be edited in place, so a new one is renamed over it.

// maxArchive bounds the text that a small file can make redact read.
const maxArchive = 4 << 30

type archiveFormat struct {
	magic  string
	reader func(io.Reader) (io.Reader, error)
	writer func(io.Writer) (io.WriteCloser, error)
}

var archiveFormats = []archiveFormat{{
	magic: "\x28\xb5\x2f\xfd",
	// Without concurrency a decoder starts no goroutine, and so needs no Close.
	reader: func(r io.Reader) (io.Reader, error) { return zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) },
	writer: func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) },
}, {
	magic:  "\x1f\x8b\x08",
	reader: func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	writer: func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(w), nil },
}}

func archiveFormatOf(c content) *archiveFormat {
	for _, format := range archiveFormats {
		if c.startsWith(format.magic) {
			return &format
		}
	}
	return nil
}

func (x *redactor) redactArchive(f file, c content, format *archiveFormat) (count int, _ error) {
	text, err := format.reader(io.NewSectionReader(c, 0, c.info.Size))
	if err != nil {
		return 0, fmt.Errorf("it does not decompress: %w", err)
	}
	limited := &io.LimitedReader{R: text, N: maxArchive}
	edits, err := x.scan(limited)
	switch {
	case err != nil:
		return len(edits), fmt.Errorf("it does not decompress: %w", err)
	case limited.N == 0:
		return len(edits), fmt.Errorf("it decompresses to more than %d GiB", maxArchive>>30)
	case len(edits) == 0 || !x.apply:
		return len(edits), nil
	}
	return len(edits), replaceArchive(f, c, format, edits)
}

func replaceArchive(f file, c content, format *archiveFormat, edits []files.Edit) error {
	text, err := format.reader(io.NewSectionReader(c, 0, c.info.Size))
	if err != nil {
		return err
	}
	// Not beside the file, where in files/ it would show.
	temp, err := f.dir.CreateTemp(".")
	if err != nil {
		return err
	}
	defer temp.Discard()
	out, err := format.writer(temp)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, &editingReader{Reader: text, edits: edits})
	if err := errors.Join(err, out.Close()); err != nil {
		return err
	}
	_ = temp.Chown(int(c.info.UID), int(c.info.GID)) // only root may
	if err := errors.Join(temp.Chmod(fs.FileMode(c.info.Mode).Perm()), temp.SetTimes(c.info.Atime, c.info.Mtime.Add(files.EditTick)), temp.Sync()); err != nil {
		return err
	}
	if now, err := f.dir.Stamp(f.name); err != nil || now.Inode != c.info.Inode || now.Changed != c.info.Ctime.UnixNano() {
		return files.ErrStale
	}
	return temp.Publish(f.name, store.Replace)
}

// editingReader applies edits to a stream.
type editingReader struct {
	io.Reader
	edits []files.Edit
	off   int64
}

func (r *editingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	files.ApplyEdits(p[:n], r.off, r.edits)
	r.off += int64(n)
	return n, err
}
