// Package transcript is what the rest of agentfs knows of a transcript. The
// packages sessions and files implement it, each in its own stored form, and
// the tests in this package hold both to the same promises.
//
// Every method that takes a context may wait for another process. When the
// context ends during such a wait, the method fails with EINTR and has changed
// nothing.
package transcript

import (
	"context"
	"io"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// Transcript is one file of JSON lines whose images are stored as blobs. It
// stands for the file and not for a path: it follows renames and moves, and is
// safe for concurrent use, also beside other processes.
type Transcript interface {
	// ID is the same in every process and after a rename or a move. A new file
	// under an old name has another.
	ID(ctx context.Context) (string, error)
	// Describe returns the stored file's stamp, with the Size and Mode that a
	// reader is shown. It reads no blob.
	Describe(ctx context.Context) (store.Stamp, error)
	// Version names the present content.
	Version(ctx context.Context) (Version, error)
	// OnlyGrew reports whether every whole line of an earlier version is still in
	// its place, so that what was made from them can go on from there. It is
	// never true wrongly. The version may come from another process.
	OnlyGrew(ctx context.Context, since Version) (bool, error)
	// OpenHandle heeds the access mode, O_APPEND and O_TRUNC of os.OpenFile.
	OpenHandle(ctx context.Context, flag int) (Handle, error)
	// Blobs returns the blobs that a reader is shown, with their sizes. With an
	// error, the transcript may name more.
	Blobs(ctx context.Context) (map[blobstore.Hash]int64, error)
	// Check reads the stored form and returns what is wrong with it. lacks says
	// what is wrong with a blob, or "" if nothing is.
	Check(ctx context.Context, lacks func(blobstore.Hash) string) ([]Fault, error)
}

// Version is one state of a transcript's content. It can be compared and saved.
// Only its own transcript can tell how it relates to another.
type Version struct {
	// Size is what Handle.Pread gives, and TextSize what Handle.PreadText gives.
	Size, TextSize int64
	// The rest is the engine's own evidence for OnlyGrew.
	Generation, Checksum uint64
	Checked              int64
}

// Handle is an open transcript. It keeps the content and the blobs readable until
// it is closed, also if the transcript is removed. It is safe for concurrent use.
type Handle interface {
	// Pread reads as io.ReaderAt does, with the images in place.
	Pread(ctx context.Context, p []byte, off int64) (int, error)
	// PreadText is Pread with blob:sha256:<hash> in the place of each blob. It
	// reads no blob.
	PreadText(ctx context.Context, p []byte, off int64) (int, error)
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

// Tree is all the files of one engine.
type Tree interface {
	// Walk visits each regular file, once for each of its names, and each
	// directory that cannot be listed. It changes nothing and reads no content.
	// An error from visit ends it.
	Walk(ctx context.Context, visit func(Entry) error) error
}

// Entry is a name that a Walk has met.
type Entry struct {
	// Path is where a mount shows it, as in sessions/demo/session.jsonl. It is ""
	// for a file that has been removed and is still open.
	Path string
	// StoredPath is relative to the store, and Stamp is that file's.
	StoredPath string
	Stamp      store.Stamp
	// Transcript is nil for a file that is stored as it reads. It holds no
	// descriptor, and may be kept after the walk.
	Transcript Transcript
	// Err says that the name could not be examined.
	Err error
}

// ReaderAt is Handle.Pread or Handle.PreadText as an io.ReaderAt.
func ReaderAt(ctx context.Context, read func(context.Context, []byte, int64) (int, error)) io.ReaderAt {
	return readerAt(func(p []byte, off int64) (int, error) { return read(ctx, p, off) })
}

type readerAt func([]byte, int64) (int, error)

func (r readerAt) ReadAt(p []byte, off int64) (int, error) { return r(p, off) }
