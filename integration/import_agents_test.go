package integration

import (
	"path/filepath"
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

// archiveInOhMyPi does to $S what oh-my-pi's gc does, and sets $A to the result.
const archiveInOhMyPi = `A=$OMP/archive/${S#"$OMP"/}.gz; mkdir -p "${A%/*}"; gzip < "$S" > "$A"; rm "$S"; mv "${S%.jsonl}" "${A%/*}"; `

func TestImportTakesWhatOhMyPiHasArchived(t *testing.T) {
	m, prelude := withOhMyPiHome(t, "~/.omp/agent")
	archived := m.Sh(prelude + `for i in $(seq 40000); do echo '{"type":"custom","id":"c'$i'","data":"several chunks"}'; done >> "$S"
		cp -r "$OMP/sessions" ~/before; ` + archiveInOhMyPi + `mv "$A" ~/whole.gz; printf %s "$A"`)

	const wrongChecksum = `{ head -c -8; printf 1234; tail -c 4 ~/whole.gz; }`
	for _, damage := range []string{`head -c 0`, `head -c -100`, `cat - ~/whole.gz`, wrongChecksum} {
		out := m.Sh(damage + ` < ~/whole.gz > ` + archived + `; agentfs import 2>&1 && exit 1; test -z "$(find "$STORE/sessions" -name '*d9810.jsonl')"`)
		assert.Contains(t, out, archived, damage)
	}

	m.Sh(`cp ~/whole.gz ` + archived)
	assert.Contains(t, m.CLI("import", "--dry-run"), "into sessions/: 1 new")
	assert.Contains(t, m.CLI("import"), "into sessions/: 1 new")
	m.Remount()
	m.Sh(prelude + `diff -r -x '.*.lock' ~/before "$STORE/sessions"; agentfs fsck
		grep -qF "$(base64 -w0 "$OMP"/blobs/*.png)" sessions/$ID/session.jsonl`)
}

func TestArchivingInOhMyPiRevivesNothing(t *testing.T) {
	for name, change := range map[string]string{
		"unchanged": `true`,
		"removed":   `agentfs rm $ID`,
		"redacted":  `echo checkout button | agentfs redact --apply`,
	} {
		t.Run(name, func(t *testing.T) {
			m, prelude := withOhMyPiHome(t, "~/.omp/agent")
			m.Sh(prelude + `agentfs import; ` + change + `; cp -r "$STORE/sessions" ~/before; ` + archiveInOhMyPi + `
				agentfs import; diff -r ~/before "$STORE/sessions"`)
		})
	}
}

func TestImportFindsOhMyPiWhereItsVariablesPutIt(t *testing.T) {
	m, _ := withOhMyPiHome(t, "~/data/omp")
	for _, command := range []string{
		`XDG_DATA_HOME=~/data agentfs import`, `PI_CODING_AGENT_DIR=~/data/omp agentfs import`, `agentfs import ~/data/omp`, `agentfs import ~/data/omp/sessions`,
	} {
		assert.Regexp(t, `^Imported \S+/data/omp/sessions into sessions/: .*\n$`, m.Sh(command), command)
	}
}

func TestCodexsIndexReachesTheStore(t *testing.T) {
	m := harness.Mount(t, harness.Options{Env: noAgentVariables})
	const name = `name() { echo '{"id":"'$1'","thread_name":"n"}' >> ~/.codex/session_index.jsonl; }; `
	isCurrent := func() bool {
		return m.Try(`ls history; cmp ~/.codex/session_index.jsonl files/codex-sessions.session_index.jsonl`).Code == 0
	}
	m.Sh(name + `mkdir -p ~/.codex/sessions; echo 1 > ~/.codex/sessions/r.jsonl; name a; agentfs import`)
	assert.True(t, isCurrent(), "imported")
	m.Sh(name + `name b; agentfs adopt codex`)
	assert.True(t, isCurrent(), "adopted")
	m.Sh(name + `name c`)
	harness.Eventually(t, "the mount imports the index", isCurrent)
	assert.Equal(t, "codex-archived_sessions\ncodex-sessions\ncodex-sessions.session_index.jsonl\n", m.Sh(`ls -A files`))
}
