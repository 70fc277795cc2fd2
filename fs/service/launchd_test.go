package service

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPlistIsReadByPlistlib(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", "/state")
	t.Setenv("XDG_CACHE_HOME", "")
	const name = `a b,%s$HOME "c" 'd' &amp;<e>\é`
	plist, err := launchd{}.render("/bin/"+name, Spec{Mountpoint: "/m/" + name, Store: "/s/" + name, ReadOnly: true})
	require.NoError(t, err)

	cmd := exec.Command("python3", "-X", "utf8", "-c", `import plistlib, sys
p = plistlib.loads(sys.stdin.buffer.read())
print(p["Label"], p["RunAtLoad"], p["KeepAlive"], p["EnvironmentVariables"], *p["ProgramArguments"], sep="\n", end="")`)
	cmd.Stdin = strings.NewReader(plist)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
	id := mountName("/m/" + name)
	assert.Regexp(t, `^[\w-]+$`, id)
	assert.Equal(t, []string{
		"agentfs." + id, "True", "{'SuccessfulExit': False}", "{'XDG_STATE_HOME': '/state'}",
		"/bin/" + name, "mount", "--store", "/s/" + name, "--read-only", "--log", "/state/agentfs/" + id + ".log", "/m/" + name,
	}, strings.Split(string(out), "\n"))

	_, err = launchd{}.render("/bin/agentfs", Spec{Mountpoint: "/m/\x1b", Store: "/s"})
	assert.ErrorContains(t, err, "control code")
}
