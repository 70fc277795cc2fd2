package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestChatHasEveryPageAndFollowsIt(t *testing.T) {
	harness.AlsoPortable(t)
	m := mountAgents(t)
	assert.Equal(t, m.Sh(`cd history; find . | sort`), m.Sh(`cd chat; find . | sort`))
	for _, page := range strings.Fields(m.Sh(`find chat -type f`)) {
		assertLinksOpen(t, m.Path(page))
	}
	cartChat := strings.Replace(cartPage, "history", "chat", 1)
	assert.Equal(t, m.Sh(`cat `+cartChat), m.CLI("show", "--chat", cartChat))
	assert.Empty(t, m.Sh(`find chat history -type f -exec ls -i {} + | awk '{print $1}' | sort | uniq -d`), "shared inode numbers")
	m.ShFails(`echo x >> ` + cartChat)
	m.Sh(historyShell + `
		mkdir sessions/live
		{ header /w/shop; say user Plan; } > sessions/live/session.jsonl
		tail -c +1 -f chat/shop/*_live.md > "$WORK/seen" &
		trap "kill $!; wait $! || true" EXIT
		await 'grep -q "^Plan" "$WORK/seen"'
		{ say toolResult noise; say assistant Done; } >> sessions/live/session.jsonl
		await 'grep -q Done "$WORK/seen"'
		cmp "$WORK/seen" chat/shop/*_live.md`)
	assert.NotContains(t, m.Sh(`cat "$WORK/seen"`), "noise")
	m.Sh(historyShell + `say user Next >> sessions/live/session.jsonl`)
	assert.Equal(t, "Next\n", m.Sh(`agentfs show --chat --last 1 live | grep -E '^(Plan|Done|Next)'`))
	assert.Equal(t, 2, m.TryCLI("show", "--last", "0", "live").Code)
}
