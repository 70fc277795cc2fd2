package adopt

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/files"
	"agentfs/core/redact"
)

const leaked = "sk-live-4f9a27c1"

func (m *machine) follow(agent string) {
	m.t.Helper()
	opts := m.options()
	opts.Follow = true
	dirs, err := ImportDirs([]string{agent}, opts.Warn)
	require.NoError(m.t, err)
	for _, dir := range dirs {
		_, err := Import(m.t.Context(), m.store, dir, opts)
		require.NoError(m.t, err)
	}
}

func (m *machine) catchUp() {
	m.t.Helper()
	require.NoError(m.t, CatchUp(m.t.Context(), m.store, slog.Default()))
}

func (m *machine) redact() {
	m.t.Helper()
	secret, err := redact.ParseSecret([]byte(leaked))
	require.NoError(m.t, err)
	_, err = redact.Run(m.t.Context(), m.open().Repo, secret, true)
	require.NoError(m.t, err)
}

func (m *machine) move(from, to string) {
	m.t.Helper()
	require.NoError(m.t, os.MkdirAll(filepath.Dir(m.path(to)), 0o700))
	require.NoError(m.t, os.Rename(m.path(from), m.path(to)))
}

func TestAMovedSourceRevivesNothing(t *testing.T) {
	text := turns(1, 2) + `{"text":"` + leaked + `"}` + "\n"
	redacted := strings.Replace(text, leaked, strings.Repeat("X", len(leaked)), 1)
	for agent, c := range map[string]struct{ from, to, storedFrom, storedTo string }{
		"claude": {projects + "a/s.jsonl", projects + "b/s.jsonl", "claude-projects/a/s.jsonl", "claude-projects/b/s.jsonl"},
		"codex":  {".codex/sessions/03/s.jsonl", ".codex/archived_sessions/s.jsonl", "codex-sessions/03/s.jsonl", "codex-archived_sessions/s.jsonl"},
	} {
		start := func(t *testing.T) *machine {
			m := newMachine(t)
			m.write(c.from, text)
			m.follow(agent)
			return m
		}
		t.Run(agent+" redacted", func(t *testing.T) {
			m := start(t)
			m.redact()
			m.move(c.from, c.to)
			m.loseLastImport(m.catchUp)
			m.catchUp()
			assert.Equal(t, map[string]string{c.storedTo: redacted}, m.stored("."))
			m.move(c.to, c.from)
			m.write(c.from, text+turns(3, 3))
			m.catchUp()
			assert.Equal(t, map[string]string{c.storedFrom: redacted + turns(3, 3)}, m.stored("."))
		})
		t.Run(agent+" removed", func(t *testing.T) {
			m := start(t)
			require.NoError(t, m.tree().Root().Unlink(t.Context(), c.storedFrom, nil))
			require.NoError(t, os.Chtimes(m.path(c.from), time.Now(), time.Now().Add(time.Hour)))
			m.catchUp()
			assert.Empty(t, m.stored("."), "touched")
			m.move(c.from, c.to)
			m.catchUp()
			assert.Empty(t, m.stored("."), "moved")
			m.write(c.to, text+turns(3, 3))
			m.catchUp()
			assert.Equal(t, map[string]string{c.storedTo: text + turns(3, 3)}, m.stored("."))
		})
		t.Run(agent+" another file of that name", func(t *testing.T) {
			m := start(t)
			m.move(c.from, c.to)
			m.write(c.to, turns(5, 15))
			m.catchUp()
			assert.Equal(t, map[string]string{c.storedFrom: text, c.storedTo: turns(5, 15)}, m.stored("."))
		})
	}
}

func TestComparingEveryFileKeepsARedaction(t *testing.T) {
	text := turns(1, 2) + `{"text":"` + leaked + `"}` + "\n"
	redacted := strings.Replace(text, leaked, strings.Repeat("X", len(leaked)), 1)
	m := newMachine(t)
	m.write(projects+"key.md", leaked)
	m.write(projects+"todo.md", "[X] one\n")
	m.importText(text)
	m.redact()
	again := m.options()
	again.Again = true
	assert.Equal(t, Tally{Unchanged: 3}, m.importWith("claude", again).Tally)

	require.NoError(t, os.RemoveAll(m.path(".local")))
	m.write(projects+"todo.md", "[ ] one\n")
	m.importText(text + turns(3, 3))
	m.importText(text + turns(3, 4))
	assert.Equal(t, map[string]string{
		"s.jsonl": redacted + turns(3, 4), "key.md": strings.Repeat("X", len(leaked)),
		"todo.md": "[X] one\n", "todo.conflict-1.md": "[ ] one\n",
	}, m.stored("claude-projects"))
}

func TestImportBringsBackWhatARepairLost(t *testing.T) {
	var lines strings.Builder
	lines.WriteString(`{"text":"` + leaked + `"}` + "\n")
	for n := range 20_000 {
		fmt.Fprintf(&lines, `{"uuid":"u%d","text":"%s"}`+"\n", n, rand.Text())
	}
	for _, how := range []string{"mtime kept", "mtime moved", "redacted"} {
		t.Run(how, func(t *testing.T) {
			m, name := newMachine(t), "claude-projects/s.jsonl"
			m.write(projects+"s.jsonl", lines.String())
			time.Sleep(50 * time.Millisecond) // so that the source's stamp is trusted
			m.follow("claude")
			if how == "redacted" {
				m.redact()
			}
			_, before, err := m.tree().Root().Lookup(t.Context(), name)
			require.NoError(t, err)
			onDisk := m.store + "/.agentfs/files/" + name
			data, err := os.ReadFile(onDisk)
			require.NoError(t, err)
			clear(data[len(data)/2:][:40*4096])
			require.NoError(t, os.WriteFile(onDisk, data, 0o600))
			_, err = m.tree().Repair(t.Context(), name)
			require.NoError(t, err)
			if how != "mtime moved" {
				node, findErr := m.tree().Find(t.Context(), name)
				require.NoError(t, findErr)
				require.NoError(t, node.SetAttr(t.Context(), files.Change{Mtime: before.Mtime}))
			}
			want := m.stored(".")[name]
			require.Less(t, len(want), lines.Len())
			if how != "redacted" {
				want = lines.String()
			}
			m.catchUp()
			stored := m.stored(".")
			assert.Len(t, stored, 1)
			assert.True(t, want == stored[name], "%d bytes, not %d", len(stored[name]), len(want))
		})
	}
}
