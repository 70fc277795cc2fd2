package integration

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

func TestNewForkMoveWithoutAMount(t *testing.T) {
	m := harness.New(t, harness.Options{})
	assert.Equal(t, "[]\n", m.CLI("ls", "--json"))
	assert.Contains(t, m.ShFails(`agentfs fork a`), "no store")
	assert.Contains(t, m.ShFails(`agentfs ls --store "$STORE"`), "no such file")
	assertAbsent(t, m.Store)

	id := strings.TrimSpace(m.CLI("new"))
	assert.Regexp(t, `^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}$`, id)
	assert.Equal(t, "named\n", m.CLI("new", "named", "--cwd", "/srv/a"))
	m.Sh(`f=$(echo "$STORE"/sessions/--srv-a--/*_named.jsonl); echo '{"n":1}' >> "$f"
		mkdir "${f%.jsonl}"; echo out > "${f%.jsonl}/0.bash.log"`)
	assert.Equal(t, "copy\n", m.CLI("fork", "na", "copy"))
	assert.Empty(t, m.CLI("move", "opy", "/srv/b"))
	m.CLI("move", id[len(id)-8:], "sub dir")

	assert.Equal(t, "copy /srv/b named\nnamed /srv/a \n"+id+" "+m.Work+"/sub dir \n",
		m.Sh(`agentfs ls --json | jq -r '.[] | "\(.id) \(.cwd) \(.parent)"'`))
	assert.Equal(t, "{\"n\":1}\nout\n", m.Sh(`cd "$STORE/sessions/--srv-b--"; tail -n +2 ./*_copy.jsonl; cat ./*_copy/0.bash.log`))

	m.CLI("new", "nameless", "--cwd=~/x")
	assert.Equal(t, m.Sh(`echo ~/x`), m.Sh(`agentfs ls --json | jq -r '.[0].cwd'`))
	before := m.Sh(`find "$STORE/sessions" | sort`)
	for line, cause := range map[string]string{
		`new named`:       "named",
		`new ../a`:        "../a",
		`fork named copy`: "copy",
		`fork name`:       "ambiguous",
		`fork ''`:         "no session",
		`move zzz /srv/c`: `no session "zzz"`,
	} {
		r := m.Try("agentfs " + line)
		assert.Equal(t, 1, r.Code, line)
		assert.Contains(t, r.Stderr, cause, line)
		assert.Empty(t, r.Stdout, line)
	}
	assert.Equal(t, before, m.Sh(`find "$STORE/sessions" | sort`))
}

func TestLsDatesACopiedSessionByItsHeader(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir sessions/december sessions/november
		echo '{"type":"session","timestamp":"2025-12-09T01:53:29+01:00","branchedFrom":"/a/2025-11-20T00-52-54-397Z_november.jsonl"}' > sessions/december/session.jsonl
		echo '{"type":"session","timestamp":"2025-11-20T00:52:54.397Z"}' > sessions/november/session.jsonl`)
	assert.Equal(t, "december 2025-12-09T00:53:29Z november\nnovember 2025-11-20T00:52:54.397Z \n",
		m.Sh(`agentfs ls --json | jq -r '.[] | "\(.id) \(.time) \(.parent)"'`))
}

func TestLsShowsTextAsText(t *testing.T) {
	m := harness.New(t, harness.Options{Env: []string{"TZ=UTC"}})
	const title = "a\x1b[2J\u009b\x7f\u202e\tb\nc"
	header, err := json.Marshal(map[string]string{"type": "session", "title": title, "cwd": "/x\a", "parentSession": "p\r"})
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(m.StorePath("sessions", "p"), 0o700))
	require.NoError(t, os.WriteFile(m.StorePath("sessions", "p", "2026-01-02T03-04-05-678Z_old.jsonl"), header, 0o600))
	require.NoError(t, os.WriteFile(m.StorePath("sessions", "p", "2026-02-02T03-04-05-678Z_empty.jsonl"), nil, 0o600))

	assert.Equal(t, ""+
		"ID     TITLE         CWD  TIME              SIZE  PARENT\n"+
		"empty  -             -    2026-02-02 03:04  0 B   -\n"+
		"old    a�[2J��� b c  /x�  2026-01-02 03:04  "+strconv.Itoa(len(header))+" B  p \n", m.CLI("ls"))
	assert.Regexp(t, `^[ -~\n]+$`, m.CLI("ls", "--json"))
	assert.Equal(t, title, m.Sh(`agentfs ls --json | jq -j '.[1].title'`))
	assert.Equal(t, `{"id":"empty","title":"","cwd":"","time":"2026-02-02T03:04:05.678Z","size":0,"parent":""}`+"\n",
		m.Sh(`agentfs ls --json | jq -c '.[0]'`))
	assertAbsent(t, m.StorePath(".agentfs")) // listing writes nothing
}
