package integration

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

const (
	cartPage       = "history/shop/2026-03-04_empty-cart_c1a0de01.md"
	cartTranscript = "claude/-w-shop/11111111-1111-4111-8111-1111c1a0de01.jsonl"
)

// mountAgents has a conversation of each agent in files/, and the originals in $WORK/agents.
func mountAgents(t *testing.T) *harness.FS {
	dir, err := filepath.Abs("testdata/agents")
	require.NoError(t, err)
	m := harness.Mount(t, harness.Options{Env: []string{"AGENTS=" + dir, "TZ=UTC"}})
	m.Sh(`cp -R "$AGENTS" "$WORK/agents"; cp -R "$AGENTS"/. files/`)
	return m
}

func TestHistoryOfEveryAgent(t *testing.T) {
	harness.AlsoPortable(t)
	m := mountAgents(t)
	pages, links := strings.Fields(m.Sh(`find history -type f`)), 0
	require.Len(t, pages, 9)
	for _, page := range pages {
		links += assertLinksOpen(t, m.Path(page))
		assert.Equal(t, m.Sh(`cat `+page), m.CLI("show", page))
	}
	assert.Equal(t, 22, links)
	assert.Equal(t, "PNG", m.Sh(`cd history/shop; head -c 4 $(grep -ho '\.\./.*\.png' *_c1a0de01.md) | tail -c 3`))
	before := m.Sh(`ls -liR history; grep -r '' history`)
	m.Remount()
	assert.Equal(t, before, m.Sh(`ls -liR history; grep -r '' history`))
}

func TestHistoryLinksTheBlobsOfFiles(t *testing.T) {
	m := mountAgents(t)
	m.Sh(`head -c 30000 /dev/urandom > "$WORK/image"; data=$(base64 < "$WORK/image" | tr -d '\n')
		echo '{"type":"response_item","payload":{"type":"function_call_output","output":[{"text":"see '$data' here"},{"type":"input_image","image_url":"data:image/jpeg;base64,'$data'"}]}}' >> files/codex/*/*/*/*c0de0002.jsonl
		cd history/shop
		grep -qF 'see [base64 omitted] here' *_c0de0002.md
		cmp "$WORK/image" $(grep -o '\.\./\.\./blobs/.*\.jpg' *_c0de0002.md)`)
}

func TestHistoryOfOhMyPisSubagents(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	m.Sh(historyShell + `
		s=sessions/demo
		mkdir $s
		{ header /w/shop; say user Plan; } > $s/session.jsonl
		tail -c +1 -f history/shop/*_demo.md > "$WORK/seen" &
		trap "kill $!; wait $! || true" EXIT
		await 'grep -q "^Plan" "$WORK/seen"'
		{ header /w/shop; say user Scout; } > $s/agent/0-Scout.jsonl
		grep -qF '(2026-03-04_plan_demo/2026-03-04_scout_0-Scout.md)' history/shop/*_demo.md
		grep -qF '(../2026-03-04_plan_demo.md)' history/shop/*_demo/*_0-Scout.md

		say assistant Done >> $s/session.jsonl
		await 'grep -q Done "$WORK/seen"'`)
	// The top has grown. A follower misses no text, and sees none twice unless it reads through the page cache.
	changes := m.Try(`diff <(grep -v '^- Subagent' history/shop/*_demo.md) "$WORK/seen"`)
	assert.Empty(t, changes.Stderr)
	if assert.NotContains(t, changes.Stdout, "\n< "); !harness.Portable() {
		assert.Equal(t, harness.Result{}, changes)
	}
}

func TestShowAndListEveryAgent(t *testing.T) {
	m := mountAgents(t)
	page := m.Sh(`cat ` + cartPage)
	for _, name := range []string{"c1a0de01", "11111111-1111-4111-8111-1111c1a0de01", m.Path("files", cartTranscript), m.StorePath(".agentfs/files", cartTranscript)} {
		assert.Equal(t, page, m.CLI("show", name), name)
	}
	outside := m.Sh(`cd "$WORK"; AGENTFS_STORE=none agentfs show agents/` + cartTranscript)
	assert.Contains(t, outside, "("+filepath.Join(m.Work, "agents", cartTranscript)+")")
	assert.Contains(t, outside, "\nAlso check the tax\n")
	assert.Contains(t, m.ShFails(`agentfs show files/claude/-w-shop/metrics.jsonl`), "is no conversation")
	assert.Contains(t, m.ShFails(`agentfs show a/b.jsonl`), "no such file")

	plain := m.TryCLI("ls")
	assert.Equal(t, harness.Result{Stdout: "ID  TITLE  CWD  TIME  SIZE  PARENT\n", Stderr: "9 more conversations: see agentfs ls --all\n"}, plain)
	assert.Regexp(t, `(?m)^44444444\S+ +pi +Coupons +/w/shop +2026-03-04 05:06 `, m.CLI("ls", "--all"))
	assert.Equal(t, "claude codex copilot gemini pi\n", m.Sh(`agentfs ls --all --json | jq -r 'map(.agent) | unique | join(" ")'`))
}

func TestSearchCommand(t *testing.T) {
	m := mountAgents(t)
	m.Stop()
	line, _, _ := strings.Cut(m.Sh(`agentfs show c1a0de01 | grep -n "Also check"`), ":")
	assert.Equal(t, "Empty cart · claude · 2026-03-04\n"+
		"  user:      "+line+": Also «check» the «tax»\n"+
		"  page:      "+cartPage+"\n"+
		"  resume:    agentfs resume 11111111-1111-4111-8111-1111c1a0de01\n", m.CLI("search", "TAX", "check"))
	for args, want := range map[string]int{
		`'check the tax'`: 1, `'"check the tax"'`: 1, `-- -j2`: 1, `the --limit 0`: 8, `the --limit 2`: 2, `the --agent gemini`: 2,
		`rule --role tool`: 1, `the --project it-s-here`: 1, `the --project /w/shop/`: 7, `tax --since 2026-03-04`: 1, `tax --since 9999w`: 1,
	} {
		var results []struct{ Page string }
		require.NoError(t, json.Unmarshal([]byte(m.Sh(`agentfs search --json `+args)), &results))
		assert.Len(t, results, want, args)
	}
	for args, code := range map[string]int{
		`'tax check'`: 1, `'ta.'`: 1, `'tax OR cart'`: 1, `tax --since 1h`: 1,
		``: 2, `''`: 2, `$'a\nb'`: 2, `tax --agent x`: 2, `tax --role x`: 2, `tax --since 03/04`: 2, `tax --limit -1`: 2, `tax --project ''`: 2,
	} {
		result := m.Try(`agentfs search ` + args)
		assert.Equal(t, code, result.Code, args)
		assert.Empty(t, result.Stdout, args)
		assert.NotEmpty(t, result.Stderr, args)
	}
	assert.Equal(t, "[]\n", m.TryCLI("search", "--json", "absent").Stdout)
}

func TestSearchInTheMount(t *testing.T) {
	harness.AlsoPortable(t)
	m := mountAgents(t)
	assert.Empty(t, m.Sh(`ls -A search; ls -A search/absent; ls -A 'search/"tax check"'`))
	assert.Equal(t, "../../"+cartPage+"\n", m.Sh(`readlink 'search/tax check'/*`))
	assert.Equal(t, m.CLI("show", "c1a0de01"), m.Sh(`cat 'search/"check the TAX"'/*`))
	assert.Equal(t, m.CLI("show", "a1b2c3d"), m.Sh(`cat search/footer/2026-03-04_find-the-total_a1b2c3d.md`))
	m.ShFails(`mkdir search/tax/new`)
	m.Sh(historyShell + `
		say user 'a quokka' >> files/pi/*/*.jsonl
		test -e search/quokka/*_00b10001.md
		agentfs search quokka
		sed -i.bak /quokka/d files/pi/*/*.jsonl
		test -z "$(ls search/quokka)"`)
	assert.Equal(t, 1, m.TryCLI("search", "quokka").Code)
}

func TestSearchesRaceAWriter(t *testing.T) {
	harness.UseRaceDetector(t)
	m := mountAgents(t)
	m.Sh(historyShell + `
		for n in 1 2; do (for i in $(seq 5); do cat search/the/* > /dev/null; agentfs search tax > /dev/null; done) & done
		for n in $(seq 8); do
			say user "needle-$n." >> files/pi/*/*.jsonl
			test "$(tail -n 1 search/needle-$n./*)" = "needle-$n."
			agentfs search needle-$n.
		done
		for job in $(jobs -p); do wait $job; done`)
}

func TestTheCacheIsPrivateAndForgetsRemovedText(t *testing.T) {
	m := mountAgents(t)
	m.Env = append(m.Env, "XDG_CACHE_HOME="+filepath.Join(m.Work, "cache"))
	m.Remount()
	m.Sh(historyShell + `
		mkdir sessions/leak
		{ header /w/shop; say user hunter2; } > sessions/leak/session.jsonl
		umask 0
		agentfs search hunter2
		cat history/shop/*_leak.md
		test -z "$(find "$XDG_CACHE_HOME" \( -type d ! -perm 700 \) -o \( -type f ! -perm 600 \))"
		test ! -e ~/.cache
		grep -rq hunter2 "$XDG_CACHE_HOME"
		rm -r sessions/leak
		agentfs gc
		grep -rq hunter2 "$XDG_CACHE_HOME"
		agentfs gc --apply`)
	m.Stop()
	assert.Equal(t, 1, m.Try(`grep -r hunter2 "$XDG_CACHE_HOME"`).Code)
	assert.Contains(t, m.CLI("search", "tax"), cartPage)
}

func TestSearchIncludesFollowedSources(t *testing.T) {
	m := harness.New(t, harness.Options{})
	m.Sh(historyShell + `
		mkdir logs
		{ header /w/shop; say user first; } > logs/a.jsonl
		agentfs import --follow ./logs
		say user quokka >> logs/a.jsonl
		agentfs search quokka`)
}

func TestAPageOutlivesItsTranscriptInFiles(t *testing.T) {
	m := mountAgents(t)
	assert.Equal(t, m.CLI("show", "00b10001"), m.Sh(`
		exec 3< history/shop/*_00b10001.md
		rm files/pi/*/*.jsonl
		test -z "$(ls history/shop | grep 00b10001 || true)"
		cat <&3`))
}
