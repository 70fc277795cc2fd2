package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// adoptedCodex adopts a Codex home with an awkward name. Its index, $INDEX, has
// two sessions by their paths in the mount, one by way of the link, and one of
// another directory. It returns the rows as they are once no path has the mount.
func adoptedCodex(t *testing.T, indexElsewhere bool) (m *harness.FS, want string) {
	t.Helper()
	m = harness.Mount(t, harness.Options{})
	home := filepath.Join(m.Work, "files/codex-sessions/Zoë's [100%]")
	m.Env = []string{"CODEX_HOME=" + home, "CODEX_SQLITE_HOME=", "INDEX=" + home + "/state_5.sqlite"}
	if indexElsewhere {
		m.Env = append(m.Env, "CODEX_SQLITE_HOME="+m.Work, "INDEX="+m.Work+"/state_5.sqlite")
	}
	m.Sh(`mkdir -p "$CODEX_HOME/sessions"; agentfs adopt codex "$MNT"
		sqlite3 "$INDEX" "PRAGMA journal_mode = wal; CREATE TABLE threads (rollout_path TEXT); INSERT INTO threads VALUES
			('$MNT/files/codex-sessions/2026/a.jsonl'), ('$MNT/files/codex-archived_sessions/b.jsonl'),
			('` + strings.ReplaceAll(home, "'", "''") + `/sessions/c.jsonl'), ('$MNT/files/codex-sessions-2/d.jsonl')"`)
	return m, home + "/sessions/2026/a.jsonl\n" + home + "/archived_sessions/b.jsonl\n" + home + "/sessions/c.jsonl\n" +
		m.Path("files/codex-sessions-2/d.jsonl") + "\n"
}

const listCodexIndex = `sqlite3 "$INDEX" 'SELECT rollout_path FROM threads'`

func TestCodexIndexFollowsTheLink(t *testing.T) {
	for name, indexElsewhere := range map[string]bool{"restore": false, "restore with CODEX_SQLITE_HOME": true} {
		t.Run(name, func(t *testing.T) {
			m, want := adoptedCodex(t, indexElsewhere)
			m.Stop()
			m.CLI("restore", "codex")
			assert.Equal(t, want, m.Sh(listCodexIndex))
		})
	}
	t.Run("another mountpoint", func(t *testing.T) {
		m, want := adoptedCodex(t, false)
		m.Stop()
		moved := m.Second()
		moved.CLI("adopt", "codex", moved.Dir)
		assert.Equal(t, want, m.Sh(listCodexIndex))
	})
}

func TestRestoreWithoutSqliteSaysWhatToRun(t *testing.T) {
	m, want := adoptedCodex(t, false)
	r := m.Try(`PATH=$(dirname "$(command -v agentfs)") agentfs restore codex; test -d "$CODEX_HOME/sessions"; test ! -L "$CODEX_HOME/sessions"`)
	require.Zero(t, r.Code, r.Stderr)
	require.NotEqual(t, want, m.Sh(listCodexIndex))
	for warning := range strings.Lines(r.Stderr) {
		_, update, found := strings.Cut(warning, "state_5.sqlite with sqlite3 and run: ")
		require.True(t, found, warning)
		m.Env = append(m.Env, "UPDATE="+update)
		m.Sh(`sqlite3 "$INDEX" "$UPDATE"`)
	}
	assert.Equal(t, want, m.Sh(listCodexIndex))
}
