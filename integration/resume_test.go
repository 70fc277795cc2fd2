package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	cartID = "11111111-1111-4111-8111-1111c1a0de01"
	// fakeAgents puts programs on the PATH that print where and how they were started.
	fakeAgents = `cd "$WORK"; mkdir -p bin "new's dir"; PATH=$WORK/bin:$PATH
		printf '#!/bin/sh\necho "${PWD##*/}: ${0##*/} $*"\n' > bin/claude; chmod +x bin/claude
		for a in codex pi gemini copilot omp; do cp bin/claude bin/$a; done
		resume() { agentfs resume --cwd "new's dir" "$@" | sed "s|$HOME|~|; s|$WORK/||"; }
	`
)

func TestResumePutsFilesBackAndRunsTheAgent(t *testing.T) {
	m := mountAgents(t)
	m.Sh(`find files -type f -exec touch -d 2020-01-01 {} +`)
	m.Stop()
	assert.Contains(t, m.ShFails(`agentfs resume c1a0de01`), "/w/shop is gone: say where to resume it with --cwd DIR")
	assert.Contains(t, m.ShFails(`agentfs resume --cwd nowhere c1a0de01`), "--cwd: ")
	assert.Empty(t, m.Sh(`ls -A ~/.claude 2>/dev/null || true`))

	assert.Equal(t, strings.Join([]string{
		"claude --resume " + cartID, // for its subagent
		"codex resume 019d0002-0000-7000-8000-0000c0de0002 -C new's dir",
		"pi --fork ~/.pi/agent/sessions/--w-shop--/2026-03-04T05-06-07-000Z_44444444.jsonl",
		"gemini --resume 22222222-2222-4222-8222-22229e000001",
		"gemini --resume 22222222-2222-4222-8222-22229e000002",
		"copilot --resume=33333333-3333-4333-8333-3333c0b10001 -C new's dir\n",
	}, "\n"), m.Sh(fakeAgents+`for id in a1b2c3d c0de0002 00b10001 9e000001 9e000002 c0b10001; do resume $id; done | sed "s/^new's dir: //"`))
	assert.Equal(t, "new's dir: claude --resume "+cartID+"\n", m.Sh(fakeAgents+`eval "$(agentfs resume --print --cwd "new's dir" c1a0de01)"`))

	m.Sh(`diff -r -x metrics.jsonl agents/claude ~/.claude/projects
		cmp agents/codex/*/*/*/*c0de0002.jsonl ~/.codex/sessions/2026/03/04/rollout-2026-03-04T*-019d0002-*.jsonl
		cmp agents/copilot/*/events.jsonl ~/.copilot/session-state/*c0b10001/events.jsonl`)
	assert.Empty(t, m.Sh(`find ~/.claude ~/.codex ~/.gemini -type f \( -mtime +0 -o -perm /077 \)`), "new and private")
	assert.Equal(t, "true\ntrue\n", m.Sh(`cd ~/.gemini/tmp/new-s-dir; [ "$(< .project_root)" -ef "$WORK/new's dir" ]
		{ cat chats/session-0.json; tail -1 chats/session-1.jsonl; } | jq '(."$set" // .).lastUpdated[:19] + "Z" | now - fromdate < 3600'`))
}

func TestResumeNeverOverwritesANewerFile(t *testing.T) {
	m := mountAgents(t)
	const prelude = fakeAgents + `own=~/.claude/projects/-w-shop/` + cartID + `.jsonl; stored=agents/` + cartTranscript + "\n"
	m.Sh(prelude + `resume c1a0de01; echo '{}' >> $own; resume c1a0de01; { cat $stored; echo '{}'; } | cmp - $own`)
	for _, change := range []string{`head -3 $stored > $own`, `echo '{}' > $own; touch -d 2020-01-01 $own`} {
		assert.Contains(t, m.Sh(prelude+change+`; cp $own before; resume c1a0de01 2>&1; cmp before $own`), "stays as it is")
	}
	m.Sh(prelude + `head -3 $stored > $own; touch -d 2020-01-01 $own; resume c1a0de01; cmp $stored $own`)

	// The agent's own move of a file to another project makes no second copy.
	assert.Equal(t, "1\n", m.Sh(prelude+`mv ~/.claude/projects/-w-{shop,moved}; resume c1a0de01 >&2; ls ~/.claude/projects | wc -l`))
}

func TestResumeAndRmIncludeKeptFiles(t *testing.T) {
	m := mountAgents(t)
	m.Sh(`mkdir -p files/{claude.kept/-w-shop,pi.kept/--w-shop--}; mv files/claude/-w-shop/` + cartID + ` files/claude.kept/-w-shop/
		mv files/pi/*/*.jsonl files/pi.kept/--w-shop--/session~1.jsonl
		` + fakeAgents + `resume c1a0de01; resume 00b10001
		diff -r -x metrics.jsonl agents/claude ~/.claude/projects; cmp agents/pi/*/* ~/.pi/agent/sessions/*/session.jsonl`)
	assert.Empty(t, m.Sh(`agentfs rm c1a0de01 >&2; find "$STORE"/.agentfs/files/claude.kept -type f`))
}

func TestResumeGivesOhMyPiItsArtifactsAndBlobs(t *testing.T) {
	m := mountAgents(t)
	printed := m.Sh(`agentfs new --cwd "$WORK" demo >&2; echo saved > sessions/demo/artifacts/0.bash.log
		echo '{"type":"message","message":{"role":"user","content":[{"type":"image","mimeType":"image/png","data":"'$(seq 900 | base64 -w0)'"}]}}' >> sessions/demo/session.jsonl
		` + fakeAgents + `agentfs resume demo; diff -r {"$STORE",~/.omp/agent}/sessions; seq 900 | cmp - ~/.omp/agent/blobs/*`)
	assert.Regexp(t, `: omp --resume /.*/\.omp/agent/sessions/.*_demo\.jsonl\n$`, printed)
	assert.Contains(t, m.Sh(fakeAgents+`resume demo`), "new's dir: omp --fork ~/.omp/agent/sessions/")
}

func TestResumeRefusesIDsThatAreOptionsOrPaths(t *testing.T) {
	m := mountAgents(t)
	for _, id := range []string{"--yolo", "../../outside"} {
		assert.Contains(t, m.ShFails(`echo '{"type":"session.start","data":{"sessionId":"`+id+`"}}' > files/odd.jsonl
			agentfs resume --print files/odd.jsonl`), "no known agent can resume")
	}
}

func TestMoveAndForkSayWhatToUseInstead(t *testing.T) {
	m := mountAgents(t)
	assert.Contains(t, m.ShFails(`agentfs move c1a0de01 /tmp`), "agentfs resume "+cartID+" --cwd DIR")
	assert.Contains(t, m.ShFails(`agentfs fork c1a0de01`), "agentfs resume "+cartID)
	assert.Contains(t, m.ShFails(`agentfs fork nothing`), "no session")
}

func TestRmMovesAWholeConversationToTheTrash(t *testing.T) {
	m := mountAgents(t)
	m.Sh(`mkdir files/laptop sessions/demo; cp -r files/claude/-w-shop files/laptop/; echo note > sessions/demo/artifacts/0.txt`)
	const everything = `find files sessions -type f | sort | xargs md5sum`
	before := m.Sh(everything)
	m.Stop()
	m.Sh(`agentfs rm c1a0de01; agentfs rm demo`)
	assert.Contains(t, m.ShFails(`agentfs rm c1a0de01`), "no conversation")
	m.Start()
	assert.Equal(t, "files/claude/-w-shop/metrics.jsonl\nfiles/laptop/-w-shop/metrics.jsonl\n", m.Sh(`find files/{claude,laptop} sessions -type f`))
	assert.Equal(t, "2\n", m.Sh(`ls .trash | wc -l`))
	m.Sh(`agentfs undelete files; agentfs undelete sessions/demo`)
	m.Remount()
	assert.Equal(t, before, m.Sh(everything))
}

// A paginated fork of Codex has only a reference to its parent's turns.
func TestAForkKeepsTheParentThatItNeeds(t *testing.T) {
	m := mountAgents(t)
	m.Sh(`echo '{"type":"session_meta","payload":{"id":"019d0009-0000-7000-8000-0000c0de0009","history_base":{"thread_id":"019d0000-0000-7000-8000-0000c0de0001"}}}' > files/fork.jsonl`)
	assert.Contains(t, m.ShFails(`agentfs rm c0de0001`), "remove the fork first")
	m.Sh(fakeAgents + `resume c0de0009; ls ~/.codex/sessions/*/*/*/*c0de0001.jsonl; agentfs rm c0de0009; agentfs rm c0de0001`)
}
