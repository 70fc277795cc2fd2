package merge

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"agentfs/core/files"
	"agentfs/core/internal/staging"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// Tree is a directory that files are merged from or into: a Stored or a Plain one.
// Names are slash-separated paths below its top, which is ".".
type Tree interface {
	// Path names a file in a message.
	Path(name string) string
	Stat(name string) (files.Info, error)
	List(name string) ([]string, error)
	Readlink(name string) (string, error)
	// DiffersInCase reports whether name leads to a file with another spelling, because
	// the disk ignores case, as APFS does by default.
	DiffersInCase(name string) bool
	// Open takes the flags of os.OpenFile. A file that it creates is private to the user.
	Open(name string, flag int) (File, error)

	Mkdir(name string) error
	SetAttr(name string, change files.Change) error
	Symlink(target, name string) error
	Link(from, to string) error
	Rename(ctx context.Context, from, to string, mode store.RenameMode) error
	SyncDir(name string) error

	// Lock serializes the merges of one name, in all processes.
	Lock(ctx context.Context, name string) (unlock func(), err error)
	// TempName returns an unused name for an unfinished copy of name, and RemoveTemps
	// removes all such copies.
	TempName(ctx context.Context, name string) (string, error)
	RemoveTemps()
}

// File is an open regular file of a Tree.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Append(p []byte) (int, error)
	Ftruncate(ctx context.Context, size int64) error
	Fsync(ctx context.Context) error
	// Compress makes the file smaller on the disk, if its tree can.
	Compress(ctx context.Context) error
	// LacksBlobs reports whether a read has met a missing or damaged blob.
	LacksBlobs() bool
}

// Stored is a directory in a store's files/, reached without a mount.
type Stored struct {
	// ctx ends the waits for other processes in methods that take no context.
	ctx  context.Context
	st   *store.Store
	tree *files.Tree
	top  string

	mu          sync.Mutex // guards the rest
	temps       string
	removeTemps func()
}

// NewStored returns files/top, which need not exist yet, for one operation.
func NewStored(ctx context.Context, st *store.Store, tree *files.Tree, top string) *Stored {
	return &Stored{ctx: ctx, st: st, tree: tree, top: top}
}

func (s *Stored) at(name string) string { return path.Join(s.top, name) }

func (s *Stored) with(name string, do func(*files.Node) error) error {
	n, err := s.tree.Find(s.ctx, s.at(name))
	if err != nil {
		return err
	}
	return do(n)
}

func (s *Stored) Path(name string) string { return "files/" + s.at(name) }

func (s *Stored) Stat(name string) (files.Info, error) {
	_, info, err := s.tree.Root().Lookup(s.ctx, s.at(name))
	return info, err
}

func (s *Stored) Readlink(name string) (target string, err error) {
	err = s.with(name, func(n *files.Node) error {
		if target = n.Target(); target == "" {
			return store.Errorf(unix.EINVAL, "%s is not a symbolic link", s.Path(name))
		}
		return nil
	})
	return target, err
}

func (s *Stored) Mkdir(name string) error {
	_, _, err := s.tree.Root().Mkdir(s.ctx, s.at(name), 0o700)
	return err
}

func (s *Stored) Symlink(target, name string) error {
	_, _, err := s.tree.Root().Symlink(s.ctx, target, s.at(name))
	return err
}

func (s *Stored) Link(from, to string) error {
	return s.with(from, func(n *files.Node) error {
		_, _, err := s.tree.Root().Link(s.ctx, n, s.at(to))
		return err
	})
}

func (s *Stored) SyncDir(name string) error {
	return s.with(name, func(n *files.Node) error { return n.SyncDir(s.ctx) })
}

func (s *Stored) DiffersInCase(name string) bool {
	return name != "." && s.st.State().CheckCase(s.Path(name)) != nil
}

func (s *Stored) SetAttr(name string, change files.Change) error {
	return s.with(name, func(n *files.Node) error { return n.SetAttr(s.ctx, change) })
}

// Rename moves a file that it replaces to the trash.
func (s *Stored) Rename(ctx context.Context, from, to string, mode store.RenameMode) error {
	return s.tree.Root().Rename(ctx, s.at(from), s.tree.Root(), s.at(to), mode)
}

func (s *Stored) List(name string) (names []string, _ error) {
	entries, err := s.tree.List(s.at(name))
	for _, e := range entries {
		names = append(names, e.Name)
	}
	return names, err
}

func (s *Stored) Open(name string, flag int) (File, error) {
	if flag == os.O_RDONLY {
		f, err := s.tree.Export(s.ctx, s.at(name))
		return storedFile{File: f, in: s}, err
	}
	f, _, err := s.tree.Root().OpenChild(s.ctx, s.at(name), flag, 0o600)
	return storedFile{File: f, in: s, name: s.at(name), isNew: flag&os.O_EXCL != 0}, err
}

func (s *Stored) Lock(ctx context.Context, name string) (func(), error) {
	return staging.Lock(ctx, s.st, "file "+strings.ToLower(s.at(name))) // the disk may ignore case
}

func (s *Stored) TempName(ctx context.Context, name string) (_ string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.temps == "" {
		if s.temps, s.removeTemps, err = staging.Create(ctx, s.st); err != nil {
			return "", err
		}
	}
	temp := path.Join(s.temps, rand.Text())
	if files.IsTranscriptName(name) { // the name at creation decides a file's kind
		temp += ".jsonl"
	}
	return filepath.Rel(s.top, temp)
}

func (s *Stored) RemoveTemps() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.temps != "" {
		s.removeTemps()
		s.temps = ""
	}
}

type storedFile struct {
	*files.File
	in    *Stored
	name  string
	isNew bool
}

func (f storedFile) ReadAt(p []byte, off int64) (int, error)  { return f.Pread(f.in.ctx, p, off) }
func (f storedFile) WriteAt(p []byte, off int64) (int, error) { return f.Pwrite(f.in.ctx, p, off) }
func (f storedFile) Append(p []byte) (int, error)             { return f.WriteAt(p, transcript.End) }
func (f storedFile) LacksBlobs() bool                         { return len(f.MissingBlobs()) > 0 }

func (f storedFile) Compress(ctx context.Context) error {
	if !f.isNew {
		_ = f.in.tree.CompactFile(ctx, f.name) // if it fails, the file is as it was
		return nil
	}
	if err := f.CompressNew(ctx); !errors.Is(err, unix.ENOSPC) {
		return err
	}
	return nil // there is no room for both forms, and the first will do
}
