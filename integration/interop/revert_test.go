//go:build interop

package interop

import (
	_ "embed"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

//go:embed testdata/revert.cjs
var revertScript string

func TestCodexThreadRenamedRevertedAndArchived(t *testing.T) {
	m, u := newUser(t, codex)
	chat := u.start("user-says-first", screenshot(t, 1, 200))
	id := codexID(u.newSession(nil))
	node := *u
	node.program = slices.Concat([]string{"node", "-e", revertScript}, u.program)
	for _, round := range []string{"one", "two"} {
		u.turn(codex.resume("user-says-undone" + round))
		node.run(args(id, "Name "+round))
		u.continues(&chat, "user-says-kept"+round, codex.resume("user-says-kept"+round))
	}
	require.Len(t, u.sessions(), 3)
	m.CLI("import", "codex")
	u.run(args("archive", id))
	m.CLI("import", "codex")

	found := onlyConversation(t, m)
	assert.Equal(t, id, found.ID)
	assert.Equal(t, "Name two", found.Title)
	page := m.Sh("cat " + found.Page)
	for _, prompt := range []string{"first", "undoneone", "keptone", "undonetwo", "kepttwo"} {
		assert.Equal(t, 1, strings.Count(page, "\nuser-says-"+prompt+"\n"), prompt)
	}
	assert.Equal(t, 2, strings.Count(page, "\n## Branch"))
	assert.EqualValues(t, 5*7, ourTotals(t, m).Output, "each response counts once")

	require.NoError(t, os.RemoveAll(filepath.Join(u.home, ".codex/archived_sessions")))
	u.resumes(m, &chat, "user-says-back", "agentfs resume "+id)
}

// A fork has only a reference to its parent's turns.
func TestCodexForkResumesWithoutItsParent(t *testing.T) {
	m, u := newUser(t, codex)
	chat := u.start("user-says-first", screenshot(t, 1, 200))
	parent := u.newSession(nil)
	u.continues(&chat, "user-says-forked", codex.fork("user-says-forked", parent))
	id := codexID(u.newSession([]string{parent}))
	m.CLI("import", "codex")
	require.NoError(t, os.RemoveAll(u.transcripts))
	u.resumes(m, &chat, "user-says-back", "agentfs resume "+id)
}
