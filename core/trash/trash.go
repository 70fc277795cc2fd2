// Package trash shows and restores what has been removed from a store or replaced
// in it. The engines fill the trash, and only a sweep empties it.
//
// Paths are slash-separated, as in a mount: sessions/demo/session.jsonl.
package trash

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/internal/discard"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// keptIndexes is how many transcripts stay indexed between a stat and a read.
const keptIndexes = 64

// Trash is a store's trash. It is safe for concurrent use.
type Trash struct {
	store   *store.Store
	files   func() (*files.Tree, error)
	indexed *lru.Cache[string, *sessions.Transcript]
}

// Open returns the trash of a store. It reads nothing until it is asked.
func Open(st *store.Store) *Trash {
	return OpenWith(st, sync.OnceValues(func() (*files.Tree, error) { return files.Open(st) }))
}

// OpenWith is Open for a process that has the store's files/ open already.
func OpenWith(st *store.Store, tree func() (*files.Tree, error)) *Trash {
	indexed, _ := lru.New[string, *sessions.Transcript](keptIndexes) // fails only for a size below 1
	return &Trash{st, tree, indexed}
}

// Batch is what one program removed at one go, or one old version of a file.
type Batch struct {
	// Name is its directory in a mount's .trash/.
	Name string    `json:"name"`
	Time time.Time `json:"time"`
	// Replaced says that it is an old version.
	Replaced bool   `json:"replaced"`
	Files    []File `json:"files"`
}

// File is a regular file or a symbolic link in a Batch.
type File struct {
	Path string `json:"path"`
	// Stored is its size in the store, without its blobs.
	Stored int64 `json:"stored"`
	Link   bool  `json:"link,omitempty"`
}

// Stored returns the sum of the files' sizes in the store.
func (b Batch) Stored() (size int64) {
	for _, f := range b.Files {
		size += f.Stored
	}
	return size
}

// Conversations returns the sessions and the other transcripts in the batch.
func (b Batch) Conversations() (paths []string) {
	for _, f := range b.Files {
		switch parts := strings.SplitN(f.Path, "/", 3); {
		case parts[0] == "sessions" && len(parts) == 3 && parts[2] == ownName:
			paths = append(paths, path.Dir(f.Path))
		case files.IsTranscriptName(f.Path) && (!IsSessions(f.Path) || !sessions.IsBackup(f.Path)):
			paths = append(paths, f.Path)
		}
	}
	return paths
}

// Parts divides a batch by session and by top directory of files/.
func (b Batch) Parts() (parts []Batch) {
	for i, f := range b.Files {
		if i == 0 || topOf(f.Path) != topOf(b.Files[i-1].Path) {
			parts = append(parts, Batch{Name: b.Name, Time: b.Time, Replaced: b.Replaced})
		}
		last := &parts[len(parts)-1]
		last.Files = append(last.Files, f)
	}
	return parts
}

func topOf(shown string) string {
	if parts := strings.SplitN(shown, "/", 3); len(parts) == 3 {
		return parts[0] + "/" + parts[1]
	}
	return shown
}

// Common returns the longest path that all the batch's files are at or below.
func (b Batch) Common() (common string) {
	for i, f := range b.Files {
		if i == 0 {
			common = f.Path
		}
		for !within(f.Path, common) {
			common = path.Dir(common)
		}
	}
	if _, below, inSession := splitSession(common); inSession && below == ownName && !b.Replaced {
		return path.Dir(common)
	}
	return common
}

func within(name, dir string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}

// List returns the batches, the oldest first.
func (t *Trash) List() ([]Batch, error) {
	found, err := discard.Batches(t.store)
	batches := make([]Batch, 0, len(found))
	for _, b := range found {
		batch := Batch{Name: b.Name, Time: b.Time, Replaced: b.Replaced(t.store), Files: []File{}}
		err = errors.Join(err, t.walk(b.Name, ".", func(shown string, stamp store.Stamp) {
			if !isDir(stamp) {
				batch.Files = append(batch.Files, File{shown, stamp.Size, !stamp.Regular()})
			}
		}))
		batches = append(batches, batch)
	}
	return batches, err
}

func isDir(stamp store.Stamp) bool { return stamp.Mode&syscall.S_IFMT == syscall.S_IFDIR }

// walk visits what is below a directory of a batch, each directory before its content.
func (t *Trash) walk(batch, dir string, visit func(shown string, stamp store.Stamp)) error {
	entries, err := t.ReadDir(path.Join(batch, dir))
	for _, e := range entries {
		shown := path.Join(dir, e.Name)
		if stamp, err := t.store.State().Stamp(stored(batch, shown)); err == nil {
			visit(shown, stamp)
		}
		if e.Type.IsDir() {
			err = errors.Join(err, t.walk(batch, shown, visit))
		}
	}
	if errors.Is(err, fs.ErrNotExist) { // restored or swept just now
		return nil
	}
	return err
}

func stored(batch, shown string) string { return path.Join(discard.Dir, batch, shown) }

// The methods below take a name in a mount's .trash/: <batch>/<path>, or ".".

// ReadDir lists a directory, in order.
func (t *Trash) ReadDir(name string) ([]store.Entry, error) {
	entries, err := t.store.State().ReadDir(path.Join(discard.Dir, name))
	if name == "." && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	entries = slices.DeleteFunc(entries, func(e store.Entry) bool { return !shows(path.Join(name, e.Name)) })
	slices.SortFunc(entries, func(a, b store.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

func shows(name string) bool {
	batch, shown, _ := strings.Cut(name, "/")
	_, isBatch := discard.ParseBatch(batch)
	return isBatch && !discard.Hidden(shown)
}

// locate finds a name without following any link.
func (t *Trash) locate(name string, do func(*store.Location) error) error {
	if !shows(name) {
		return syscall.ENOENT
	}
	l, err := t.store.State().Locate(discard.Dir + "/" + name)
	if err != nil {
		return err
	}
	defer l.Close()
	return do(l)
}

// Describe returns a name's stamp, with the Size and Mode that a reader is shown.
func (t *Trash) Describe(ctx context.Context, name string) (stamp store.Stamp, err error) {
	err = t.locate(name, func(l *store.Location) (err error) {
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
	err = t.locate(name, func(l *store.Location) (err error) {
		target, err = l.Readlink()
		return err
	})
	return target, err
}

const ownName = "session.jsonl"

// IsSessions reports whether a path's blobs are those of sessions, and not of files/.
func IsSessions(shown string) bool { return !strings.HasPrefix(shown, "files/") }

// Transcript returns a regular file, or nil if that is stored as it reads.
func (t *Trash) Transcript(ctx context.Context, name string) (transcript.Transcript, error) {
	batch, shown, _ := strings.Cut(name, "/")
	if !IsSessions(shown) {
		tree, err := t.files()
		if err != nil {
			return nil, err
		}
		return tree.Trashed(ctx, stored(batch, shown))
	}
	parts := strings.SplitN(shown, "/", 3)
	if len(parts) < 3 || parts[0] != "sessions" {
		return nil, nil
	}
	_, artifact, inFolder := strings.Cut(parts[2], "/")
	if inFolder && !sessions.IsSubagent(artifact) || !inFolder && parts[2] != ownName && !sessions.IsBackup(shown) {
		return nil, nil
	}
	file, ok := t.indexed.Get(name)
	if !ok {
		file = sessions.Trashed(t.store, stored(batch, shown), t.blobs(batch))
		t.indexed.Add(name, file)
	}
	return file, nil
}

func (t *Trash) blobs(batch string) *blobstore.Store {
	return blobstore.NewWithSpares(t.store, stored(batch, discard.BlobsDir))
}

// Reader is an open file of the trash.
type Reader interface {
	Pread(ctx context.Context, p []byte, off int64) (int, error)
	io.Closer
}

// OpenFile opens a regular file, with its images in place.
func (t *Trash) OpenFile(ctx context.Context, name string) (r Reader, err error) {
	err = t.locate(name, func(l *store.Location) error {
		file, err := t.Transcript(ctx, name)
		if file != nil {
			r, err = file.OpenHandle(ctx, syscall.O_RDONLY)
		} else if err == nil {
			var plain *store.File
			plain, err = l.Open(syscall.O_RDONLY)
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
