package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// On macOS, "." in a covered directory leads into the mount. Linux can show that the
// daemon never names it, nor any path in a mount, once it has mounted.
func TestTheDaemonReachesCoveredDirectoriesOnlyByDescriptor(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	inPlace := m.Sh(`mkdir -p ~/all/a/p ~/b/p; agentfs import --follow ~/all >&2; agentfs adopt --in-place ~/all/a >&2; agentfs adopt ~/b >&2; printf %s ~/all/a`)
	m.Stop()
	m.Sh(`for d in ~/all/a ~/b; do mkdir $d/q; echo 1 | tee $d/s.jsonl $d/p/notes; done`)
	traceFile := filepath.Join(m.Work, "trace")
	m.Wrapper = []string{"strace", "-f", "-y", "-e", "trace=%file", "-o", traceFile}
	m.Env = []string{"CODEX_HOME=" + m.Path("files/t"), "PI_CODING_AGENT_DIR=" + inPlace + "/p"}
	m.Start()
	assert.Equal(t, "1\n1\n", m.Sh(`cat ~/all/a/s.jsonl ~/b/s.jsonl; mkdir ~/all/a/r; rmdir ~/all/a/q; ls history; mkdir ~/c
		{ agentfs import --follow ~/c; agentfs status; } >&2`))
	trace, err := os.ReadFile(traceFile)
	require.NoError(t, err)
	for _, mountpoint := range []string{m.Dir, inPlace} {
		mounted := regexp.MustCompile(`mount\("agentfs[^\n]*"` + regexp.QuoteMeta(mountpoint) + `"`).FindIndex(trace)
		require.NotNil(t, mounted, mountpoint)
		for line := range strings.Lines(string(trace[mounted[1]:])) {
			if strings.Contains(line, "/.go-fuse-epoll-hack") { // go-fuse opens this once, while it is serving
				continue
			}
			assert.NotContains(t, line, "<"+mountpoint+`>, "."`)
			assert.NotContains(t, line, `>, "`+mountpoint)
		}
	}
}

func TestTheDaemonAvoidsABindMountOfItself(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can make a bind mount")
	}
	m := harness.Mount(t, harness.Options{})
	// The project would be shop if the daemon read git's link through the bind mount.
	assert.Equal(t, "bound\n", m.Sh(`mkdir files/t ~/bound; mount --bind files/t ~/bound; trap 'umount ~/bound' EXIT
		echo gitdir: /srv/shop/.git/worktrees/w > files/t/.git
		echo '{"type":"user","uuid":"u","parentUuid":null,"sessionId":"s","cwd":"'$HOME/bound'","message":{"role":"user","content":"hello"}}' > files/t/s.jsonl
		timeout 20 ls history`))
}
