package integration

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/fs"
	"agentfs/fs/service"
	"agentfs/integration/harness"
)

func readStatus(t *testing.T, m *harness.FS, wantCode int) (status service.Status) {
	t.Helper()
	r := m.TryCLI("status", "--json")
	require.Equal(t, wantCode, r.Code, r.Stdout+r.Stderr)
	require.NoError(t, json.Unmarshal([]byte(r.Stdout), &status))
	return status
}

// withAdoptedDirs has $P adopted in place and $L by a link, each with old/a.jsonl.
func withAdoptedDirs(t *testing.T) (m *harness.FS, inPlace string) {
	t.Helper()
	m = harness.New(t, harness.Options{})
	inPlace = filepath.Join(m.Work, awkwardName, "projects")
	m.Env = []string{"CLAUDE_CONFIG_DIR=" + filepath.Dir(inPlace), "P=" + inPlace, "L=" + filepath.Join(m.Work, "linked")}
	m.Start()
	m.Sh(`for dir in "$P" "$L"; do mkdir -p "$dir/old"; echo '{"n":1}' > "$dir/old/a.jsonl"; done
		agentfs adopt claude; agentfs adopt "$L"`)
	return m, inPlace
}

func TestWatcherLetsWritesFallBack(t *testing.T) {
	m, inPlace := withAdoptedDirs(t)
	m.Sh(`for dir in "$P" "$L"; do mkdir -p "$dir/new/tmp"; mv "$dir/new/tmp" "$dir/new/renamed"; done`)
	m.Kill()
	assertNotMounted(t, m.Dir)
	assertNotMounted(t, inPlace)
	m.Sh(`for dir in "$P" "$L"; do echo '{"n":2}' >> "$dir/old/a.jsonl"; echo '{"n":3}' > "$dir/new/renamed/b.jsonl"; done`)

	status := readStatus(t, m, 1)
	require.Len(t, status.Directories, 2)
	for _, dir := range status.Directories {
		assert.Equal(t, service.DirectoryStatus{Path: dir.Path, Name: dir.Name, Kind: dir.Kind, WaitingFiles: 2, WaitingBytes: 16}, dir)
	}
	text := m.TryCLI("status").Stdout
	assert.Equal(t, 2, strings.Count(text, "not served, 2 files (16 B) waiting to be merged"), text)
	assert.Equal(t, 1, strings.Count(text, "Run: agentfs mount --daemon "+m.Dir+"\n"), text)

	m.Sh(status.Problems[0].Run)
	assert.Equal(t, strings.Repeat("{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n", 2), m.Sh(`cat {"$P","$L"}/{old/a,new/renamed/b}.jsonl`))
	for _, dir := range readStatus(t, m, 0).Directories {
		assert.Equal(t, service.DirectoryStatus{Path: dir.Path, Name: dir.Name, Kind: dir.Kind, Served: true}, dir)
	}
	m.CLI("unmount")
}

func TestDeadAdoptedMountsAreCleared(t *testing.T) {
	m, inPlace := withAdoptedDirs(t)
	m.CLI("unmount", "--dead")
	assertMounted(t, inPlace, m.Store)
	for _, clear := range [][]string{{"unmount", "--dead"}, {"unmount"}} {
		m.KillWithWatcher()
		assert.Equal(t, service.Dead, readStatus(t, m, 1).Mounts[0].State)
		m.CLI(clear...)
		assertNotMounted(t, m.Dir)
		assertNotMounted(t, inPlace)
		m.Start()
	}
	m.KillWithWatcher()
	m.Start()
	assertMounted(t, inPlace, m.Store)
}

func TestStatusOfAStuckMount(t *testing.T) {
	m, inPlace := withAdoptedDirs(t)
	require.NoError(t, syscall.Kill(m.Pid(), syscall.SIGSTOP))
	defer m.Kill()
	status := readStatus(t, m, 1)
	assert.Equal(t, service.Stuck, status.Mounts[0].State)
	require.Len(t, status.Problems, 2)
	assert.Contains(t, m.TryCLI("restart").Stderr, "no answer")

	r := m.Command("sh", "-c", status.Problems[0].Run+" >/dev/null 2>&1")
	require.NoError(t, r.Run())
	assert.Empty(t, readStatus(t, m, 0).Problems)
	assertMounted(t, inPlace, m.Store)
}

func TestStatusShowsWarnings(t *testing.T) {
	m, _ := withAdoptedDirs(t)
	m.ShFails(`mkfifo "$P/$(printf 'a\033[2J')"`)
	text := m.CLI("status")
	assert.Regexp(t, `Warning +\d{4}-.* mknod refused path="files/claude-projects/a.*FIFOs`, text)
	assert.NotContains(t, text, "\x1b")
}

func TestUnmountTakesAdoptedDirectoriesAlong(t *testing.T) {
	m, inPlace := withAdoptedDirs(t)
	assert.Regexp(t, `(?s)projects is busy: bash \(process \d+\).*--force`, m.ShFails(`cd "$WORK"; exec 3>>"$P/old/a.jsonl"; agentfs unmount 3>&-; true`))
	assertMounted(t, m.Dir, m.Store)
	assertMounted(t, inPlace, m.Store)

	m.CLI("unmount", inPlace)
	assertNotMounted(t, inPlace)
	assert.Len(t, readStatus(t, m, 1).Problems, 1)
	require.NoError(t, fs.Reload(m.Dir))
	assertMounted(t, inPlace, m.Store)

	m.CLI("unmount")
	assertNotMounted(t, inPlace)
	assert.Equal(t, 0, m.Wait())
}

func TestDirectoryInPlaceOutlastsItsRemovalFromTheStore(t *testing.T) {
	m, _ := withAdoptedDirs(t)
	assert.Equal(t, "new\n1\n", m.Sh(`rm -r files/claude-projects; mkdir "$P/new"; ls files/claude-projects; stat -c %i "$P"`))
}

func TestAnotherMountTakesOverInPlace(t *testing.T) {
	m, inPlace := withAdoptedDirs(t)
	m.Sh(`cd "$WORK"; agentfs mount --daemon read-only --read-only; agentfs mount --daemon second`)
	m.Stop()
	harness.Eventually(t, "the second mount serves it", func() bool { return fs.IsMounted(inPlace) })
	assert.Equal(t, "{\"n\":1}\n", m.Sh(`cat "$P/old/a.jsonl"`))
	m.CLI("unmount", "second")
	assertNotMounted(t, inPlace)
}

func TestUsingHistoryImportsFollowedDirectories(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir -p ~/.claude/projects/p; echo '{"n":1}' > ~/.claude/projects/p/a.jsonl; agentfs import --follow claude`)
	assert.True(t, readStatus(t, m, 0).Directories[0].Served)
	m.Sh(`echo '{"n":2}' >> ~/.claude/projects/p/a.jsonl`)
	harness.Eventually(t, "the line is imported", func() bool {
		return m.Sh(`ls history > /dev/null; cat files/claude-projects/p/a.jsonl`) == "{\"n\":1}\n{\"n\":2}\n"
	})
	m.CLI("import", "--unfollow", "claude")
	assert.Empty(t, readStatus(t, m, 0).Directories)
}
