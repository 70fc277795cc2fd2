// Package trash keeps, lists and restores the files that were removed from a store
// or replaced in it. The engines fill it through Remove and Guard, and only gc
// empties it.
//
// The trash is a directory of batches, each named by its time in UTC. A batch holds
// what one process removed, or one old version of one file:
//
//	.agentfs/trash/<time>/<path>       a file in its stored form, under its path in a mount
//	.agentfs/trash/<time>/.replaced    marks an old version
//	.agentfs/trash/<time>/.blobs/      hard links to its sessions' blobs, which oh-my-pi's gc would delete
//	.agentfs/trash/<time>/sessions/<id>/.agentfs-origin    a link whose text is the session's stored name
//
// A "path" in this package is one in a mount, such as sessions/demo/session.jsonl.
// The package may import store, blobstore, transcript, timestamp and agents. The engines import it.
package trash

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"agentfs/core/store"
	"agentfs/core/transcript"
)

const (
	// Dir is the trash, in the store's state directory.
	Dir = "trash"
	// BlobsDir is in each batch that has sessions with images.
	BlobsDir = ".blobs"

	originLink   = ".agentfs-origin"
	replacedMark = ".replaced"
	sessionFile  = "session.jsonl"
)

// Engine is the owner of some paths. A source is a name in the state directory.
type Engine interface {
	// Discard moves what is at or below a path to the trash.
	Discard(ctx context.Context, r *Removal, path string) error
	// StatPath describes what has a path now.
	StatPath(path string) (store.Stamp, error)
	// OpenStored returns a regular file for reading, or nil if it reads as it is stored.
	OpenStored(ctx context.Context, source string) (transcript.Stored, error)
	// Restore moves a file to a path. A file that is there goes to the trash with
	// overwrite, and is an error without.
	Restore(ctx context.Context, source, path string, overwrite bool) error
}

// Trash is a store's trash. It is safe for concurrent use.
type Trash struct {
	store    *store.Store
	engineOf func(path string) (Engine, error)
}

// New returns the trash of a store. It reads nothing until it is asked.
func New(st *store.Store, engineOf func(path string) (Engine, error)) *Trash {
	return &Trash{st, engineOf}
}

// InFiles reports whether a path belongs to the files/ engine, and not to that of sessions.
func InFiles(path string) bool { return strings.HasPrefix(path, "files/") }

// Remove moves sessions, files and directories of files/ to the trash, as one batch.
// It goes on after an error. A file for which the trash has no room stays where it is.
func (t *Trash) Remove(ctx context.Context, paths ...string) (errs error) {
	removal := &Removal{lossless: true}
	// In reverse order, because removing the session <id> renames <id>~2.
	for _, name := range slices.Backward(slices.Sorted(slices.Values(paths))) {
		engine, err := t.engineOf(name)
		if err == nil {
			err = engine.Discard(ctx, removal, name)
		}
		if err != nil {
			errs = errors.Join(errs, &fs.PathError{Op: "remove", Path: name, Err: err})
		}
	}
	return errs
}

// Batch is what one process removed without a pause, or one old version of a file.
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
	// Source is its name in the state directory.
	Source string `json:"-"`
}

// List returns the batches, the oldest first.
func (t *Trash) List() ([]Batch, error) {
	ids, errs := listBatches(t.store)
	batches := make([]Batch, 0, len(ids))
	for _, id := range ids {
		files, err := listFiles(t.store, id.dir(), ".")
		errs = errors.Join(errs, err)
		batches = append(batches, Batch{id.String(), id.time(), id.isVersion(t.store), files})
	}
	return batches, errs
}

// listFiles lists a directory in the state directory, whose files had paths below was.
func listFiles(st *store.Store, dir, was string) (files []File, errs error) {
	files = []File{}
	_ = st.State().Walk(dir, func(source string, kind fs.FileMode, err error) error {
		errs = errors.Join(errs, err)
		name := path.Join(was, strings.TrimPrefix(source, dir+"/"))
		if isMetadata(name) {
			return fs.SkipDir
		}
		if stamp, err := st.State().Stamp(source); err == nil && !kind.IsDir() {
			files = append(files, File{name, stamp.Size, !stamp.Regular(), source})
		}
		return nil
	})
	return files, errs
}

// isMetadata reports whether a path below a batch is the trash's own.
func isMetadata(name string) bool {
	return name == BlobsDir || name == replacedMark || strings.HasPrefix(name, "sessions/") && path.Base(name) == originLink
}

// Delete removes a batch for good.
func (t *Trash) Delete(b Batch) error {
	err := t.store.State().RemoveAll(path.Join(Dir, b.Name))
	if errors.Is(err, syscall.ENOTEMPTY) { // a running removal has just added to it
		return nil
	}
	return err
}

// Size counts files, and their bytes in the store without their blobs.
type Size struct {
	Files  int   `json:"files"`
	Stored int64 `json:"stored"`
}

// SizeOf adds up batches.
func SizeOf(batches ...Batch) (size Size) {
	for _, b := range batches {
		for _, f := range b.Files {
			size.Files++
			size.Stored += f.Stored
		}
	}
	return size
}

// Conversations returns the sessions and the other transcripts in the batch.
func (b Batch) Conversations() (paths []string) {
	for _, f := range b.Files {
		if isSessionFile(f.Path) {
			paths = append(paths, path.Dir(f.Path))
		} else if strings.Contains(path.Base(f.Path), ".jsonl") && !f.isSessionBackup() {
			paths = append(paths, f.Path)
		}
	}
	return paths
}

func isSessionFile(name string) bool {
	matches, _ := path.Match("sessions/*/"+sessionFile, name)
	return matches
}

// isSessionBackup reports whether the file is oh-my-pi's copy of a session.
func (f File) isSessionBackup() bool {
	matches, _ := path.Match("sessions/*/*.bak", f.Path)
	return matches
}

// Parts divides a batch by session and by top directory of files/.
func (b Batch) Parts() (parts []Batch) {
	for i, f := range b.Files {
		if i == 0 || prefix(f.Path, 2) != prefix(b.Files[i-1].Path, 2) {
			parts = append(parts, Batch{Name: b.Name, Time: b.Time, Replaced: b.Replaced})
		}
		last := &parts[len(parts)-1]
		last.Files = append(last.Files, f)
	}
	return parts
}

// prefix returns the first n elements of a path.
func prefix(name string, n int) string {
	parts := strings.Split(name, "/")
	return path.Join(parts[:min(n, len(parts))]...)
}

// Common returns the longest path that all the batch's files are at or below.
func (b Batch) Common() string {
	common := b.Files[0].Path
	for _, f := range b.Files {
		for !store.Within(f.Path, common) {
			common = path.Dir(common)
		}
	}
	if isSessionFile(common) && !b.Replaced {
		return path.Dir(common)
	}
	return common
}
