package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

func TestSearchFindsAConversationOnce(t *testing.T) {
	cases, err := filepath.Abs("../core/history/testdata/cases")
	require.NoError(t, err)
	m := harness.Mount(t, harness.Options{Env: []string{"CASES=" + cases}})
	hits := func(args ...string) int {
		return strings.Count(m.CLI(append([]string{"search", "--json"}, args...)...), `"transcript"`)
	}
	use := func(name string) { m.Sh(`rm -rf files/*; cp -R "$CASES"/` + name + `/. files/`) }

	use("codex-reverted")
	m.Sh(`cp -R files/codex files/codex-again`)
	assert.Equal(t, 1, hits("walrus", "pelican"))
	assert.Equal(t, "2026-03-04_plan-the-walrus-migration_00000011.md\n", m.Sh(`ls history/shop`))
	assert.Equal(t, m.Sh(`cat history/shop/*`), m.CLI("show", "019e0000-0001-7000-8000-000000000011"))
	assert.Equal(t, 6, assertLinksOpen(t, m.Path("history/shop/2026-03-04_plan-the-walrus-migration_00000011.md")))

	use("claude-fork")
	assert.Equal(t, 1, hits("sorts"))
	assert.Equal(t, 1, hits("walrus"))

	use("claude-typed-markers")
	assert.Equal(t, 1, hits("--role", "user", "walrus", "heron", "pelican"))

	use("claude-plan")
	assert.Equal(t, 1, hits("--role", "user", "round half to even"))
}

func TestAWorkingDirectoryInTheMountHangsNothing(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(historyShell + `
		mkdir "$WORK/linked"
		echo "gitdir: /w/shop/.git/worktrees/linked" > "$WORK/linked/.git"
		ln -s "$PWD/history/shop" "$WORK/alias"
		{ header "$PWD/history/shop/inside"; say user One; } > files/1.jsonl
		{ header "$WORK/alias"; say user Two; } > files/2.jsonl
		{ header "$WORK/linked"; say user Three; } > files/3.jsonl`)
	// A lookup that waited for the mount would time out, and the worktree's would not be tried.
	assert.Equal(t, "alias\ninside\nshop\n", m.Sh(`ls history`))
}
