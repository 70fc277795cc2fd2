package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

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

// render gives the text of a session named s, with no store.
func render(t testing.TB, stored string) string {
	var text strings.Builder
	require.NoError(t, writeText(&text, strings.NewReader(stored), int64(len(stored)), "s"))
	return text.String()
}

// turns is render without the top of the page.
func turns(t testing.TB, stored string) string {
	_, text, found := strings.Cut(render(t, header+stored), modelsLabel)
	require.True(t, found)
	return text[modelsRoom+2:]
}

// blanked is text without the list of models, which a follower reads too early.
func blanked(text string) string {
	top, rest, found := strings.Cut(text, modelsLabel)
	if !found {
		return text
	}
	return top + modelsLabel + strings.Repeat(" ", modelsRoom) + rest[modelsRoom:]
}

type fixture struct {
	t       *testing.T
	dir     string
	catalog *sessions.Catalog
	*Library
}

func newFixture(t *testing.T) *fixture {
	dir := t.TempDir()
	st, err := store.Open(dir, store.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = st.Close() })
	catalog := sessions.NewCatalog(st, blobstore.New(st))
	return &fixture{t, dir, catalog, New(catalog)}
}

// add makes a session that holds exactly these bytes, and returns its file.
func (f *fixture) add(id, stored string) string {
	s, err := f.catalog.Create(id)
	require.NoError(f.t, err)
	file := filepath.Join(f.dir, "sessions", s.File())
	require.NoError(f.t, os.WriteFile(file, []byte(stored), 0o600))
	return file
}

func (f *fixture) names() (names []string) {
	projects, err := f.Projects()
	require.NoError(f.t, err)
	for _, p := range projects {
		files, err := f.Files(p.Name)
		require.NoError(f.t, err)
		for _, file := range files {
			names = append(names, p.Name+"/"+file.Name)
		}
	}
	return names
}

// open opens the only session.
func (f *fixture) open() (*Document, *Reader) {
	names := f.names()
	require.Len(f.t, names, 1)
	doc, err := f.Lookup(filepath.Dir(names[0]), filepath.Base(names[0]))
	require.NoError(f.t, err)
	r, err := doc.Open()
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = r.Close() })
	return doc, r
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

// writeText renders twice, since the top names the models of the whole session.
func writeText(w io.Writer, stored io.ReaderAt, size int64, session string) error {
	var all models
	err := eachChunk(stored, size, session, func(p *renderer) error {
		all = p.models
		return nil
	})
	if err != nil {
		return err
	}
	return eachChunk(stored, size, session, func(p *renderer) error {
		all.fill(p.out, p.text-int64(len(p.out)))
		_, err := w.Write(p.out)
		return err
	})
}

func eachChunk(stored io.ReaderAt, size int64, session string, use func(*renderer) error) error {
	for p := (renderer{session: session}); p.stored < size; {
		before := p.stored
		if _, err := p.render(stored, size); err != nil || p.stored == before {
			return err
		}
		if err := use(&p); err != nil {
			return err
		}
	}
	return nil
}
