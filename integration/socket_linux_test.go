package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestSocketComesBackAfterItIsRemoved(t *testing.T) {
	m := harness.New(t, harness.Options{})
	// The path is longer than a socket's address may be.
	m.Env = []string{"XDG_STATE_HOME=" + m.Work + "/" + strings.Repeat("state", 20)}
	m.Start()
	m.Sh(`mkdir -p ~/.claude/projects; agentfs adopt claude`)
	pid := readStatus(t, m, 0).Mounts[0].Pid
	for range 2 {
		m.Sh(`rm "$XDG_STATE_HOME"/agentfs/run/*.sock; rmdir "$XDG_STATE_HOME"/agentfs/run`)
		status := readStatus(t, m, 0)
		assert.Equal(t, pid, status.Mounts[0].Pid)
		assert.True(t, status.Directories[0].Served)
	}
	assert.Equal(t, "700\n", m.Sh(`stat -c %a "$XDG_STATE_HOME"/agentfs/run`))

	m.Env = nil
	assert.Equal(t, pid, readStatus(t, m, 0).Mounts[0].Pid, "from a shell with another state directory")
}

func TestPortableSourceFitsMacFUSE(t *testing.T) {
	m := harness.New(t, harness.Options{Portable: true})
	m.Store = m.Work + "/" + strings.Repeat("store", 20)
	m.Start()
	m.Sh(`mkdir -p ~/.claude/projects; agentfs adopt claude`)
	sources := strings.Fields(m.Sh(`awk -v a="$MNT" -v b="$HOME/.claude/projects" '$2 == a || $2 == b { print $1 }' /proc/mounts`))
	assert.Len(t, sources, 2)
	for _, source := range sources {
		assert.LessOrEqual(t, len(source), 89, source)
	}
	assert.True(t, readStatus(t, m, 0).Directories[0].Served)
	m.Sh(`cd /; agentfs unmount`)
	assert.Equal(t, 0, m.Wait())
	assert.Empty(t, m.Sh(`cd /; grep -F "$HOME" /proc/mounts || true`))
}
