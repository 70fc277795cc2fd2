package integration

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

func TestServiceUnitIsReadBySystemd(t *testing.T) {
	for _, program := range []string{"plain dir %h", awkwardName} {
		m := harness.New(t, harness.Options{Env: []string{"NAME=" + awkwardName + "\n\\", "PROGRAM=" + program}})
		dump := m.Sh(`mkdir "$PROGRAM"; cp "$(command -v agentfs)" "$PROGRAM/"
			"$PROGRAM/agentfs" service install --print --store "s$NAME" --read-only "m$NAME" > a.service
			export XDG_RUNTIME_DIR=$WORK
			systemd-analyze --user verify ./a.service > warnings 2>&1
			SYSTEMD_LOG_LEVEL=debug systemd-analyze --user verify ./a.service 2>/dev/null`)
		assert.NotContains(t, m.Sh(`cat warnings`), "a.service")
		assert.Contains(t, dump, "Type: notify")
		assert.Contains(t, dump, "Restart: on-failure")

		// systemd prints the words with C escapes, and turns $$ into $ only when it starts them.
		line := regexp.MustCompile(`Command Line: (.*)`).FindStringSubmatch(dump)
		require.NotNil(t, line, dump)
		words := strings.NewReplacer(`\$\$`, `$`, `\n`, "\n", `\\`, `\`, `\"`, `"`).Replace(line[1])
		name := awkwardName + "\n\\"
		assert.Contains(t, words, `"`+m.Work+"/"+program+`/agentfs" mount --store "`+m.Work+"/s"+name+`" --read-only "`+m.Work+"/m"+name+`"`)
		assert.Empty(t, m.Sh(`ls -A "$HOME"`), "--print changes nothing")
	}
}

// withSystemctl stands in for a user's systemd, which a build machine lacks.
// It records its calls, and runs the unit's command as a daemon.
func withSystemctl(t *testing.T) *harness.FS {
	t.Helper()
	m := harness.New(t, harness.Options{})
	require.NoError(t, os.WriteFile(filepath.Join(m.Work, "systemctl"), []byte(`#!/usr/bin/env bash
echo "${*/-mnt-????????/}" >> "$WORK/calls"
case $2 in restart | disable) agentfs unmount "$MNT" 2>/dev/null ;; esac
[ "$2" != restart ] || eval "$(sed -n 's/^ExecStart=//p' "$HOME/.config/systemd/user/$3") --daemon"
`), 0o700))
	m.Env = []string{"PATH=" + m.Work + ":" + filepath.Dir(harness.Binary(t)) + ":" + os.Getenv("PATH")}
	return m
}

func TestServiceInstallAndUninstall(t *testing.T) {
	m := withSystemctl(t)
	const units = `find "$HOME" -name '*.service' -exec cat {} +`
	assert.Contains(t, m.CLI("service", "install", "../mnt"), ": ready")
	assertMounted(t, m.Dir, m.Store)
	unit := m.CLI("service", "--print", "install", m.Dir)
	assert.Equal(t, unit, m.Sh(units))
	assert.Equal(t, unit, m.CLI("service", "uninstall", "--print", m.Dir))
	assert.Equal(t, "--user daemon-reload\n--user enable agentfs.service\n--user reset-failed agentfs.service\n--user restart agentfs.service\n",
		m.Sh(`cat calls`))

	assert.Contains(t, m.ShFails(`agentfs service install "$MNT" --read-only --store missing`), "no such file")
	assert.Equal(t, unit, m.Sh(units), "settings that fail give way to the earlier ones")
	assertMounted(t, m.Dir, m.Store)

	m.CLI("service", "install", m.Dir, "--store", "other")
	assertMounted(t, m.Dir, filepath.Join(m.Work, "other"))

	m.CLI("service", "uninstall", m.Dir)
	assertNotMounted(t, m.Dir)
	assert.Empty(t, m.Sh(units))
	assert.Contains(t, m.ShFails(`agentfs service uninstall "$MNT"`), "no service is installed")

	assert.Contains(t, m.ShFails(`agentfs service install "$MNT" --read-only --store missing`), "was not installed")
	assert.Empty(t, m.Sh(units))

	m.Start()
	assert.Contains(t, m.ShFails(`agentfs service install "$MNT"`), "unmount it first")
	assert.Empty(t, m.Sh(units))
}

func TestServiceUninstallNamesWhatIsStillAdopted(t *testing.T) {
	m := withSystemctl(t)
	m.Sh(`mkdir -p ~/.claude/projects; agentfs service install "$MNT"; agentfs adopt claude`)
	assert.Regexp(t, `(?s)/.claude/projects is still adopted.*sees none.*agentfs restore /.*/.claude/projects\n`,
		m.Sh(`agentfs service uninstall "$MNT" 2>&1`))
}

func TestServiceIsToldWhenMountIsReady(t *testing.T) {
	m := harness.New(t, harness.Options{})
	address := filepath.Join(m.Work, "notify")
	socket, err := net.ListenPacket("unixgram", address)
	require.NoError(t, err)
	defer socket.Close()
	m.Env = []string{"NOTIFY_SOCKET=" + address}
	m.Start()
	require.NoError(t, socket.SetDeadline(time.Now().Add(time.Minute)))
	message := make([]byte, 64)
	n, _, err := socket.ReadFrom(message)
	require.NoError(t, err)
	assert.Equal(t, "READY=1", string(message[:n]))
}
