//go:build interop

package interop

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

func TestNoTurnIsLostWhileTheMountIsDown(t *testing.T) {
	for _, d := range []driver{codex, claude, pi} {
		t.Run(d.name, func(t *testing.T) {
			m, u := newUser(t, d)
			u.start("user-says-old", screenshot(t, 1, 100))
			m.CLI("adopt", d.name)

			m.Stop()
			chat := u.start("user-says-stopped", screenshot(t, 2, 200))
			m.Start()
			u.continues(&chat, "user-says-mounted", d.resume("user-says-mounted"))

			for prompt, signal := range map[string]syscall.Signal{"user-says-killed": syscall.SIGKILL, "user-says-terminated": syscall.SIGTERM} {
				turn := d.resume(prompt)
				turn.Signal, turn.Daemon, turn.Mounts = signal, m.Pid(), []string{m.Dir, u.transcripts}
				u.continues(&chat, prompt, turn)
				m.Wait()
				if signal == syscall.SIGKILL { // otherwise an open file is served a little longer
					require.NotEmpty(t, files(t, u.transcripts), "the reply did not go to the fallback")
				}
				m.Start()
				u.continues(&chat, prompt+"again", d.resume(prompt+"again"))
			}
			assert.Len(t, u.sessions(), 2)
			assertStoredOnce(t, m, chat.Images[0])
			m.CLI("fsck")
		})
	}
}

func TestClaudeUsesItsOwnFiles(t *testing.T) {
	m, u := newUser(t, claude)
	turn := job{Argv: []string{"-p", "--permission-mode", "default", "--allowedTools=Bash(seq:*)", "user-says-work"}, OwnFiles: true}
	m.Sh(`mkdir -p ~/.claude; agentfs adopt --in-place=false claude`)
	require.True(t, u.turn(turn).Failed, "behind a link, it is refused")

	m.CLI("adopt", "claude")
	assert.False(t, u.turn(turn).Failed)
	assert.Equal(t, "remembered\n", m.Sh(`cat files/claude-projects/*/memory/note.md`))
}

// asNobody runs $TESTS of the program $SELF in a mount namespace whose /dev/fuse
// is open to all, as a workstation's is, and where that user can reach the agents.
const asNobody = `
	umount -a -c -l -t fuse.agentfs || true # these copies would keep other tests' daemons alive
	chmod 711 ..; mount -t tmpfs scratch "$WORK"; cd "$WORK"
	mknod -m 666 fuse c 10 229; mount --bind fuse /dev/fuse
	install -m 755 "$(command -v agentfs)" "$SELF" .
	for agent in $AGENTS; do
		dir=cache/agentfs/npm/$(basename "$(dirname "$agent")")/node_modules
		mkdir -p "$dir"; mount --bind "$agent" "$dir"
	done
	install -d -o nobody home
	exec env HOME="$WORK/home" TMPDIR="$WORK/home" XDG_CACHE_HOME="$WORK/cache" ` + harness.BinaryVariable + `="$WORK/agentfs" \
		setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "./$(basename "$SELF")" -test.v -test.run "$TESTS"`

func TestAsAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the other tests have run as one")
	}
	self, err := os.Executable()
	require.NoError(t, err)
	var modules string
	for _, d := range []driver{codex, claude, pi, ohMyPi} {
		modules += install(t, d.agent).Modules + "\n"
	}
	m := harness.New(t, harness.Options{Timeout: 15 * time.Minute, Env: []string{
		"SCRIPT=IFS=$'\\n'" + asNobody, "SELF=" + self, "AGENTS=" + modules, "TESTS=TestNoTurnIsLost|TestClaudeUsesItsOwnFiles",
	}})
	r := m.Try(`unshare --mount --propagation private bash -euo pipefail -c "$SCRIPT"`)
	require.Zero(t, r.Code, r.Stdout+r.Stderr)
	assert.Equal(t, 5, strings.Count(r.Stdout, "--- PASS"), r.Stdout)
}
