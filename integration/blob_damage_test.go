package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestABlobWithAWrongBitIsNeverServed(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(withImages + `shot a; mkdir sessions/s;
		cat "$WORK/a.jsonl" | tee files/t.jsonl >> sessions/s/session.jsonl
		cat files/t.jsonl sessions/s/session.jsonl > /dev/null
		for blob in "$STORE"/blobs/* "$STORE"/.agentfs/files-blobs/*; do printf flipped | dd of="$blob" bs=1 seek=9000 conv=notrunc status=none; done`)
	for _, name := range []string{"files/t.jsonl", "sessions/s/session.jsonl"} {
		m.Sh(withImages + `grep -q "blob:sha256:$(name a)" ` + name + `; jq . ` + name + ` > /dev/null`)
	}
	assert.Contains(t, m.ShFails(withImages+`cat "blobs/$(name a)"`), "Input/output error")
	assert.Contains(t, m.TryCLI("status").Stdout, "do not match its name")

	m.Sh(`cat "$WORK/a.jsonl" | tee files/u.jsonl >> sessions/s/session.jsonl
		cmp files/t.jsonl "$WORK/a.jsonl"; cmp <(tail -n 2 sessions/s/session.jsonl) <(cat "$WORK"/{a,a}.jsonl)`)
}
