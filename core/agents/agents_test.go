package agents

import (
	"encoding/gob"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func scratchHome(t *testing.T) string {
	home, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for _, name := range []string{"XDG_STATE_HOME", "XDG_DATA_HOME", "PI_CODING_AGENT_DIR", "PI_CONFIG_DIR", "OMP_PROFILE", "PI_PROFILE"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	return home
}

func TestResumeCommand(t *testing.T) {
	assert.Equal(t, []string{"codex", "resume", "a b"}, Codex.ResumeCommand("a b"))
	assert.Equal(t, []string{"copilot", "--resume=1"}, Copilot.ResumeCommand("1"))
	assert.Equal(t, []string{"copilot", "--resume=2"}, Copilot.ResumeCommand("2"))
}

func TestOhMyPiHome(t *testing.T) {
	home := scratchHome(t)
	homeIs := func(want string) {
		t.Helper()
		got, err := OhMyPi.Home()
		require.NoError(t, err)
		assert.Equal(t, filepath.Join(home, want), got)
	}
	t.Setenv("XDG_DATA_HOME", home+"/data")
	homeIs(".omp/agent")
	require.NoError(t, os.MkdirAll(home+"/data/omp", 0o700))
	homeIs("data/omp")
	t.Setenv("PI_CODING_AGENT_DIR", home+"/moved")
	homeIs("moved")
	t.Setenv("OMP_PROFILE", "work")
	homeIs(".omp/profiles/work/agent")
	t.Setenv("PI_CONFIG_DIR", ".other")
	homeIs(".other/profiles/work/agent")
	require.NoError(t, os.MkdirAll(home+"/data/omp/profiles/work", 0o700))
	homeIs("data/omp/profiles/work")
}

func TestIsCredential(t *testing.T) {
	for _, name := range []string{".env", ".env.local", ".ENV", "prod.env", ".envrc", ".credentials.json", ".credentials.json.bak",
		"auth.json~", "#auth.json#", ".auth.json.swp", "auth (1).json", "auth copy.json", "auth.bak.json", ".claude.json.backup.17",
		".netrc", "_netrc", "id_rsa", "id_ed25519_work", "server.pem", "agent.db-wal", "oauth_creds.json"} {
		assert.True(t, IsCredential(name, false), name)
	}
	for _, name := range []string{"auth.jsonl", ".env.jsonl", "auth.md", "credentials.md", "environment.txt", ".environment",
		"author.json", "claude.json", "0.bash.log", "keys.md"} {
		assert.False(t, IsCredential(name, false), name)
	}
	assert.True(t, IsCredential(".ssh", true))
	assert.False(t, IsCredential("project.env", true), "a project's directory")
}

func TestTopOf(t *testing.T) {
	home := scratchHome(t)
	dir, err := RegistryDir()
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(dir, 0o700))
	for _, e := range []RegistryEntry{
		{Store: home, Path: "/u/.claude/projects", Name: "laptop", Agent: "claude", Adopted: true},
		{Store: home, Path: "/backup/.claude/projects", Name: "laptop", Agent: "claude"},
		{Store: home, Path: "/u/.codex/archived_sessions", Name: "old", Agent: "codex"},
		{Store: "/other", Path: "/u/.gemini/tmp", Name: "notes", Agent: "gemini"},
	} {
		f, err := os.Create(filepath.Join(dir, e.Key()+EntrySuffix))
		require.NoError(t, err)
		require.NoError(t, gob.NewEncoder(f).Encode(e))
		require.NoError(t, f.Close())
	}
	for name, want := range map[string]Top{
		"laptop.kept":          {Kept: true, Agent: Claude, Dir: "projects", Adopted: true},
		"old":                  {Agent: Codex, Dir: "archived_sessions"},
		"gemini-tmp-2":         {Agent: Gemini, Dir: "tmp"},
		"claude-work-projects": {Agent: Claude, Dir: "projects"},
		"notes":                {},
	} {
		assert.Equal(t, want, TopOf(home, name), name)
	}
}
