package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	// age makes all files below the working directory look a month old.
	age = `find . ! -type d -exec touch -h -d '31 days ago' {} +`

	claudeSession = `{"parentUuid":null,"isSidechain":false,"type":"user","timestamp":"2026-03-04T05:06:07Z","sessionId":"s1","uuid":"u1","cwd":"/srv/shop","message":{"role":"user","content":"quince jelly"}}`
)

func TestACleanupRemovesNothing(t *testing.T) {
	for _, c := range []struct{ agent, dir, top string }{
		{"claude", "~/.claude/projects", "files/claude-projects"}, // a mount at the directory
		{"gemini", "~/.gemini/tmp", "files/gemini-tmp"},           // a link into the main mount
	} {
		t.Run(c.agent, func(t *testing.T) {
			m, _ := withConversation(t)
			kept := c.top + ".kept"
			m.Sh(`mkdir -p ` + c.dir + `/p/{s1/tools,chats}; cd ` + c.dir + `; echo '` + claudeSession + `' > p/s1.jsonl; cp $WORK/in p/s1/sub.jsonl
				echo out | tee p/s1/tools/1.txt > p/chats/session-1.json; ln -s s1.jsonl p/latest; chmod 750 p/s1; ` + age + `
				cd; agentfs adopt ` + c.agent + ` $MNT; echo new > ` + c.dir + `/p/young`)
			tree := `stat -c %a p/s1; ` + listTree
			before := m.Sh(`cd ` + c.dir + `/; ` + tree)

			m.Sh(`rm ` + c.top + `/p/chats/session-1.json; rm -r ` + c.dir + `/p; test -z "$(ls ` + c.dir + `/)"`)
			assert.Contains(t, m.CLI("search", "quince"), "quince jelly")
			assert.Regexp(t, `Kept +`+kept+`: 5 files`, m.CLI("status"))
			assert.Contains(t, m.Sh(`agentfs undelete `+c.dir+`/p`), "(6 files)")
			assert.Equal(t, before, m.Sh(`cd `+c.dir+`/; `+tree))
			assert.Equal(t, "The trash is empty.\n", m.CLI("undelete"))

			assert.Contains(t, m.Sh(`rm -r `+c.dir+`/p; agentfs gc --apply --min-age 0 | tail -1`), kept+" keeps 5 files")
			m.Sh(`cmp ` + kept + `/p/s1/sub.jsonl $WORK/in; agentfs backup $WORK/b; test -s $WORK/b/.agentfs/` + kept + `/p/s1.jsonl`)
			m.Sh(`rm ` + kept + `/p/s1/tools/1.txt; grep out .trash/*/` + kept + `/p/s1/tools/1.txt`)

			assert.Contains(t, m.CLI("restore", c.agent), kept)
			m.Sh(`cd ` + c.top + `; echo {} > old.jsonl; ` + age + `; rm old.jsonl; test -s $MNT/.trash/*/` + c.top + `/old.jsonl`)
		})
	}
}

func TestKeptFilesWithOneName(t *testing.T) {
	m, _ := withConversation(t)
	m.Sh(`mkdir -p ~/.gemini/tmp ~/.codex/sessions; agentfs adopt gemini $MNT; agentfs adopt codex $MNT; cd files/gemini-tmp
		remove() { ` + age + `; rm -r "$1"; }
		for content in one 'one two' other; do printf "$content" > a.jsonl; remove a.jsonl; done
		printf file > d; remove d; mkdir d; printf inner > d/x; remove d; printf again > d; remove d
		cd ../codex-sessions; echo {} > no-cleanup.jsonl; remove no-cleanup.jsonl`)
	assert.Equal(t, []string{"./a.jsonl:other", "./a~1.jsonl:one two", "./d:again", "./d~1:file", "./d~2/x:inner"},
		strings.Split(strings.TrimSpace(m.Sh(`test ! -e files/codex-sessions.kept; cd files/gemini-tmp.kept; grep -r . . | LC_ALL=C sort`)), "\n"))

	m.Sh(`printf newer > files/gemini-tmp/a.jsonl`)
	assert.Contains(t, m.ShFails(`agentfs undelete files/gemini-tmp/a.jsonl`), "a.jsonl exists")
	assert.Equal(t, "newer", m.Sh(`cd files/gemini-tmp; rm a.jsonl; agentfs undelete a.jsonl > /dev/null; cat a.jsonl`))
	assert.Equal(t, "other", m.Sh(`cd files/gemini-tmp; agentfs undelete --force a.jsonl > /dev/null; cat a.jsonl`))
}

func TestGCKeepsTheTrashForThirtyDays(t *testing.T) {
	m, _ := withConversation(t)
	m.Sh(`cd $STORE/.agentfs; for days in 1 29 31; do
		dir=trash/$(date -u -d "$days days ago" +%FT%H-%M-%S-000Z)/agent; mkdir -p $dir; echo x > $dir/$days.md; done`)
	left := func(flags string) string {
		return m.Sh(`agentfs gc --apply ` + flags + ` > /dev/null; find .trash/ -type f -printf '%f '`)
	}
	assert.Equal(t, "29.md 1.md ", left(""))
	assert.Equal(t, "1.md ", left("--keep-trash 1w"))
	assert.Empty(t, left("--min-age 1h"))
}
