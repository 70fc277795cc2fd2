package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

// withClaudeAdopted has one transcript, ~/.claude/projects/p/s.jsonl.
func withClaudeAdopted(t *testing.T) *harness.FS {
	t.Helper()
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir -p ~/.claude/projects/p; echo 1 > ~/.claude/projects/p/s.jsonl; agentfs adopt --delete claude`)
	return m
}

func TestACopyOfAnAdoptedDirectoryIsAPlainOne(t *testing.T) {
	m := withClaudeAdopted(t)
	m.Sh(`cp -a ~/.claude ~/copy; echo 2 >> ~/copy/projects/p/s.jsonl`)
	assert.Contains(t, m.Sh(`agentfs restore ~/copy/projects`), "is not adopted")
	m.Sh(`agentfs import --as whole ~/copy; agentfs import --as part ~/copy/projects`)
	m.Remount()
	assert.Equal(t, "claude-projects/p/s.jsonl:1\npart/p/s.jsonl:1\npart/p/s.jsonl:2\nwhole/projects/p/s.jsonl:1\nwhole/projects/p/s.jsonl:2\n",
		m.Sh(`cd files; grep -r . | sort`))
	assert.NotContains(t, m.Sh(`agentfs status`), "copy")
}

func TestAnAdoptedDirectoryMovesWithItsParent(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir -p ~/a/logs; echo 1 > ~/a/logs/s.jsonl; agentfs adopt --in-place ~/a/logs`)
	m.Stop()
	assert.Equal(t, "1\n", m.Sh(`cd; mv a b; agentfs restore b/logs >/dev/null; cat b/logs/s.jsonl`))
}

func TestRestoringACopiedLinkGivesNoAdviceToDelete(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	out := m.Sh(`mkdir -p ~/a/logs; echo 1 > ~/a/logs/s.jsonl; agentfs adopt ~/a/logs >/dev/null; cp -a ~/a ~/b; agentfs restore ~/b/logs`)
	assert.Contains(t, out, "a/logs is still adopted as files/a-logs")
	assert.NotContains(t, out, "remove")
}

func TestAdoptWarnsOfCredentials(t *testing.T) {
	m := harness.New(t, harness.Options{})
	assert.Contains(t, m.Sh(`mkdir -p ~/.pi/agent; echo key > ~/.pi/agent/auth.json; agentfs adopt --dry-run ~/.pi 2>&1`), "auth.json may hold credentials")
}

func TestMistypedAgentsAreExplained(t *testing.T) {
	m := withClaudeAdopted(t)
	assert.Contains(t, m.ShFails(`agentfs import claud`), "is not claude, codex")
	assert.Contains(t, m.ShFails(`agentfs adopt claude pi`), "one agent at a time")
}

func TestBackupsOfAnAdoptedAgent(t *testing.T) {
	m := withClaudeAdopted(t)
	assert.Contains(t, m.ShFails(`agentfs backup ~/.claude/projects/new/b`), "in a mount of the store")
	assert.NotContains(t, m.Sh(`agentfs backup ~/b 2>&1`), "lacks")
	m.Stop()
	assert.Contains(t, m.Sh(`echo 2 >> ~/.claude/projects/p/s.jsonl; agentfs backup ~/b 2>&1`), "the backup lacks 1 file (2 B)")
}

func TestStatusNamesAnUnfinishedMove(t *testing.T) {
	m := withClaudeAdopted(t)
	// This is the state that a kill leaves.
	m.Sh(`cd ~/.claude; mkdir projects.moving-to-agentfs; echo 3 > projects.moving-to-agentfs/t.jsonl
		jq '.phase = "moving" | .aside = "projects.moving-to-agentfs"' .projects.agentfs > new; mv new .projects.agentfs`)
	assert.Contains(t, m.Sh(`agentfs backup ~/b 2>&1`), "lacks what is still in")
	status := m.Try(`agentfs status`)
	assert.Equal(t, 1, status.Code)
	assert.Contains(t, status.Stdout, "projects.moving-to-agentfs")
	assert.Equal(t, "3\n", m.Sh(`eval "$(agentfs status | sed -n 's/^Run: //p' || true)" >/dev/null; agentfs status >/dev/null; cat ~/.claude/projects/t.jsonl`))
}

func TestStatusNamesAReplacedStore(t *testing.T) {
	m := withClaudeAdopted(t)
	status := m.Try(`mv "$STORE" ~/old; cp -a ~/old "$STORE"; agentfs status`)
	assert.Equal(t, 1, status.Code)
	assert.Contains(t, status.Stdout, "the store has been replaced since")
	m.Sh(`rm -r "$STORE"; mv ~/old "$STORE"; agentfs status`)

	m.Stop()
	m.Sh(`rm -r "$STORE"`)
	m.Start()
	status = m.Try(`agentfs status`)
	assert.Equal(t, 1, status.Code)
	assert.Contains(t, status.Stdout, "was adopted into an earlier store")
	m.Sh(`agentfs adopt claude; agentfs status`)
}

func TestStatusNamesALostLink(t *testing.T) {
	const reappeared = `rm logs; mkdir logs; echo 2 > logs/new.jsonl`
	for name, c := range map[string]struct{ mistake, remedy, holds string }{
		"removed, adopted":      {`rm logs`, `adopt`, "1\n"},
		"removed, restored":     {`rm logs`, `restore`, "1\n"},
		"redirected, adopted":   {`mkdir other; ln -sfn other logs`, `adopt`, "1\n"},
		"a directory, adopted":  {reappeared, `adopt`, "2\n1\n"},
		"a directory, restored": {reappeared, `restore`, "2\n"},
		"a directory, followed": {reappeared, `import --follow`, "2\n"},
	} {
		t.Run(name, func(t *testing.T) {
			m := harness.Mount(t, harness.Options{})
			m.Sh(`cd; mkdir logs; echo 1 > logs/s.jsonl; agentfs adopt ~/logs; agentfs status; ` + c.mistake)
			status := m.Try(`agentfs status`)
			assert.Equal(t, 1, status.Code)
			assert.Regexp(t, `logs is not being served: its link .*\nRun: agentfs adopt .*/logs`, status.Stdout)
			assert.Equal(t, c.holds, m.Sh(`agentfs `+c.remedy+` ~/logs >/dev/null; agentfs status >/dev/null; cat ~/logs/*`))
		})
	}
}

func TestAnInterruptedCommandSaysToRunItAgain(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	for _, command := range []string{"adopt", "restore"} {
		// The command waits for its record, which is a pipe, until after the signal.
		assert.Contains(t, m.Sh(`cd; mkdir `+command+`; mkfifo .`+command+`.agentfs; agentfs `+command+` ~/`+command+` 2>&1 &
			exec 3> .`+command+`.agentfs; kill $!; sleep 0.5; exec 3>&-; wait $! || echo "exit $?"`), "interrupted: run it again to go on\nexit 1\n")
	}
}
