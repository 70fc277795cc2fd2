package history

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"agentfs/core/files"
	"agentfs/core/repo"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

const bom = "\ufeff"

const header = `{"type":"session","timestamp":"2026-03-04T05:06:07Z","cwd":"/w/shop"}` + "\n"

func quote(text string) string {
	raw, _ := json.Marshal(text)
	return string(raw)
}

func message(role, content string) string {
	return `{"type":"message","message":{"role":"` + role + `","content":` + content + "}}\n"
}

func said(role, text string) string { return message(role, quote(text)) }

func titleLine(title string) string {
	return fmt.Sprintf("%-255s\n", `{"type":"title","title":`+quote(title)+`}`)
}

// fixed is a transcript that never changes and is in no store.
type fixed struct {
	transcript.Reader
	text io.ReaderAt
	size int64
}

func (fixed) ID(context.Context) (string, error)                         { return "id", nil }
func (fixed) OnlyGrew(context.Context, transcript.Version) (bool, error) { return false, nil }
func (fixed) Close() error                                               { return nil }
func (f fixed) OpenReader(context.Context) (transcript.Reader, error)    { return f, nil }

func (f fixed) Version(context.Context) (transcript.Version, error) {
	return transcript.Version{TextSize: f.size}, nil
}

func (f fixed) PreadText(_ context.Context, p []byte, off int64) (int, error) {
	return io.NewSectionReader(f.text, 0, f.size).ReadAt(p, off)
}

func renderAt(t testing.TB, path string, text io.ReaderAt, size int64) string {
	p, err := lonePage(t.Context(), source{
		path: path, state: 1,
		stat: func(source) (store.Stamp, error) { return store.Stamp{}, nil },
		find: func(context.Context, source) (transcript.Source, error) { return fixed{text: text, size: size}, nil },
	})
	require.NoError(t, err)
	return printed(t, p)
}

func printed(t testing.TB, p *Page) string {
	var text strings.Builder
	require.NoError(t, p.Print(t.Context(), &text, Full, 0))
	return text.String()
}

// render gives the text of a session named s.
func render(t testing.TB, stored string) string {
	return renderAt(t, "sessions/s/session.jsonl", strings.NewReader(stored), int64(len(stored)))
}

// body is a page without its top.
func body(page string) string {
	if _, text, found := strings.Cut(page, modelsLabel); found {
		return text[modelsRoom+1:]
	}
	return ""
}

func turns(t testing.TB, stored string) string {
	return strings.TrimPrefix(body(render(t, header+stored)), "\n")
}

type fixture struct {
	t             *testing.T
	dir, cacheDir string
	repo          *repo.Repo
	store         *store.Store
	catalog       *sessions.Catalog
	files         *files.Tree
	tree          *Tree
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, dir: t.TempDir(), cacheDir: filepath.Join(t.TempDir(), "history", "one")}
	var err error
	f.repo, err = repo.Open(f.dir, store.Options{})
	require.NoError(t, err)
	f.files, err = f.repo.Files()
	require.NoError(t, err)
	f.store, f.catalog = f.repo.Store, f.repo.Sessions
	f.restart()
	t.Cleanup(func() {
		f.tree.Close()
		_ = f.store.Close()
	})
	return f
}

// restart forgets all that is not in the cache, as a new process does.
func (f *fixture) restart() {
	if f.tree != nil {
		f.tree.Close()
	}
	f.tree = Open(f.repo, Options{CacheDir: f.cacheDir})
}

// put writes a file in files/, with os.O_TRUNC or os.O_APPEND.
func (f *fixture) put(name string, flag int, text string) {
	for i, c := range name {
		if c == '/' {
			_, _, _ = f.files.Root().Mkdir(f.t.Context(), name[:i], 0o700) // it may exist
		}
	}
	file, _, err := f.files.Root().OpenChild(f.t.Context(), name, os.O_WRONLY|os.O_CREATE|flag, 0o600)
	require.NoError(f.t, err)
	_, err = file.Pwrite(f.t.Context(), []byte(text), 0)
	require.NoError(f.t, err)
	require.NoError(f.t, file.Close())
}

// settle waits until the files' stamps can be trusted.
func (f *fixture) settle() { time.Sleep(store.RecheckAfter) }

func (f *fixture) find(id string) *Conversation {
	c, err := f.tree.Resolve(f.t.Context(), id)
	require.NoError(f.t, err)
	return c
}

func (f *fixture) page(id string) string { return printed(f.t, f.find(id).Page) }

func (f *fixture) paths() (paths []string) {
	all, err := f.tree.Conversations(f.t.Context())
	require.NoError(f.t, err)
	for _, c := range all {
		paths = append(paths, strings.TrimPrefix(c.Path, "history/"))
	}
	slices.Sort(paths)
	return paths
}

// add makes a session that holds exactly these bytes, and returns its file.
func (f *fixture) add(id, stored string) string {
	s, err := f.catalog.Create(context.Background(), id)
	require.NoError(f.t, err)
	file := filepath.Join(f.dir, "sessions", s.File())
	require.NoError(f.t, os.WriteFile(file, []byte(stored), 0o600))
	return file
}

func (f *fixture) list(dir string) []Entry {
	entries, err := f.tree.List(f.t.Context(), filepath.Join(topDir, dir))
	require.NoError(f.t, err)
	return entries
}

func (f *fixture) lookup(name string) (*Page, error) {
	e, err := f.tree.Find(f.t.Context(), topDir+"/"+name)
	return e.Page, err
}

// names lists the pages that lie directly in a project.
func (f *fixture) names() (names []string) {
	for _, project := range f.list("") {
		for _, e := range f.list(project.Name) {
			if e.Page != nil {
				names = append(names, project.Name+"/"+e.Name)
			}
		}
	}
	return names
}

// reader is a Handle as an io.ReaderAt.
type reader struct{ *Handle }

func (r reader) ReadAt(p []byte, off int64) (int, error) {
	return r.Pread(context.Background(), p, off)
}

func openPage(p *Page) (reader, error) {
	h, err := p.Open(context.Background(), Full)
	return reader{h}, err
}

// open opens the only session.
func (f *fixture) open() (*Page, reader) {
	names := f.names()
	require.Len(f.t, names, 1)
	page, err := f.lookup(names[0])
	require.NoError(f.t, err)
	r, err := openPage(page)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = r.Close() })
	return page, r
}

func readFrom(t *testing.T, r io.ReaderAt, off int) string {
	var text bytes.Buffer
	_, err := text.ReadFrom(io.NewSectionReader(r, int64(off), 1<<40))
	require.NoError(t, err)
	return text.String()
}

func appendTo(t *testing.T, file, text string) {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	_, err = f.WriteString(text)
	require.NoError(t, err)
	require.NoError(t, f.Close())
}
