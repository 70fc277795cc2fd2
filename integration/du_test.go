package integration

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

func TestDuAgreesWithTheMountAndTheDisk(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(withImages + `shot a; shot b; mkdir sessions/big sessions/small
		cat "$WORK"/{a,a,a,b}.jsonl | tee files/t.jsonl > sessions/big/session.jsonl; seq 1000 > sessions/big/artifacts/0.bash.log
		cp "$WORK/a.jsonl" sessions/small/session.jsonl; echo plain > files/plain`)
	bytesIn := func(dirs string) int64 {
		n, err := strconv.ParseInt(strings.TrimSpace(m.Sh(`find `+dirs+` -type f -exec cat {} + | wc -c`)), 10, 64)
		require.NoError(t, err)
		return n
	}
	size := func(presented, stored string) string {
		p, s := bytesIn(presented), bytesIn(stored)
		return fmt.Sprintf(`"presented": %d, "stored": %d, "saving": %d`, p, s, p-s)
	}
	const sessions, files = ` "$STORE"/{sessions,blobs}`, ` "$STORE"/.agentfs/files{,-blobs}`
	savings := fmt.Sprintf(`"images": %d, "compression": 0`, bytesIn("files")-bytesIn(files))
	assert.JSONEq(t, fmt.Sprintf(`{"total": {%s}, "sessions": {%s}, "files": {%s}, "otherBlobs": 0, "trash": {"files": 0, "stored": 0},
		"largest": [{"id": "big", %s}, {"id": "small", %s}], "filesSavings": {%s}, "directories": [{"name": ".", %[3]s, %[6]s}]}`,
		size("sessions files", sessions+files), size("sessions", sessions), size("files", files),
		size("sessions/big", `"$STORE"/sessions/*/*_big* "$STORE/blobs"`),
		size("sessions/small", `"$STORE"/sessions/*/*_small* "$WORK/a"`), savings), m.CLI("du", "--json"))
	assert.Regexp(t, `(?m)^total +1\.8 MB +60\d kB +1\.2 MB \(66\.\d%\)$`, m.CLI("du"))

	m.Sh(`rm -r sessions/big`)
	var after struct{ OtherBlobs int }
	require.NoError(t, json.Unmarshal([]byte(m.CLI("du", "--json")), &after))
	assert.Equal(t, 150_000, after.OtherBlobs)
}
