package adopt

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/files"
	"agentfs/core/store"
)

// setting is a record without an id, which agents repeat.
const setting = `{"type":"permission-mode"}` + "\n"

func turns(from, to int) (text string) {
	for n := from; n <= to; n++ {
		text += fmt.Sprintf(`{"uuid":"u%d","text":"turn %d"}`+"\n", n, n)
	}
	return text
}

func (m *machine) importText(text string) Tally {
	m.t.Helper()
	m.write(projects+"s.jsonl", text)
	return m.importClaude()
}

func (m *machine) assertStored(text string) {
	m.t.Helper()
	assert.Equal(m.t, map[string]string{"s.jsonl": text}, m.stored("claude-projects"))
}

// editStored changes the stored transcript in place. It keeps the mtime, as redact does.
func (m *machine) editStored(text string) {
	m.t.Helper()
	tree, name := m.tree(), "claude-projects/s.jsonl"
	_, before, err := tree.Root().Lookup(m.t.Context(), name)
	require.NoError(m.t, err)
	require.NoError(m.t, tree.Root().Unlink(m.t.Context(), name, nil))
	m.appendStored(name, text)
	node, findErr := tree.Find(m.t.Context(), name)
	require.NoError(m.t, findErr)
	require.NoError(m.t, node.SetAttr(m.t.Context(), files.Change{Mtime: before.Mtime}))
}

// loseLastImport runs an import, and then puts this machine's state back, as a kill would leave it.
func (m *machine) loseLastImport(run func()) {
	m.t.Helper()
	require.NoError(m.t, exec.Command("cp", "-a", m.path(".local"), m.path("saved")).Run())
	run()
	require.NoError(m.t, os.RemoveAll(m.path(".local")))
	require.NoError(m.t, os.Rename(m.path("saved"), m.path(".local")))
}

func TestARecreatedSourceContinuesItsTranscript(t *testing.T) {
	old := setting + turns(1, 300)
	for name, between := range map[string]func(*machine){
		"at once":   func(*machine) {},
		"removed":   func(m *machine) { require.NoError(m.t, os.Remove(m.path(projects+"s.jsonl"))); m.importClaude() },
		"emptied":   func(m *machine) { m.importText("") },
		"a setting": func(m *machine) { m.importText(setting) },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.importText(old)
			between(m)
			m.loseLastImport(func() { m.importText(setting + turns(301, 301)) })
			m.importText(setting + turns(301, 302) + setting)
			m.importText(setting + turns(301, 302) + setting + setting)
			again := m.options()
			again.Again = true
			m.importWith("claude", again)
			m.assertStored(old + setting + turns(301, 302) + setting + setting)
		})
	}
}

func TestABlankSourceReplacesNothing(t *testing.T) {
	text := turns(1, 3)
	for _, blank := range []string{"", strings.Repeat("\x00", len(text)), strings.Repeat("\x00", 4096)} {
		m := newMachine(t)
		m.write(projects+"MEMORY.md", "notes")
		m.importText(text)
		m.write(projects+"MEMORY.md", blank)
		m.importText(blank)
		assert.ElementsMatch(t, []string{m.path(projects+"MEMORY.md") + emptiedNote, m.path(projects+"s.jsonl") + emptiedNote}, m.warnings)
		m.importText(blank + turns(4, 4))
		assert.Equal(t, map[string]string{"MEMORY.md": "notes", "s.jsonl": turns(1, 4)}, m.stored("claude-projects"))
	}
}

func TestARewriteThatLosesLinesIsKeptBeside(t *testing.T) {
	for name, rewritten := range map[string]string{
		"most are gone": turns(1, 1) + turns(11, 11),
		"a hole":        turns(1, 4) + strings.Repeat("\x00", 50) + turns(7, 10),
	} {
		m := newMachine(t)
		m.importText(turns(1, 10))
		m.importText(rewritten)
		assert.Equal(t, map[string]string{"s.jsonl": turns(1, 10), "s.conflict-1.jsonl": rewritten}, m.stored("claude-projects"), name)
	}
}

func TestARewriteOfEveryLineReplaces(t *testing.T) {
	m := newMachine(t)
	m.importText(turns(1, 10))
	rewritten := strings.ReplaceAll(turns(1, 10), "turn", "step")
	m.importText(rewritten)
	m.assertStored(rewritten)
}

func TestAnEditOfTheStoredCopyLasts(t *testing.T) {
	const secret = `{"uuid":"s","text":"hunter2"}` + "\n"
	for name, c := range map[string]struct{ source, edited string }{
		"a line removed":     {turns(1, 2) + secret + turns(3, 3), turns(1, 3)},
		"the last removed":   {turns(1, 3) + secret, turns(1, 3)},
		"the last LF too":    {turns(1, 3) + secret, strings.TrimSuffix(turns(1, 3), "\n")},
		"the same size":      {secret + turns(1, 3), strings.Replace(secret, "hunter2", "*******", 1) + turns(1, 3)},
		"everything removed": {secret, ""},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.importText(c.source)
			m.editStored(c.edited)
			m.importText(c.source)
			m.assertStored(c.edited)
			m.loseLastImport(func() { m.importText(c.source + turns(4, 5)[:40]) })
			m.importText(c.source + turns(4, 5))
			m.importText(c.source + turns(4, 6))
			if c.edited != "" && !strings.HasSuffix(c.edited, "\n") {
				c.edited += "\n"
			}
			m.assertStored(c.edited + turns(4, 6))
		})
	}
}

// A power cut can keep appended lines and lose their blobs, or leave NULs in their place.
func TestAnImportAfterAPowerCutMakesNoConflict(t *testing.T) {
	m := newMachine(t)
	text := turns(1, 3) + `{"data":"` + base64.StdEncoding.EncodeToString(bytes.Repeat([]byte("PNG"), 30_000)) + "\"}\n"
	m.write(projects+"out.log", "one\n")
	m.importText(turns(1, 3))
	m.loseLastImport(func() { m.importText(text) })
	blobs, _ := filepath.Glob(m.store + "/.agentfs/files-blobs/*")
	require.Len(t, blobs, 1)
	require.NoError(t, os.Truncate(blobs[0], 0))
	m.write(projects+"out.log", "one\ntwo\n")
	m.appendStored("claude-projects/out.log", "\x00\x00\x00\x00")

	assert.Empty(t, m.importClaude().Diverged)
	assert.Equal(t, map[string]string{"s.jsonl": text, "out.log": "one\ntwo\n"}, m.stored("claude-projects"))
}

func TestWaitingLinesComeBeforeAWriteAfterAFullDisk(t *testing.T) {
	m := newMachine(t)
	var full atomic.Bool
	f := m.fallback(store.Options{Intercept: func(op, _ string) error {
		if op == "write" && full.Load() {
			return syscall.ENOSPC
		}
		return nil
	}})
	m.appendStored("top/s.jsonl", turns(1, 1))
	m.write("covered/s.jsonl", turns(2, 300))
	full.Store(true)
	require.ErrorIs(t, f.Merge(t.Context()), syscall.ENOSPC)
	assert.ErrorIs(t, f.BeforeWrite(t.Context(), "s.jsonl"), syscall.ENOSPC)
	assert.NoError(t, f.BeforeWrite(t.Context(), "other.jsonl"))
	full.Store(false)
	require.NoError(t, f.BeforeWrite(t.Context(), "s.jsonl"))
	assert.Equal(t, turns(1, 300), m.stored("top")["s.jsonl"])
}
