package adopt

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const projects = ".claude/projects/"

func TestImportFollowsOneSourceThroughItsChanges(t *testing.T) {
	m := newMachine(t)
	for i, step := range []struct {
		source, stored string
		want           Tally
	}{
		{"a\nb\n", "a\nb\n", Tally{Added: 1, Copied: 4}},
		{"a\nb\nc", "a\nb\nc", Tally{Updated: 1, Copied: 1}},
		{"a\nb\nc\n", "a\nb\nc\n", Tally{Updated: 1, Copied: 1}},
		{"a\n", "a\nb\nc\n", Tally{Unchanged: 1}},
		{"a\nx\n", "a\nx\n", Tally{Updated: 1, Copied: 4}},
		{"a\ny\n", "a\ny\n", Tally{Updated: 1, Copied: 4}},
	} {
		m.write(projects+"p/s.jsonl", step.source)
		assert.Equal(t, step.want, m.importClaude(), "step %d", i)
		assert.Equal(t, Tally{Unchanged: 1}, m.importClaude(), "step %d", i)
		assert.Equal(t, map[string]string{"p/s.jsonl": step.stored}, m.stored("claude-projects"), "step %d", i)
	}

	// After the agent's cleanup, the old name with only new lines is no rewrite.
	require.NoError(t, os.Remove(m.path(projects+"p/s.jsonl")))
	assert.Equal(t, Tally{}, m.importClaude())
	m.write(projects+"p/s.jsonl", "z\n")
	m.importClaude()
	assert.Equal(t, map[string]string{"p/s.jsonl": "a\ny\nz\n"}, m.stored("claude-projects"))
}

func TestTwoMachinesKeepBothVersions(t *testing.T) {
	a := newMachine(t)
	b := a.another()
	a.write(projects+"s.jsonl", "1\n")
	b.write(projects+"s.jsonl", "1\n")
	a.importClaude()
	assert.Equal(t, Tally{Unchanged: 1}, b.importClaude())

	a.write(projects+"s.jsonl", "1\na\n")
	b.write(projects+"s.jsonl", "1\nb\n")
	a.importClaude()
	assert.Equal(t, []string{"files/claude-projects/s.conflict-1.jsonl"}, b.importClaude().Diverged)

	a.write(projects+"s.jsonl", "1\na\na\n")
	b.write(projects+"s.jsonl", "1\nrewritten\n")
	a.importClaude()
	assert.Empty(t, b.importClaude().Diverged)
	want := map[string]string{"s.jsonl": "1\na\na\n", "s.conflict-1.jsonl": "1\nrewritten\n"}
	assert.Equal(t, want, a.stored("claude-projects"))

	require.NoError(t, os.RemoveAll(b.path(".local")))
	assert.Equal(t, Tally{Unchanged: 1}, b.importClaude(), "a machine that has lost its state finds its version")
	assert.Equal(t, want, a.stored("claude-projects"))
}

func TestARewriteSparesWhatWasWrittenInTheStore(t *testing.T) {
	m := newMachine(t)
	m.write(projects+"MEMORY.md", "one\n")
	m.importClaude()
	m.appendStored("claude-projects/MEMORY.md", "mine\n")
	m.write(projects+"MEMORY.md", "two\n")
	m.importClaude()
	assert.Equal(t, map[string]string{"MEMORY.md": "one\nmine\n", "MEMORY.conflict-1.md": "two\n"}, m.stored("claude-projects"))
}

func TestWhatWasRemovedStaysAwayUntilItChanges(t *testing.T) {
	m := newMachine(t)
	m.write(projects+"p/s.jsonl", "1\n")
	m.write(projects+"q/s.jsonl", "1\n")
	m.importClaude()
	for _, dir := range []string{"claude-projects/p", "claude-projects/q"} {
		require.NoError(t, m.tree().Root().Unlink(t.Context(), dir+"/s.jsonl", nil))
		require.NoError(t, m.tree().Root().Rmdir(t.Context(), dir, nil))
	}
	require.NoError(t, os.Chmod(m.path(projects+"p/s.jsonl"), 0o640))
	m.write(projects+"q/s.jsonl", "1\n2\n")
	m.importClaude()
	assert.Equal(t, map[string]string{"q/s.jsonl": "1\n2\n"}, m.stored("claude-projects"))
	_, _, err := m.tree().Root().Lookup(t.Context(), "claude-projects/p")
	assert.ErrorIs(t, err, os.ErrNotExist)

	again := m.options()
	again.Again = true
	assert.Equal(t, Tally{Added: 1, Unchanged: 1, Copied: 2}, m.importWith("claude", again).Tally)
}

func TestAStoreThatWasReplacedGetsEverything(t *testing.T) {
	m := newMachine(t)
	m.write(projects+"a.jsonl", "1\n")
	m.importClaude()
	require.NoError(t, exec.Command("cp", "-a", m.store, m.store+".backup").Run())
	m.write(projects+"b.jsonl", "2\n")
	m.importClaude()

	require.NoError(t, os.RemoveAll(m.store))
	require.NoError(t, os.Rename(m.store+".backup", m.store))
	assert.Equal(t, Tally{Added: 1, Unchanged: 1, Copied: 2}, m.importClaude())
	require.NoError(t, os.RemoveAll(m.store))
	assert.Equal(t, Tally{Added: 2, Copied: 4}, m.importClaude())
}

func TestAFileAndADirectoryOfOneName(t *testing.T) {
	a := newMachine(t)
	b := a.another()
	long := strings.Repeat("é", 125) + ".txt"
	for name, text := range map[string]string{"x": "file", "y/in": "dir", long: "a"} {
		a.write(projects+name, text)
	}
	for name, text := range map[string]string{"x/in": "dir", "y": "file", long: "b"} {
		b.write(projects+name, text)
	}
	a.importClaude()
	b.importClaude()
	assert.Equal(t, map[string]string{"x": "file", "x.conflict-1/in": "dir", "y/in": "dir", "y.conflict-1": "file",
		long: "a", strings.Repeat("é", 120) + ".conflict-1.txt": "b"}, a.stored("claude-projects"))
}

func TestMergersAtOnceExtendOnce(t *testing.T) {
	m := newMachine(t)
	opts := m.options()
	opts.As = "shared"
	for size := 1; size <= 3; size++ {
		text := strings.Repeat("line\n", 1000*size)
		var running sync.WaitGroup
		for source := range 4 {
			m.write(fmt.Sprint(source, "/s.jsonl"), text)
		}
		for source := range 4 {
			running.Go(func() {
				_, err := Import(t.Context(), m.store, Dir{Path: m.path(fmt.Sprint(source))}, opts)
				assert.NoError(t, err)
			})
		}
		running.Wait()
		require.Equal(t, map[string]string{"s.jsonl": text}, m.stored("shared"))
	}
}

func TestImportLeavesOutCredentials(t *testing.T) {
	m := newMachine(t)
	history := []string{".claude/projects/p/s.jsonl", ".codex/sessions/r.jsonl", "copy/sessions/s.jsonl", "notes/settings.json"}
	for _, name := range append([]string{".claude/.credentials.json", ".claude/settings.json", ".claude/shell-snapshots/s.sh", ".claude.json",
		".codex/auth.json", ".codex/config.toml", ".pi/agent/models.json", ".gemini/oauth_creds.json", ".copilot/config.json",
		"copy/auth.json", "copy/models.json"}, history...) {
		m.write("old/"+name, "text")
	}
	name := m.importWith(m.path("old"), m.options()).Name
	assert.Equal(t, history, slices.Sorted(maps.Keys(m.stored(name))))
	assert.Contains(t, m.warnings, "left out "+m.path("old/copy/auth.json")+": it may hold credentials")

	assert.Equal(t, "claude-projects", m.importWith(m.path("old/.claude"), m.options()).Name)
	assert.Equal(t, map[string]string{"p/s.jsonl": "text"}, m.stored("claude-projects"))
}

func TestNamesInFiles(t *testing.T) {
	m := newMachine(t)
	for _, dir := range []string{"a/work/logs", "b/work/logs", "own/dir"} {
		m.write(dir+"/f", dir)
	}
	_, _, mkdirErr := m.tree().Root().Mkdir(t.Context(), "own-dir", 0o700)
	require.NoError(t, mkdirErr)
	for range 2 {
		assert.Equal(t, "work-logs", m.importWith(m.path("a/work/logs"), m.options()).Name)
		assert.Equal(t, "work-logs-2", m.importWith(m.path("b/work/logs"), m.options()).Name)
		assert.Equal(t, "own-dir-2", m.importWith(m.path("own/dir"), m.options()).Name, "the user made own-dir")
	}
	other := m.another()
	other.write("work/logs/g", "")
	assert.Equal(t, "work-logs", other.importWith(other.path("work/logs"), other.options()).Name)
}

func TestAgentsDirectories(t *testing.T) {
	m := newMachine(t)
	t.Chdir(m.home)
	first := func(agent string) string {
		dirs, err := Dirs(agent)
		require.NoError(t, err)
		return strings.TrimPrefix(dirs[0].Path, m.home) + " " + dirs[0].name
	}
	m.write("g/.gemini/x", "")
	m.write("c/x", "")
	t.Setenv("GEMINI_CLI_HOME", m.path("g"))
	t.Setenv("COPILOT_HOME", "~/c")
	assert.Equal(t, "/g/.gemini/tmp gemini-tmp", first("gemini"))
	assert.Equal(t, "/c/session-state copilot-session-state", first("copilot"))

	m.write(".pi/agent/settings.json", "\ufeff{\r\n \"sessionDir\": \"~/set\"\r\n}\r\n")
	assert.Equal(t, "/set pi-sessions", first("pi"))
	t.Setenv("PI_CODING_AGENT_SESSION_DIR", m.path("variable/"))
	assert.Equal(t, "/variable pi-sessions", first("pi"))
	t.Setenv("PI_CODING_AGENT_SESSION_DIR", ".pi/sessions")
	_, err := Dirs("pi")
	assert.ErrorContains(t, err, "of each project")
	m.write(".pi/sessions/x", "")
	assert.Equal(t, "/.pi/sessions pi-sessions", first("pi"))
}

func TestImportDoesNotTakeAFallbackForHistory(t *testing.T) {
	m := newMachine(t)
	m.write("work/logs/s.jsonl", "1\n")
	parent, name := m.importWith(m.path("work"), m.options()).Name, m.importWith(m.path("work/logs"), m.options()).Name

	adoptedElsewhere := AdoptionState{path: m.path("work/logs"), Store: t.TempDir(), Name: name, InPlace: true}
	require.NoError(t, adoptedElsewhere.save(adopted))
	m.write("work/logs/s.jsonl", "2\n")
	_, err := Import(t.Context(), m.store, Dir{Path: m.path("work/logs"), name: name}, m.options())
	assert.ErrorContains(t, err, "which is not mounted")
	m.importWith(m.path("work"), m.options())
	assert.Equal(t, "1\n", m.stored(name)["s.jsonl"])
	assert.Equal(t, "1\n", m.stored(parent)["logs/s.jsonl"])
}

func TestImportReplacesAShortenedNoteAndADamagedCopy(t *testing.T) {
	m := newMachine(t)
	m.write(projects+"MEMORY.md", "keep\nremove\n")
	m.write(projects+"s.jsonl", "1\n")
	m.importClaude()
	m.write(projects+"MEMORY.md", "keep\n")
	stored, err := os.OpenFile(m.store+"/.agentfs/files/claude-projects/s.jsonl", os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = stored.WriteAt([]byte("!!"), 80)
	require.NoError(t, err)
	require.NoError(t, stored.Close())

	again := m.options()
	again.Again = true
	assert.Equal(t, Tally{Updated: 2, Copied: 7}, m.importWith("claude", again).Tally)
	assert.Equal(t, map[string]string{"MEMORY.md": "keep\n", "s.jsonl": "1\n"}, m.stored("claude-projects"))
}
