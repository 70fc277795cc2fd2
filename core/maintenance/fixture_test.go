package maintenance

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/repo"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// fixture is a store with a writer, which stands for a live mount.
type fixture struct {
	*testing.T
	dir     string
	repo    *repo.Repo
	store   *store.Store
	catalog *sessions.Catalog
}

type hook = func(op, path string) error

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return (&fixture{T: t, dir: t.TempDir()}).writer(nil)
}

// writer returns another writer on the store, as another process would be.
func (f *fixture) writer(intercept hook) *fixture {
	r := f.open(store.Options{Intercept: intercept})
	return &fixture{f.T, f.dir, r, r.Store, r.Sessions}
}

func (f *fixture) open(opts store.Options) *repo.Repo {
	r, err := repo.Open(f.dir, opts)
	require.NoError(f, err)
	f.Cleanup(func() { _ = r.Close() })
	return r
}

func (f *fixture) readOnly() *repo.Repo { return f.open(store.Options{ReadOnly: true}) }

func (f *fixture) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fixture) write(name, content string) {
	require.NoError(f, os.MkdirAll(filepath.Dir(f.path(name)), 0o700))
	require.NoError(f, os.WriteFile(f.path(name), []byte(content), 0o600))
}

func image(seed string) []byte { return bytes.Repeat([]byte(seed+";"), 10_000) }

func hashOf(seed string) string { return blobstore.Sum(image(seed)).String() }

func ref(seed string) string { return "blob:sha256:" + hashOf(seed) }

func lineWith(data string) string {
	return `{"content":[{"type":"image","data":"` + data + `"}]}` + "\n"
}

func imageLine(seed string) string { return lineWith(base64.StdEncoding.EncodeToString(image(seed))) }

// blob stores an image that nothing names, and returns its path.
func (f *fixture) blob(seed string) string {
	f.write("blobs/"+hashOf(seed), string(image(seed)))
	return "blobs/" + hashOf(seed)
}

func (f *fixture) session(id string, lines ...string) *sessions.Session {
	s, err := f.catalog.New(id, "/srv/a")
	require.NoError(f, err)
	require.NoError(f, appendTo(s, strings.Join(lines, "")))
	return s
}

func appendTo(s *sessions.Session, text string) error {
	h, err := s.Transcript().Open(context.Background(), os.O_WRONLY|os.O_APPEND)
	if err != nil {
		return err
	}
	defer h.Close()
	_, err = h.Pwrite(context.Background(), []byte(text), transcript.End)
	return err
}

// file writes a file in files/, and leaves it open.
func (f *fixture) file(name, content string) (*files.Tree, *files.File) {
	tree, err := files.Open(f.store)
	require.NoError(f, err)
	file, _, err := tree.Root().OpenChild(f.Context(), name, os.O_RDWR|os.O_CREATE, 0o644)
	require.NoError(f, err)
	f.Cleanup(func() { _ = file.Close() })
	_, err = file.Pwrite(f.Context(), []byte(content), transcript.End)
	require.NoError(f, err)
	return tree, file
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}
