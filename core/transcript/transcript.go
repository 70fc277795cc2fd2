// Package transcript has the small interfaces through which callers use either engine,
// sessions or files, and the values that those pass. Its tests hold both engines to
// the same promises. Of agentfs it may import only store and blobstore.
//
// A transcript is a file of JSON lines whose images are stored as blobs. A value
// stands for the file and not for a path: it follows renames and moves, and is safe for
// concurrent use, also beside other processes. A method that takes a context may wait
// for another process; if the context ends first, it fails with EINTR and has changed
// nothing.
package transcript

import (
	"context"
	"io"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// Source is what history needs to keep a page up to date.
type Source interface {
	// ID is the same in every process and after a rename or a move. A new file
	// under an old name has another.
	ID(ctx context.Context) (string, error)
	// Version names the present content.
	Version(ctx context.Context) (Version, error)
	// OnlyGrew reports whether every whole line of an earlier version is still in
	// its place. It is never true wrongly. The version may come from another process.
	OnlyGrew(ctx context.Context, since Version) (bool, error)
	OpenReader(ctx context.Context) (Reader, error)
}

// Stored is what fsck, gc, du, backups and the trash need.
type Stored interface {
	// Describe returns the stored file's stamp, with the Size and Mode that a
	// reader sees. It reads no blob.
	Describe(ctx context.Context) (store.Stamp, error)
	// Blobs returns the blobs that a reader sees, with their sizes. With an error,
	// the transcript may refer to more.
	Blobs(ctx context.Context) (map[blobstore.Hash]int64, error)
	// Check reads the stored form and returns what is wrong with it. lacks says
	// what is wrong with a blob, or "" if nothing is.
	Check(ctx context.Context, lacks func(blobstore.Hash) string) ([]Fault, error)
	OpenReader(ctx context.Context) (Reader, error)
}

// Version is one state of a transcript's content. It can be compared and saved.
// Only its own transcript can tell how it relates to another.
type Version struct {
	// Size is what Reader.Pread gives, and TextSize what Reader.PreadText gives.
	Size, TextSize int64
	// The rest is the engine's own evidence for OnlyGrew.
	Generation, Checksum uint64
	Checked              int64
}

// Reader is a transcript that is open for reading. It keeps the content and the blobs
// readable until it is closed, also if the transcript is removed.
type Reader interface {
	// Pread reads as io.ReaderAt does, with the images in place.
	Pread(ctx context.Context, p []byte, off int64) (int, error)
	// PreadText is Pread with blob:sha256:<hash> in the place of each blob. It
	// reads no blob.
	PreadText(ctx context.Context, p []byte, off int64) (int, error)
	io.Closer
}

// Handle is what the mount needs of an open file: a transcript, or any other.
type Handle interface {
	Pread(ctx context.Context, p []byte, off int64) (int, error)
	// Pwrite writes at off or, with O_APPEND or an off of End, at the end as it is now.
	Pwrite(ctx context.Context, p []byte, off int64) (int, error)
	Ftruncate(ctx context.Context, size int64) error
	// Commit makes all that was written visible to other handles.
	Commit(ctx context.Context) error
	// Fsync is Commit, and then waits until the blobs and the file are on the disk.
	Fsync(ctx context.Context) error
	// Close commits. It must be the last call.
	Close() error
}

// End is the offset that makes one Pwrite append.
const End = -1

// FaultKind says what a Fault is about. The values are those that fsck prints.
type FaultKind string

// The kinds of faults.
const (
	MissingBlob FaultKind = "missing-blob"
	DamagedLine FaultKind = "damaged-line"
	DamagedFile FaultKind = "damaged-file"
	// CutShort is a last write that did not reach the disk whole. It needs no repair.
	CutShort FaultKind = "cut-short"
	// NoHeader is a session that oh-my-pi will not resume. It is no damage either.
	NoHeader FaultKind = "no-header"
)

// Fault is something that Check found.
type Fault struct {
	Kind   FaultKind
	Line   int64 // from 1, or 0 if it is about no line
	Detail string
}

// Entry is a regular file, or a directory that cannot be listed, that an engine's Walk
// has met. A walk changes nothing, and ends at the first error from its callback.
type Entry struct {
	// Path is where a mount shows it, as in sessions/demo/session.jsonl. It is ""
	// for a file that has been removed and is still open.
	Path string
	// StoredPath is relative to the store, and Stamp is that file's.
	StoredPath string
	Stamp      store.Stamp
	// Transcript is nil for a file that is stored as it reads. It holds no
	// descriptor, and may be kept after the walk.
	Transcript Stored
	// Err says that the name could not be examined.
	Err error
}

// ReaderAt is Reader.Pread or Reader.PreadText as an io.ReaderAt.
func ReaderAt(ctx context.Context, read func(context.Context, []byte, int64) (int, error)) io.ReaderAt {
	return readerAt(func(p []byte, off int64) (int, error) { return read(ctx, p, off) })
}

type readerAt func([]byte, int64) (int, error)

func (r readerAt) ReadAt(p []byte, off int64) (int, error) { return r(p, off) }
