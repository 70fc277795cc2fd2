package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

const nestedSession = "sessions/019e0000-0001-7000-8000-000000000011"

func TestNestedOutputsResolve(t *testing.T) {
	m := withCopyOf(t, "omp-nested")
	m.Start()
	assert.Equal(t, "cart.go\ncart.go\ncart.go\n", m.Sh(`cat agent/Plan.Scout/where `+nestedSession+`/agent/Plan.Scout/where
		agentfs read agent://Plan.Scout/where`))
	assert.Equal(t, "Plan\nPlan.Scout\nPlan.Scout.jsonl\nPlan.Scout.md\nPlan.jsonl\nPlan.md\n", m.Sh(`LC_ALL=C ls agent`))
	assert.Equal(t, "Plan.jsonl\nPlan.md\n", m.Sh(`ls `+nestedSession+`/agent`), "a copy of the session meets each file once")

	// oh-my-pi itself adds a third level, and a file that is no output.
	m.Sh(`cd "$STORE"/sessions/*/*/Plan; mkdir Plan.Scout; echo '{"n":3}' > Plan.Scout/Plan.Scout.Dig.md; echo x > notes.md`)
	harness.Eventually(t, "the third level shows", func() bool { return m.Try(`cat agent/Plan.Scout.Dig/n`).Stdout == "3\n" })
	assert.Equal(t, "{\"n\":3}\n", m.CLI("read", "--session", "0011", "agent://Plan.Scout.Dig"))
	assertAbsent(t, m.Path("agent", "notes.md"))
}

func TestNestedTranscriptsAreLikeAnyOther(t *testing.T) {
	m := withCopyOf(t, "omp-nested")
	m.Start()
	record := pictureRecord(pictureBytes(1, 3000))
	require.NoError(t, os.WriteFile(filepath.Join(m.Work, "line"), []byte(record), 0o600))
	const start = `cd ` + nestedSession + `; F=artifacts/Plan/Plan.Scout/Plan.Scout.Dig.jsonl; `
	m.Sh(start + `mkdir artifacts/Plan/Plan.Scout artifacts/data; cp "$WORK/line" $F; cp "$WORK/line" artifacts/data/data.jsonl`)
	m.Sh(`grep -q blob:sha256: "$STORE"/sessions/*/*/Plan/*/*.jsonl; cmp "$WORK/line" "$STORE"/sessions/*/*/data/data.jsonl`)
	assert.Equal(t, record+record+record, m.Sh(start+`cat $F agent/Plan.Scout.Dig.jsonl "$MNT/agent/Plan.Scout.Dig.jsonl"`))

	assert.Equal(t, record+record, m.Sh(start+`rm $F; cat "$MNT"/.trash/*/`+nestedSession+`/$F; agentfs undelete $F >&2; cat $F`))

	m.Sh(`mv "$STORE/blobs" "$WORK/blobs"; mkdir "$STORE/blobs"`)
	assert.Regexp(t, `Plan\.Scout\.Dig\.jsonl:1: missing-blob`, m.TryCLI("fsck").Stdout)
	m.Sh(`rmdir "$STORE/blobs"; mv "$WORK/blobs" "$STORE/blobs"`)

	assert.Equal(t, record, m.Sh(start+`mv artifacts/Plan artifacts/old; cat artifacts/old/Plan.Scout/*.jsonl`), "the image goes along")
}

func TestANestedOutputKeepsItsOldVersion(t *testing.T) {
	m := withCopyOf(t, "omp-nested")
	m.Start()
	const start = `cd ` + nestedSession + `; F=artifacts/Plan/Plan.Scout.md; `
	old := m.Sh(start + `cat $F`)
	m.Sh(start + `echo new > $F; echo a > artifacts/Plan/notes.md; echo b > artifacts/Plan/notes.md`)
	assert.Equal(t, old, m.Sh(`cat .trash/*/`+nestedSession+`/artifacts/Plan/*`), "and a file that is no output keeps none")
	assert.Equal(t, old, m.Sh(start+`agentfs undelete --force $F >&2; cat $F`))
}
