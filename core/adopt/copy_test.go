package adopt

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// mirror copies from/ to to/, and calls during between the steps.
func (m *machine) mirror(during func()) {
	m.t.Helper()
	src := plainDir(m.path("from"))
	all, err := scan(src)
	require.NoError(m.t, err)
	require.NoError(m.t, (&copier{src: src, to: m.path("to"), all: all, progress: func(int64, int64) { during() }}).mirror())
}

// copies returns the content of files in to/, and how many inodes they are.
func (m *machine) copies(names ...string) (contents []string, inodes int) {
	m.t.Helper()
	seen := map[uint64]bool{}
	for _, name := range names {
		data, err := os.ReadFile(m.path("to/" + name))
		require.NoError(m.t, err)
		info, err := plainDir(m.path("to")).stat(name)
		require.NoError(m.t, err)
		contents, seen[info.Inode] = append(contents, string(data)), true
	}
	return contents, len(seen)
}

func newMirroredLinks(t *testing.T) *machine {
	m := newMachine(t)
	m.write("from/a", "alone")
	m.write("from/b", "linked")
	require.NoError(t, os.Link(m.path("from/b"), m.path("from/c")))
	m.mirror(func() {})
	return m
}

// A restore that is run again may be killed while its copy is all that the user can see.
func TestMirroringAgainKeepsEveryNameThroughout(t *testing.T) {
	m, steps := newMirroredLinks(t), 0
	m.mirror(func() {
		steps++
		contents, inodes := m.copies("a", "b", "c")
		assert.Equal(t, []string{"alone", "linked", "linked"}, contents)
		assert.Equal(t, 2, inodes)
	})
	assert.NotZero(t, steps)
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
			m.mirror(func() {})
			contents, inodes := m.copies("a", "b", "c")
			assert.Equal(t, c.contents, contents)
			assert.Equal(t, c.inodes, inodes)
		})
	}
}
