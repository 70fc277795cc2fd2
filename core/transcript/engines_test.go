package transcript_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agentfs/core/artifacts"
	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// subject is a transcript of any engine, with a way to write to it.
type subject struct {
	transcript.Source
	open func(ctx context.Context, flag int) (handle, error)
	// session is nil for a transcript in files/.
	session *sessions.Transcript
}

type handle interface {
	transcript.Handle
	transcript.Reader
}

func sessionSubject(t *sessions.Transcript) subject {
	return subject{t, func(ctx context.Context, flag int) (handle, error) { return t.Open(ctx, flag) }, t}
}

func walkSessions(catalog *sessions.Catalog) func(func(transcript.Entry) error) error {
	return func(visit func(transcript.Entry) error) error {
		return catalog.Walk(func(f sessions.File) error { return visit(f.Entry) })
	}
}

// engine is one process's view of a store, with what the contract leaves to each
// engine: how a transcript gets and loses a name.
type engine struct {
	walk   func(visit func(transcript.Entry) error) error
	create func(name string) error
	find   func(name string) (subject, error)
	// rename is nil where a transcript keeps its name. relocate changes its path.
	rename   func(from, to string) error
	relocate func(name string) error
	remove   func(name string) error
	// block takes the lock that a writer needs on a stored file.
	block func(*os.File) error
}

func flock(file *os.File) error { return unix.Flock(int(file.Fd()), unix.LOCK_EX) }

func sessionEngine(t *testing.T, st *store.Store) engine {
	catalog := sessions.NewCatalog(st, blobstore.New(st))
	with := func(do func(*sessions.Session) error) func(string) error {
		return func(name string) error {
			s, err := catalog.Get(name)
			require.NoError(t, err)
			return do(s)
		}
	}
	return engine{
		walk:   walkSessions(catalog),
		create: func(name string) error { _, err := catalog.Create(t.Context(), name); return err },
		find: func(name string) (subject, error) {
			s, err := catalog.Get(name)
			require.NoError(t, err)
			return sessionSubject(s.Transcript()), nil
		},
		relocate: with(func(s *sessions.Session) error { return s.Move(t.Context(), "/else/where") }),
		remove:   with(func(s *sessions.Session) error { return s.Remove(t.Context(), nil) }),
		block:    flock,
	}
}

func subagentEngine(t *testing.T, st *store.Store) engine {
	catalog := sessions.NewCatalog(st, blobstore.New(st))
	s, err := catalog.Get("parent")
	if err != nil {
		s, err = catalog.New("parent", "/here")
	}
	require.NoError(t, err)
	folder := artifacts.Of(st, s)
	return engine{
		walk: walkSessions(catalog),
		create: func(name string) error {
			f, err := folder.Open(t.Context(), name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
			require.NoError(t, err)
			return f.Close()
		},
		find:     func(name string) (subject, error) { return sessionSubject(s.Subagent(name)), nil },
		rename:   func(from, to string) error { return folder.Rename(t.Context(), from, folder, to, false) },
		relocate: func(string) error { return s.Move(t.Context(), "/else/where") },
		remove:   func(name string) error { return folder.Remove(t.Context(), name, nil) },
		block:    flock,
	}
}

func filesEngine(t *testing.T, st *store.Store) engine {
	tree, err := files.Open(st)
	require.NoError(t, err)
	rename := func(from, to string) error {
		return tree.Root().Rename(t.Context(), from, tree.Root(), to, store.Replace)
	}
	return engine{
		walk: func(visit func(transcript.Entry) error) error { return tree.Walk(t.Context(), visit) },
		create: func(name string) error {
			f, _, err := tree.Root().OpenChild(t.Context(), name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			require.NoError(t, err)
			return f.Close()
		},
		find: func(name string) (subject, error) {
			source, err := tree.Transcript(t.Context(), name)
			require.NoError(t, err)
			node, _, err := tree.Root().Lookup(t.Context(), name)
			return subject{Source: source, open: func(ctx context.Context, flag int) (handle, error) { return node.Open(ctx, flag) }}, err
		},
		rename:   rename,
		relocate: func(name string) error { return rename(name, "moved-"+name) },
		remove:   func(name string) error { return tree.Root().Unlink(t.Context(), name, nil) },
		block: func(file *os.File) error {
			return (&store.File{File: file}).LockByte(context.Background(), 0, store.Exclusive)
		},
	}
}

const name = "a.jsonl"

// fixture is a store with one empty transcript, open in two processes.
type fixture struct {
	*testing.T
	dir         string
	store       *store.Store
	ours, other engine
}

func eachEngine(t *testing.T, test func(f fixture)) {
	t.Parallel()
	engines := map[string]func(*testing.T, *store.Store) engine{"session": sessionEngine, "subagent": subagentEngine, "files": filesEngine}
	for kind, build := range engines {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			f := fixture{T: t, dir: t.TempDir()}
			for _, e := range []*engine{&f.ours, &f.other} {
				st, err := store.Open(f.dir, store.Options{})
				require.NoError(t, err)
				t.Cleanup(func() { _ = st.Close() })
				f.store, *e = st, build(t, st)
			}
			require.NoError(t, f.ours.create(name))
			test(f)
		})
	}
}

// eachProcess runs a test with the change made in the observer's process, and in another.
func eachProcess(t *testing.T, test func(f fixture, changer engine)) {
	t.Parallel()
	t.Run("same process", func(t *testing.T) { eachEngine(t, func(f fixture) { test(f, f.ours) }) })
	t.Run("other process", func(t *testing.T) { eachEngine(t, func(f fixture) { test(f, f.other) }) })
}

func (f fixture) get(e engine, name string) subject {
	t, err := e.find(name)
	require.NoError(f, err)
	return t
}

func (f fixture) open(t subject, flag int) handle {
	h, err := t.open(f.Context(), flag)
	require.NoError(f, err)
	return h
}

func (f fixture) put(h handle, text string) {
	_, err := h.Pwrite(f.Context(), []byte(text), 0)
	require.NoError(f, err)
}

// write opens with O_APPEND or O_TRUNC, writes and closes.
func (f fixture) write(t subject, flag int, text string) {
	h := f.open(t, os.O_WRONLY|flag)
	f.put(h, text)
	require.NoError(f, h.Fsync(f.Context()))
	require.NoError(f, h.Close())
}

func (f fixture) readAll(r io.ReaderAt) string {
	data, err := io.ReadAll(io.NewSectionReader(r, 0, math.MaxInt64))
	require.NoError(f, err)
	return string(data)
}

func (f fixture) readOpen(h handle) string {
	return f.readAll(transcript.ReaderAt(f.Context(), h.Pread))
}

func (f fixture) read(t subject) string {
	h := f.open(t, os.O_RDONLY)
	defer h.Close()
	return f.readOpen(h)
}

func (f fixture) version(t subject) transcript.Version {
	v, err := t.Version(f.Context())
	require.NoError(f, err)
	return v
}

func (f fixture) onlyGrew(t subject, since transcript.Version) bool {
	grew, err := t.OnlyGrew(f.Context(), since)
	require.NoError(f, err)
	return grew
}

func (f fixture) id(t transcript.Source) string {
	id, err := t.ID(f.Context())
	require.NoError(f, err)
	return id
}

// entry returns what a walk says of the fixture's transcript.
func (f fixture) entry() (found transcript.Entry) {
	want := f.id(f.get(f.ours, name))
	require.NoError(f, f.ours.walk(func(e transcript.Entry) error {
		if source, ok := e.Transcript.(transcript.Source); ok && f.id(source) == want {
			found = e
		}
		return e.Err
	}))
	require.NotNil(f, found.Transcript)
	return found
}

func (f fixture) storedPath() string { return filepath.Join(f.dir, f.entry().StoredPath) }

func image(seed byte) []byte { return bytes.Repeat([]byte{seed, 1, 2}, 20_000) }

func lineWith(data string) string {
	return `{"content":[{"type":"image","data":"` + data + `"}]}` + "\n"
}

func imageLine(seed byte) string { return lineWith(base64.StdEncoding.EncodeToString(image(seed))) }
