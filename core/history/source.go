package history

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"sync/atomic"
	"syscall"

	"github.com/cespare/xxhash/v2"

	"agentfs/core/conversation"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// source is a file that may be a conversation, as it was when it was last seen.
type source struct {
	path, storedPath string // as in transcript.Entry
	stamp            store.Stamp
	// state is a hash of the stamp. It is 0 if the file may still change without a new stamp.
	state uint64

	stat func(source) (store.Stamp, error)
	// find is nil for a file outside the store.
	find func(context.Context, source) (transcript.Source, error)
}

func keyOf(transcriptPath string) uint64 { return xxhash.Sum64String(transcriptPath) }

func (s source) withStamp(stamp store.Stamp) source {
	s.stamp, s.state = stamp, 0
	if stamp.Settled() {
		s.state = conversation.Hash(fmt.Sprint(stamp))
	}
	return s
}

// outsideSource is a file that is not in a store.
func outsideSource(name string, info os.FileInfo) source {
	stamp := store.Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano()}
	return source{
		path: path.Clean(name), stamp: stamp, state: 1,
		stat: func(source) (store.Stamp, error) { return stamp, nil },
	}
}

// origin says what something was made from.
type origin struct {
	State   uint64
	File    uint64 // the hash of the transcript's ID
	Version transcript.Version
}

// current reports whether the source is known to be unchanged.
func (o origin) current(s source) bool { return o.State != 0 && o.State == s.state }

// openSource is a source that is open. Either plain or the others are set.
type openSource struct {
	transcript transcript.Source
	handle     transcript.Reader
	plain      *os.File
	// compressed says that the file is zstd, whose sizes and offsets are not those of its text.
	compressed bool
	// sawNUL is set once its text has had a NUL. JSON has none, and damage reads as NULs.
	sawNUL *atomic.Bool
}

func (s source) open(ctx context.Context) (f openSource, err error) {
	f.sawNUL = new(atomic.Bool)
	if f.compressed = isCompressed(s.path); s.find == nil {
		f.plain, err = os.Open(s.path)
	} else if f.transcript, err = s.find(ctx, s); err == nil {
		f.handle, err = f.transcript.OpenReader(ctx)
	}
	return f, err
}

func (f openSource) Close() error {
	if f.plain != nil {
		return f.plain.Close()
	}
	return f.handle.Close()
}

// since returns the file's present origin, less its State, and whether it has only
// grown since an earlier one. Of a plain or a compressed file that cannot be known.
func (f openSource) since(ctx context.Context, old origin) (now origin, grew bool, err error) {
	if f.plain != nil {
		info, err := f.plain.Stat()
		if err == nil {
			now.Version.TextSize = info.Size()
		}
		return now, false, err
	}
	id, err := f.transcript.ID(ctx)
	if err == nil {
		now.File = conversation.Hash(id)
		now.Version, err = f.transcript.Version(ctx)
	}
	if err == nil && now.File == old.File && !f.compressed {
		grew, err = f.transcript.OnlyGrew(ctx, old.Version)
	}
	return now, grew, err
}

const unknownSize = math.MaxInt64

// text returns the lines to decode in the file's first size bytes, and their size.
func (f openSource) text(ctx context.Context, as *conversation.Format, size int64) (io.ReaderAt, int64, error) {
	var text io.ReaderAt = f.plain
	if f.plain == nil && f.compressed {
		text = transcript.ReaderAt(ctx, f.handle.Pread)
	} else if f.plain == nil {
		text = transcript.ReaderAt(ctx, f.handle.PreadText)
	}
	if f.compressed {
		text, size = decompress(text), unknownSize
	}
	text = nulWatcher{text, f.sawNUL}
	if as == nil || as.Normalize == nil {
		return text, size, nil
	}
	lines, err := as.Normalize(io.NewSectionReader(text, 0, size))
	return bytes.NewReader(lines), int64(len(lines)), err
}

type nulWatcher struct {
	text   io.ReaderAt
	sawNUL *atomic.Bool
}

func (w nulWatcher) ReadAt(p []byte, off int64) (int, error) {
	n, err := w.text.ReadAt(p, off)
	if bytes.IndexByte(p[:n], 0) >= 0 {
		w.sawNUL.Store(true)
	}
	return n, err
}

// startDamage returns an error if the NULs at the start of the text stand for stored
// bytes that cannot be read. A file may also really contain NULs.
func (f openSource) startDamage(ctx context.Context) error {
	const start = 16 << 20
	if !f.sawNUL.Load() {
		return nil
	}
	return f.storedDamage(ctx, start)
}

// storedDamage returns the error that a program would get from the first size bytes.
func (f openSource) storedDamage(ctx context.Context, size int64) error {
	if f.handle == nil {
		return nil
	}
	_, err := io.Copy(io.Discard, io.NewSectionReader(transcript.ReaderAt(ctx, f.handle.Pread), 0, size))
	return err
}

// explainNULs describes a file whose text has NULs. It points to fsck only if that will
// find something: in files/, it does not judge the lines that were written.
func (f openSource) explainNULs(ctx context.Context, name string) string {
	if f.handle != nil && sessionDir(name) != "" {
		return damagedProblem + "; see agentfs fsck"
	}
	if err := f.storedDamage(ctx, unknownSize); errors.Is(err, syscall.EIO) {
		return err.Error()
	}
	return damagedProblem
}
