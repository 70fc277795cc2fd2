package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestDemo(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.New(t, harness.Options{Env: []string{"CHECKOUT=" + harness.Checkout(t)}})
	out := m.Sh(`"$CHECKOUT/integration/demo.sh" "$(command -v agentfs)"`)
	hash := m.Sh(`sha256sum "$CHECKOUT/integration/testdata/demo.png"`)[:64]
	for _, want := range []string{
		`"data":"blob:sha256:` + hash, `"data":"iVBORw0KGgo`, hash + "  blobs/" + hash,
		"Full output: artifact://0]\n", "\n100000\n", "\nleak\n", "{\n  \"title\": \"leak\"\n}\n",
	} {
		assert.Contains(t, out, want)
	}
	assert.Empty(t, m.Sh(`ls -A "$TMPDIR"`), "it cleans up")
}
