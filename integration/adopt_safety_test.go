package integration

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestAnAdoptedFileReadsAsItDid(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	for _, flag := range []string{"--delete=false", "--delete"} {
		assert.Equal(t, "cut.conflict-1.jsonl:9\ncut.jsonl:1\nempty.conflict-1.jsonl:9\nempty.jsonl:0\nshortened.jsonl:8\n",
			m.Sh(`d=$(mktemp -d "$WORK/XXXXXX"); for f in shortened cut empty; do seq 9 > $d/$f.jsonl; done; agentfs import $d >&2
				seq 8 > $d/shortened.jsonl; seq 1 > $d/cut.jsonl; : > $d/empty.jsonl
				agentfs adopt `+flag+` $d >&2; cd $d; grep -c '' * | LC_ALL=C sort`), flag)
	}
}

func TestImportNamesTheCredentialsThatItLeavesOut(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	out := m.Sh(`mkdir -p ~/d/.ssh ~/d/app.env; cd ~/d; touch .env.local .credentials.json.bak .netrc id_rsa .ssh/config app.env/s.jsonl
		agentfs import --as d ~/d 2>&1`)
	for _, name := range []string{".env.local", ".credentials.json.bak", ".netrc", "id_rsa", ".ssh"} {
		assert.Contains(t, out, "/d/"+name+": it may hold credentials")
	}
	assert.Equal(t, "files/d/app.env/s.jsonl\n", m.Sh(`find files -type f`))
}

func TestAnAgentsNameMeansTheAgent(t *testing.T) {
	m := harness.New(t, harness.Options{Env: noAgentVariables})
	m.Sh(`cd; mkdir -p gemini .gemini/tmp; touch gemini/a gemini/b .gemini/tmp/c`)
	assert.Contains(t, m.Sh(`cd; agentfs adopt --dry-run gemini`), "1 file ")
	assert.Contains(t, m.Sh(`cd; agentfs adopt --dry-run ./gemini`), "2 files ")
}

func TestWaitingLinesKeepTheirOrderOnAFullDisk(t *testing.T) {
	m := harness.New(t, harness.Options{})
	m.Sh(`mkdir disk; mount -t tmpfs -o size=2m tmpfs disk`)
	m.Store = filepath.Join(m.Work, "disk/store")
	m.Start()
	m.Sh(`mkdir ~/logs; seq -f %0200g 1 > ~/logs/s.jsonl; agentfs adopt --in-place ~/logs`)
	m.Stop()
	m.Sh(`seq -f %0200g 2 301 >> ~/logs/s.jsonl; cat /dev/zero > "$WORK/disk/filler" || true`)
	m.Start()
	assert.Contains(t, m.ShFails(`echo early >> ~/logs/s.jsonl`), "No space left")
	m.Sh(`rm "$WORK/disk/filler"; seq -f %0200g 302 302 >> ~/logs/s.jsonl; seq -f %0200g 302 | cmp - ~/logs/s.jsonl`)
}

func TestAnAdoptionIsKnownWithoutTheFileBesideIt(t *testing.T) {
	for name, c := range map[string]struct {
		mistake        string
		down, unserved bool
	}{
		"the file is lost":      {mistake: `rm ~/.claude/.projects.agentfs`},
		"the registry too":      {mistake: `rm -r ~/.claude/.projects.agentfs ~/.local/state/agentfs/sources`},
		"lost while down":       {mistake: `rm ~/.claude/.projects.agentfs`, down: true, unserved: true},
		"the home is removed":   {mistake: `rm -r ~/.claude`, down: true, unserved: true},
		"renamed while mounted": {mistake: `mv ~/.claude ~/.claude.old`, unserved: true},
	} {
		t.Run(name, func(t *testing.T) {
			m := withClaudeAdopted(t)
			if c.down {
				m.Stop()
			}
			m.Sh(c.mistake)
			if name != "the registry too" {
				status := m.Try(`agentfs status`)
				assert.Contains(t, status.Stdout, ".claude/projects")
				assert.Equal(t, c.unserved, status.Code != 0, status.Stdout)
			}
			assert.Equal(t, "1\n", m.Sh(`agentfs restore claude >&2; cat ~/.claude/projects/p/s.jsonl; grep -F "$HOME/.claude" /proc/mounts || true`))
			assert.NotContains(t, m.Try(`agentfs status`).Stdout, ".claude/projects")
		})
	}
}

func TestAFreshStartAfterRemovingTheHomeAndTheStore(t *testing.T) {
	m := withClaudeAdopted(t)
	m.Stop()
	m.Sh(`rm -r ~/.claude "$STORE"; mkdir -p ~/.claude/projects; echo new > ~/.claude/projects/s.jsonl; agentfs import claude`)
	m.Start()
	assert.Equal(t, "new\n", m.Sh(`! grep -F "$HOME/.claude" /proc/mounts && cat files/claude-projects/s.jsonl`))
}
