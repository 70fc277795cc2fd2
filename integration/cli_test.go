package integration

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	m := harness.New(t, harness.Options{})
	listed := regexp.MustCompile(`(?m)^   ([a-z]+)  `).FindAllStringSubmatch(m.CLI("--help"), -1)
	require.Greater(t, len(listed), 3)
	commands := []string{"service install", "service uninstall"}
	for _, match := range listed {
		commands = append(commands, match[1])
	}
	for _, command := range commands {
		help := m.Sh("agentfs " + command + " --help")
		assert.Regexp(t, `(?s)Example:\n.*agentfs `+command, help)
		assert.Equal(t, help, m.Sh("agentfs help "+command))
	}
}

func TestMisuseExitsWithTwo(t *testing.T) {
	m := harness.New(t, harness.Options{})
	for line, cause := range map[string]string{
		``:                     "missing a command",
		`frobnicate --hard`:    `unknown command "frobnicate"`,
		`help frobnicate`:      `unknown command "frobnicate"`,
		`service`:              "missing a command: install, uninstall",
		`service start m`:      `unknown command "start"`,
		`mount`:                "missing MOUNTPOINT",
		`mount a b`:            `unexpected argument "b"`,
		`mount a --fast`:       "not defined: -fast",
		`mount a --store`:      "--store needs a value",
		`mount a --store ''`:   "--store is empty",
		`mount a --daemon=2`:   "invalid boolean value",
		`mount a -- --daemon`:  `unexpected argument "--daemon"`,
		`version $'\e[31mx'`:   `unexpected argument "\x1b[31mx"`,
		`version $'--\e[31mx'`: "not defined: -\uFFFD[31mx",
		`new ''`:               "id is empty",
		`fork a ''`:            "id is empty",
		`gc --min-age 1y`:      "7d or 2w",
		`completion csh`:       "bash, zsh and fish",
	} {
		r := m.Try("agentfs " + line)
		assert.Equal(t, 2, r.Code, line)
		assert.Contains(t, r.Stderr, cause, line)
		assert.Empty(t, r.Stdout, line)
	}
	assert.Empty(t, m.Sh(`ls -A`))
	assertAbsent(t, m.Store)
}

func TestFlagsGoAnywhere(t *testing.T) {
	m := harness.New(t, harness.Options{})
	want := m.Sh(`agentfs service install --print --store mount --session h -- -m`)
	assert.Contains(t, want, m.Work+"/mount")
	assert.Contains(t, want, m.Work+"/-m")
	for _, line := range []string{
		`--store mount --session h --print service install ./-m`,
		`service --store=mount install ./-m --session=h --print`,
		`service install ./-m -print -session h -store mount`,
	} {
		assert.Equal(t, want, m.Sh("agentfs "+line), line)
	}
	assert.Contains(t, m.Sh(`agentfs service install --print help`), m.Work+"/help")
	assert.True(t, strings.HasPrefix(m.CLI("--store", "x", "version"), "agentfs "))
	assert.Equal(t, m.CLI("version"), m.CLI("--version"))
}

func TestOnlyAStoreIsTakenForOne(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`agentfs new a; mkdir "$WORK/notes"; touch "$WORK/notes/todo"`)
	for _, command := range []string{"ls", "du", "fsck", "gc", "show a", "read artifact://0", "fork a", "move a /srv"} {
		assert.Contains(t, m.ShFails(`agentfs --store "$MNT" `+command), "its store is "+m.Store, command)
		assert.Contains(t, m.ShFails(`AGENTFS_STORE=. agentfs `+command), "its store is "+m.Store, command)
		assert.Contains(t, m.ShFails(`agentfs --store "$WORK/notes" `+command), "is not a store", command)
		assert.Contains(t, m.ShFails(`agentfs --store "$WORK/absent" `+command), "no store", command)
	}
	for _, command := range []string{"new", `mount "$WORK/m"`} {
		assert.Contains(t, m.ShFails(`agentfs --store "$MNT" `+command), "its store is "+m.Store, command)
	}
	assert.Equal(t, "notes\ntodo\n", m.Sh(`ls -A "$WORK"; ls -A "$WORK/notes"`))
}

func TestServiceRefusesAProgramThatGoRunBuilt(t *testing.T) {
	m := harness.New(t, harness.Options{})
	for _, dir := range []string{"go-build123/b001/exe", "cache/47/" + strings.Repeat("47", 32) + "-d"} {
		m.Sh(`mkdir -p ` + dir + `; cp "$(command -v agentfs)" ` + dir)
		assert.Contains(t, m.ShFails(dir+`/agentfs service install --print m`), "make install", dir)
	}
}
