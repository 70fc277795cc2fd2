package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// withOhMyPiHome copies a store that oh-my-pi wrote to $OMP, and sets $S to one of its sessions.
func withOhMyPiHome(t *testing.T, home string) (m *harness.FS, prelude string) {
	sample, err := filepath.Abs("testdata/omp-store")
	require.NoError(t, err)
	m = harness.Mount(t, harness.Options{Env: noAgentVariables})
	prelude = `OMP=` + home + `; ID=01a2ae18-5ba0-7795-b181-e9dba74d9810; S=$(echo "$OMP"/sessions/*/*$ID.jsonl); `
	m.Sh(`mkdir -p ` + home + `; cp -r ` + sample + `/. ` + home + `; chmod -R u+w ` + home + `; ` + prelude + `touch "$OMP/agent.db" "${S%/*}/.s.jsonl.lock"`)
	return m, prelude
}

func TestImportOhMyPi(t *testing.T) {
	m, prelude := withOhMyPiHome(t, "~/.omp/agent")
	assert.Contains(t, m.CLI("import", "--dry-run"), "into sessions/: 8 new")
	assert.Contains(t, m.CLI("import", "--follow"), "into sessions/: 8 new")
	assert.Contains(t, m.CLI("status"), "into sessions/: kept current")
	m.Remount()
	m.Sh(prelude + `diff -r -x '.*.lock' "$OMP/sessions" "$STORE/sessions"; test -z "$(find "$STORE" -name '.*.lock' -o -name agent.db)"
		grep -qF "$(base64 -w0 "$OMP"/blobs/*.png)" sessions/$ID/session.jsonl; cmp "${S%.jsonl}/0.bash.log" sessions/$ID/artifacts/0.bash.log
		agentfs fsck`)
	assert.Contains(t, m.Sh(`cat history/*/*.md`), "oh-my-pi")

	// It adds a turn with a new image, and then rewrites the file for a new title.
	const addTurn = `head -c 3000 /dev/urandom > ~/image; hash=$(sha256sum < ~/image | cut -c1-64); cp ~/image "$OMP/blobs/$hash"
		echo '{"type":"message","id":"z","message":{"role":"user","content":[{"type":"text","text":"xylophone"},{"type":"image","data":"blob:sha256:'$hash'","mimeType":"image/png"}]}}' >> "$S"; `
	assert.Contains(t, m.Sh(prelude+addTurn+`agentfs search xylophone`), "xylophone")
	m.Sh(prelude + `grep -qF "$(base64 -w0 ~/image)" sessions/$ID/session.jsonl`)
	m.Sh(prelude + `cp "$S" ~/old; sed -i '1s/"title":"/&new /' "$S"; ! cmp -s "$S" ~/old; agentfs import omp
		diff -r -x '.*.lock' "$OMP/sessions" "$STORE/sessions"; cmp ~/old "$STORE"/.agentfs/trash/*/sessions/$ID/session.jsonl`)
	assert.Contains(t, m.Sh(`agentfs import --unfollow omp`), "No longer following")
	assert.Contains(t, m.Sh(`agentfs import --store ~/.omp/agent`), "in the store already")
}

func TestImportFindsOhMyPiWhereItsVariablesPutIt(t *testing.T) {
	m, _ := withOhMyPiHome(t, "~/data/omp")
	for _, command := range []string{
		`XDG_DATA_HOME=~/data agentfs import`, `PI_CODING_AGENT_DIR=~/data/omp agentfs import`, `agentfs import ~/data/omp`, `agentfs import ~/data/omp/sessions`,
	} {
		assert.Regexp(t, `^Imported \S+/data/omp/sessions into sessions/: .*\n$`, m.Sh(command), command)
	}
}

// ohMyPiActions do to the session $S what oh-my-pi does. archive sets $A to the result.
const ohMyPiActions = `
	say() { echo '{"type":"message","id":"'$1'","parentId":"538df8d4","timestamp":"2026-12-26T10:00:0'${2:-0}'.000Z","message":{"role":"user","content":"'$1'"}}' >> "$S"; }
	retitle() { sed -i '1s/z-index/Z-INDEX/' "$S"; }
	archive() { A=$OMP/archive/${S#"$OMP"/}.gz; mkdir -p "${A%/*}"; gzip < "$S" > "$A"; rm "$S"; mv "${S%.jsonl}" "${A%/*}"; }
	relocate() { mkdir "$OMP/sessions/-new"; mv "$S" "${S%.jsonl}" "$OMP/sessions/-new"; S=$OMP/sessions/-new/${S##*/}; }
	resume() { agentfs resume --print --cwd ~ $ID; }
	redact() { echo checkout button | agentfs redact --apply; }
	rows() { agentfs ls --json | jq -r '.[].id' | grep -c $ID; }
	`

func TestImportTakesWhatOhMyPiHasArchived(t *testing.T) {
	m, prelude := withOhMyPiHome(t, "~/.omp/agent")
	archived := m.Sh(prelude + ohMyPiActions + `seq 40000 | sed 's/.*/{"type":"custom","id":"c&","data":"several chunks"}/' >> "$S"
		cp -r "$OMP/sessions" ~/before; archive; mv "$A" ~/whole.gz; head -c 100 ~/whole.gz > "$A.1.2.tmp"; printf %s "$A"`)

	for _, damage := range []string{
		`head -c 0`, `head -c -100`, `cat - ~/whole.gz`,
		`{ head -c -8; printf 1234; tail -c 4 ~/whole.gz; }`, // the checksum
		`{ head -c 70M /dev/zero | gzip; }`,
	} {
		out := m.Sh(damage + ` < ~/whole.gz > ` + archived + `; agentfs import 2>&1 && exit 1; test -z "$(find "$STORE/sessions" -name '*d9810.jsonl')"`)
		assert.Contains(t, out, archived, damage)
	}

	m.Sh(`cp ~/whole.gz ` + archived)
	assert.Regexp(t, `archive/sessions into sessions/: 1 new.* 2.2 MB to copy, which would take about 2.2 MB`, m.CLI("import", "--dry-run"))
	assert.Contains(t, m.CLI("import"), "archive/sessions into sessions/: 1 new")
	m.Remount()
	m.Sh(prelude + `diff -r -x '.*.lock' ~/before "$STORE/sessions"; agentfs fsck
		grep -qF "$(base64 -w0 "$OMP"/blobs/*.png)" sessions/$ID/session.jsonl`)
}

func TestWhatOhMyPiMovesRevivesNothing(t *testing.T) {
	for _, change := range []string{`true`, `agentfs rm $ID`, `redact`} {
		for _, move := range []string{`archive`, `relocate`, `relocate; agentfs import; archive`} {
			t.Run(change+" "+move, func(t *testing.T) {
				m, prelude := withOhMyPiHome(t, "~/.omp/agent")
				m.Sh(prelude + ohMyPiActions + `content() { find "$STORE/sessions" -type f -exec sha256sum {} + | sed 's| .*/| |' | sort; }
					agentfs import; ` + change + `; content > ~/before; ` + move + `; agentfs import; content | diff ~/before -; agentfs fsck`)
			})
		}
	}
}

func TestOhMyPisSessionKeepsEveryTurn(t *testing.T) {
	for name, story := range map[string]string{
		"moved with a new header":       `agentfs import; say one; relocate; sed -i '2s|/shop"|/elsewhere"|' "$S"; say two`,
		"another has the same artifact": `say one; say two; agentfs import; mv "${S%.jsonl}" "${S%/*}/2027_new"; rm "$S"; echo {} > "${S%/*}/2027_new.jsonl"`,
		"an old archive stays behind":   `say one; archive; agentfs import; resume; retitle; say two; agentfs import; rm -r "$S" "${S%.jsonl}"`,
		"the archive has later turns":   `agentfs import; say one; archive; resume; grep -q '"one"' "$S"; say two`,
		"it goes on after its archival": `say one; archive; agentfs import; say two`,
	} {
		t.Run(name, func(t *testing.T) {
			m, prelude := withOhMyPiHome(t, "~/.omp/agent")
			m.Sh(prelude + ohMyPiActions + story + `; agentfs import`)
			m.Remount()
			assert.Equal(t, "one\ntwo\n1\n", m.Sh(prelude+`jq -r '.message.content | strings' sessions/$ID/session.jsonl
				test -s sessions/$ID/artifacts/0; ls sessions | grep -c $ID; agentfs fsck >&2`))
		})
	}
}

func TestCopiesOfOhMyPisSessionAreOneConversation(t *testing.T) {
	for name, story := range map[string]string{
		"two machines": `cp -a ~/.omp ~/laptop; say desk; S=~/laptop/${S#~/.omp/} say laptop 5; agentfs import; agentfs import ~/laptop`,
		"two projects": `agentfs import; mkdir "$STORE/sessions/-other"; cp "$S" "$STORE/sessions/-other"; say desk; agentfs import
			S=$STORE/sessions/-other/${S##*/} say laptop 5`,
	} {
		t.Run(name, func(t *testing.T) {
			m, prelude := withOhMyPiHome(t, "~/.omp/agent")
			prelude += ohMyPiActions
			m.Sh(prelude + story)
			m.Remount()
			assert.Equal(t, "1\n", m.Sh(prelude+`rows`))
			page := m.Sh(`cat history/*/*_a74d9810.md`)
			assert.Regexp(t, `(?s)\nlaptop\n.*## Branch.*\ndesk\n`, page)
			if name == "two machines" {
				m.Sh(`cd history/*shop; grep -o '[.][.]/[^)]*artifacts/0' *_a74d9810.md | xargs cat`)
			}

			m.Sh(prelude + `rm -r "$S" "${S%.jsonl}"; S=$(resume | sed 's/.* //'); grep -q laptop "$S"; test -s "${S%.jsonl}/0.bash.log"`)
			removed := strings.Fields(m.Sh(prelude + `agentfs rm $ID`))
			assert.Len(t, removed, 2)
			assert.NotContains(t, m.CLI("ls", "--all"), "a74d9810 ")
			m.ShFails(`agentfs search laptop`)
			for _, path := range removed {
				m.CLI("undelete", path)
			}
			m.Sh(`agentfs search laptop desk`)
		})
	}
}
