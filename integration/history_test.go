package integration

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

const (
	historySample = "history/shop/2026-12-25_checkout-button-z-index_a74d9810.md"
	// historyShell has functions that print a session's lines.
	historyShell = `
title() { printf '%-255s\n' "{\"type\":\"title\",\"title\":\"$1\"}"; }
header() { echo "{\"type\":\"session\",\"timestamp\":\"2026-03-04T05:06:07Z\",\"cwd\":\"$1\"}"; }
say() { echo "{\"type\":\"message\",\"message\":{\"role\":\"$1\",\"model\":\"${3-}\",\"content\":\"$2\"}}"; }
await() { until eval "$1"; do sleep 0.05; done 2>/dev/null; }
`
)

func mountHistorySample(t *testing.T, flags ...string) *harness.FS {
	m := harness.New(t, harness.Options{Flags: flags})
	require.NoError(t, os.CopyFS(m.Store, os.DirFS("testdata/omp-store")))
	m.Start()
	return m
}

// assertLinksOpen returns how many links a file has.
func assertLinksOpen(t *testing.T, file string) int {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	links := regexp.MustCompile(`\]\(([^):]*)\)`).FindAllStringSubmatch(string(text), -1)
	for _, link := range links {
		target, err := url.PathUnescape(link[1])
		require.NoError(t, err)
		f, err := os.Open(filepath.Dir(file) + "/" + target)
		require.NoError(t, err)
		require.NoError(t, f.Close())
	}
	return len(links)
}

func TestHistoryOfARealStore(t *testing.T) {
	harness.AlsoPortable(t)
	m := mountHistorySample(t, "--read-only")
	fork := strings.Replace(historySample, "a74d9810", "c91b449a", 1)
	assert.Equal(t, historySample+"\n"+fork+"\n", m.Sh(`grep -ril 'checkout button' history | sort`))
	text := m.Sh(`cat ` + historySample)
	assert.Equal(t, m.CLI("show", "a74d9810"), text)
	assert.Equal(t, fmt.Sprintln(len(text)), m.Sh(`wc -c < `+historySample+` | tr -d ' '`))
	assert.Equal(t, text[len(text)-100:], m.Sh(`tail -c 100 `+historySample))
	assert.Equal(t, text, m.Sh(`cp `+historySample+` "$WORK/copy"; cat "$WORK/copy"`))
	assert.Equal(t, 4, assertLinksOpen(t, m.Path(historySample)))
	assert.Equal(t, 5, assertLinksOpen(t, m.Path(fork)))

	doc, err := os.ReadFile("../docs/history.md")
	require.NoError(t, err)
	assert.Contains(t, string(doc), regexp.MustCompile(`(?m) +$`).ReplaceAllString(text, ""))
}

func TestHistoryNeedsNoBlob(t *testing.T) {
	m := mountHistorySample(t)
	want := m.Sh(`cat ` + historySample)
	m.Sh(`rm "$STORE"/blobs/*`)
	m.Remount()
	assert.Equal(t, want, m.Sh(`cat `+historySample))
	assert.NotContains(t, m.Log(), "refused")
}

func TestHistoryIsReadOnly(t *testing.T) {
	harness.AlsoPortable(t)
	m := mountHistorySample(t)
	before := m.Sh(`ls -lR history; cat history/*/*`)
	for _, script := range []string{
		`echo x >> $f`, `: > $f`, `rm -f $f`, `touch $f`, `chmod 600 $f`, `mv $f history/shop/x.md`, `mv $f agent/x.md`,
		`touch history/shop/new`, `mkdir history/new`, `rmdir history/shop`, `ln -s x history/link`, `mv history/shop history/x`,
	} {
		assert.Regexp(t, "Read-only file system|Operation not permitted", m.ShFails("f="+historySample+"; "+script), script)
	}
	assert.Equal(t, before, m.Sh(`ls -lR history; cat history/*/*`))
}

func TestHistoryShowsWritesAtOnce(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	m.Sh(historyShell + `
		s=sessions/demo/session.jsonl
		mkdir sessions/demo
		cmp /dev/null history/default/*_untitled_demo.md
		header /w/shop >> $s
		test "$(ls history)" = shop
		inode=$(ls -i history/shop/2026-03-04_untitled_demo.md)
		say user 'Fix the cart' >> $s
		test ! -e history/shop/2026-03-04_untitled_demo.md
		f=history/shop/2026-03-04_fix-the-cart_demo.md
		test "$(ls -i $f)" = "${inode/untitled/fix-the-cart}"
		for n in $(seq 20); do
			say assistant "reply $n" >> $s
			test "$(tail -n 1 $f)" = "reply $n"
			test $(wc -c < $f) = $(cat $f | wc -c)
		done
		sed 's/reply 7/REPLY 7/' $s > "$WORK/edited"; cat "$WORK/edited" > $s
		grep -q 'REPLY 7' $f
		echo 'move /w/other' > sessions/demo/ctl
		test ! -e $f
		agentfs show demo | cmp - history/other/*
		rm -r sessions/demo
		test -z "$(ls history)"`)
}

func TestHistorySortsByTime(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	out := m.Sh(historyShell + `
		add() { mkdir sessions/$1; header $2 > sessions/$1/session.jsonl; touch -t $3 sessions/$1/session.jsonl; }
		add a /w/shop 202602010000; add b /w/shop 202603010000; add c /w/shop 202601010000; add d /x/shop 202604010000
		ls -t history; ls -t history/shop | cut -d_ -f3`)
	assert.Equal(t, "x-shop\nshop\nb.md\na.md\nc.md\n", out)
	inodes := m.Sh(`ls -iR history`)
	m.Remount()
	assert.Equal(t, inodes, m.Sh(`ls -iR history`))
}

func TestHistoryTailFollows(t *testing.T) {
	harness.UseRaceDetector(t)
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	m.Sh(historyShell + `
		s=sessions/live/session.jsonl
		mkdir sessions/live
		{ title ''; header /w/shop; say user first; } > $s
		tail -c +1 -s 0.05 -f history/shop/*_first_live.md > "$WORK/seen" 2> "$WORK/errors" &
		trap "kill $!; wait" EXIT
		await 'grep -q first "$WORK/seen"'

		say assistant second model-a >> $s
		printf '{"role":"user","con' >> $s
		await 'grep -q second "$WORK/seen"'
		printf 'tent":"third"}\n' >> $s

		# The agent gives the session a title, behind the mount's back.
		stored=$(echo "$STORE"/sessions/*/*_live.jsonl)
		title 'A much longer title' | dd of="$stored" conv=notrunc 2> /dev/null
		say assistant fourth model-b >> "$stored"
		f=history/shop/2026-03-04_a-much-longer-title_live.md
		await "test -e $f"
		say user fifth >> $s
		await 'grep -q fifth "$WORK/seen"'

		grep -q '^# A much longer title' $f
		grep -q '^- Models: model-a, model-b *$' $f
		diff <(tail -n +3 "$WORK/seen" | grep -v '^- Models') <(tail -n +3 $f | grep -v '^- Models')
		cmp /dev/null "$WORK/errors"`)
}

func TestHistoryLinksForAnyName(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(historyShell + `
		id='a b&amp;(c)#%41'
		mkdir "sessions/$id"
		{ header /w/shop; say toolResult 'artifact://0 agent://0-Plan'; echo torn; } > "sessions/$id/session.jsonl"
		echo log > "sessions/$id/artifacts/+.bash.log"
		echo plan > "sessions/$id/agent/+Plan.md"
		cp -R "$STORE/sessions/--w-shop--" "$STORE/sessions/twin"
		await 'test $(ls history/shop | wc -l) = 2'
		grep -qF '%2541~2/' history/shop/*~2.md`)
	files, err := filepath.Glob(m.Path("history/shop/*"))
	require.NoError(t, err)
	require.Len(t, files, 2)
	for _, file := range files {
		assert.Equal(t, 5, assertLinksOpen(t, file))
	}
	assert.Equal(t, "2\n", m.Sh(`ls -i history/shop | awk '{print $1}' | sort -u | grep -c .`))
}

func TestHistoryOutlivesItsSession(t *testing.T) {
	harness.AlsoPortable(t)
	m := mountHistorySample(t)
	assert.Equal(t, m.CLI("show", "a74d9810"), m.Sh(historyShell+`
		exec 3< `+historySample+`
		rm "$STORE"/sessions/*/*a74d9810.jsonl
		await 'test ! -e `+historySample+`'
		cat <&3`))
}

func TestShowRefusals(t *testing.T) {
	m := harness.New(t, harness.Options{})
	require.NoError(t, os.CopyFS(m.Store, os.DirFS("testdata/omp-store")))
	for id, cause := range map[string]string{"01a2": "ambiguous", "nope": `no conversation "nope"`} {
		result := m.TryCLI("show", id)
		assert.Equal(t, 1, result.Code)
		assert.Contains(t, result.Stderr, cause)
		assert.Empty(t, result.Stdout)
	}
}
