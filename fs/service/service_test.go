package service

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// failingManager starts nothing, and keeps the definitions that it was to start.
type failingManager struct {
	systemd
	started []string
}

func (m *failingManager) start(path string) error {
	text, err := os.ReadFile(path)
	m.started = append(m.started, string(text))
	return errors.Join(err, errors.New("no session"))
}

func (*failingManager) remove(string) error { return errors.New("no session") }

func TestFailedInstallLeavesWhatWasThere(t *testing.T) {
	manager := new(failingManager)
	s := Service{Path: filepath.Join(t.TempDir(), "user", "a.service"), mountpoint: t.TempDir(), manager: manager}
	assert.ErrorContains(t, s.Install("first"), "not installed: no session")
	_, err := s.Read()
	assert.ErrorContains(t, err, "no service is installed")

	require.NoError(t, os.WriteFile(s.Path, []byte("old"), 0o600))
	assert.Error(t, s.Install("new"))
	assert.Equal(t, []string{"first", "new", "old"}, manager.started)
	text, err := s.Read()
	require.NoError(t, err)
	assert.Equal(t, "old", text)
}

func TestUnitKeepsPathsAsText(t *testing.T) {
	spec := Spec{Mountpoint: "/m/50%\nUser=x", Store: `/s/$HOME "a"`, Session: "id"}
	t.Setenv("XDG_STATE_HOME", "/state %h")
	const arguments = ` "mount" "--store" "/s/$$HOME \"a\"" "--session" "id" "/m/50%%\nUser=x"`
	for program, start := range map[string]string{
		"/a b/agentfs":  `"/a b/agentfs"`,
		"/it's/agentfs": `"/bin/sh" "-c" "exec \"$$0\" \"$$@\"" "/it's/agentfs"`,
		"/a\tb/agentfs": `"/bin/sh" "-c" "exec \"$$0\" \"$$@\"" "/a\tb/agentfs"`,
	} {
		unit, err := systemd{}.render(program, spec)
		require.NoError(t, err)
		assert.Contains(t, strings.Split(unit, "\n"), "ExecStart="+start+arguments)
		assert.Contains(t, strings.Split(unit, "\n"), "ExecStopPost=-"+start+` "unmount" "--dead" "--store" "/s/$$HOME \"a\"" "/m/50%%\nUser=x"`)
		assert.Contains(t, strings.Split(unit, "\n"), `Environment="XDG_STATE_HOME=/state %%h"`)
		assert.NotContains(t, unit, "\nUser=")
	}
}

func TestDefinitionsAreReadBack(t *testing.T) {
	const name = `a b,%%s$$HOME "c" 'd' &amp;<e>\é`
	spec := Spec{Mountpoint: "/m/" + name, Store: "/s/" + name, Log: "/log"}
	t.Setenv("XDG_STATE_HOME", "/state")
	for _, manager := range []manager{systemd{}, launchd{}} {
		definition, err := manager.render("/bin/agentfs", spec)
		require.NoError(t, err)
		assert.Equal(t, spec.argv("/bin/agentfs"), manager.arguments(definition))
	}
}

func TestMountNameIsShortPlainAndUnique(t *testing.T) {
	assert.Equal(t, "agentfs-", mountName("/a/agentfs")[:8])
	assert.NotEqual(t, mountName("/a/agentfs"), mountName("/b/agentfs"))
	assert.Regexp(t, `^\w{40}-[0-9a-f]{8}$`, mountName("/"+strings.Repeat("é x", 80)))
}

func TestOnlyTemporaryBuildsAreRefused(t *testing.T) {
	assert.Regexp(t, builtByGoRun, "/tmp/go-build123/b001/exe/agentfs")
	assert.Regexp(t, builtByGoRun, "/cache/go-build/ab/"+strings.Repeat("ab", 32)+"-d/agentfs")
	assert.NotRegexp(t, builtByGoRun, "/home/a/go-build/bin/agentfs")
}

func TestLogMustBeAFileOutsideTheMount(t *testing.T) {
	dir := t.TempDir()
	for log, cause := range map[string]string{dir + "/m/log": "inside the mountpoint", os.DevNull: "not a regular file"} {
		spec := Spec{Mountpoint: dir + "/m", Store: dir + "/s", Log: log}
		assert.ErrorContains(t, spec.Check(), cause)
	}
	assert.NoError(t, (&Spec{Mountpoint: dir + "/m", Store: dir + "/s", Log: dir + "/m.log"}).Check())
}

// Within single quotes, fish takes a backslash for an escape.
func TestAdviceIsQuotedForEveryShell(t *testing.T) {
	status := Status{Store: `/s\`}
	assert.Equal(t, `agentfs restart '/a b' --store '/s'\\''`, status.command("restart", "/a b"))
}
