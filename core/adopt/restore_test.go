package adopt

import (
	"os"
	"strings"
	"testing"

	"agentfs/core/adopt/internal/merge"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// mirror builds in to.restoring-from-agentfs the copy of from/, as a restore does of a store.
func (m *machine) mirror() {
	m.t.Helper()
	r := restoration{AdoptionState: &AdoptionState{path: m.path("to")}}
	require.NoError(m.t, withListing(m.path("from"), func(all *merge.Listing) error { return r.copyOut(m.t.Context(), all) }))
}

// copies returns the content of files in the copy, and how many inodes they are.
func (m *machine) copies(names ...string) (contents []string, inodes int) {
	m.t.Helper()
	seen := map[uint64]bool{}
	for _, name := range names {
		path := m.path("to.restoring-from-agentfs/" + name)
		data, err := os.ReadFile(path)
		require.NoError(m.t, err)
		var info unix.Stat_t
		require.NoError(m.t, unix.Stat(path, &info))
		contents, seen[info.Ino] = append(contents, string(data)), true
	}
	return contents, len(seen)
}

func TestRestoreAdvisesARepairOnce(t *testing.T) {
	m := newMachine(t)
	m.importText(turns(1, 3))
	stored, err := os.OpenFile(m.store+"/.agentfs/files/claude-projects/s.jsonl", os.O_WRONLY, 0)
	require.NoError(t, err)
	defer stored.Close()
	_, err = stored.WriteAt([]byte("!!!!"), 25)
	require.NoError(t, err)

	all, err := merge.Scan(m.open().top(t.Context(), "claude-projects"))
	require.NoError(t, err)
	r := restoration{AdoptionState: &AdoptionState{path: m.path("to")}}
	err = r.copyOut(t.Context(), all)
	require.ErrorContains(t, err, "stays adopted")
	assert.Equal(t, 1, strings.Count(err.Error(), "fsck --repair"), err.Error())
}

func newMirroredLinks(t *testing.T) *machine {
	m := newMachine(t)
	m.write("from/a", "alone")
	m.write("from/b", "linked")
	require.NoError(t, os.Link(m.path("from/b"), m.path("from/c")))
	m.mirror()
	return m
}

func TestMirroringAgainFollowsChangedLinks(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(m *machine)
		contents []string
		inodes   int
	}{
		"rewritten": {func(m *machine) { m.write("from/b", "new") }, []string{"alone", "new", "new"}, 2},
		"separated": {func(m *machine) {
			require.NoError(m.t, os.Remove(m.path("from/c")))
			m.write("from/c", "linked")
		}, []string{"alone", "linked", "linked"}, 3},
		"linked to another": {func(m *machine) {
			require.NoError(m.t, os.Remove(m.path("from/c")))
			require.NoError(m.t, os.Link(m.path("from/a"), m.path("from/c")))
		}, []string{"alone", "linked", "alone"}, 2},
		"joined": {func(m *machine) {
			require.NoError(m.t, os.Remove(m.path("from/a")))
			require.NoError(m.t, os.Link(m.path("from/b"), m.path("from/a")))
		}, []string{"linked", "linked", "linked"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMirroredLinks(t)
			c.change(m)
			m.mirror()
			contents, inodes := m.copies("a", "b", "c")
			assert.Equal(t, c.contents, contents)
			assert.Equal(t, c.inodes, inodes)
		})
	}
}
