package integration

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/fs"
	"agentfs/integration/harness"
)

// These are the limits as docs/durability.md states them.
const (
	mib           = 1 << 20
	lineLimit     = 256 * mib
	documentLimit = 128 * mib
	nestingLimit  = 512
)

func TestLinePastTheLimit(t *testing.T) { refuseLongLine(t, harness.Mount(t, harness.Options{})) }

func TestExtractionLimits(t *testing.T) { refuseLargeDocuments(t, harness.Mount(t, harness.Options{})) }

// startLine makes a session, and leaves a line of so many bytes unfinished in it.
func startLine(t *testing.T, m *harness.FS, id string, size int) *os.File {
	t.Helper()
	require.NoError(t, os.Mkdir(m.Path("sessions", id), 0o700))
	f := openPath(t, m.Path("sessions", id, "session.jsonl"), os.O_WRONLY|os.O_APPEND)
	for piece := bytes.Repeat([]byte("x"), mib); size > 0; size -= mib {
		_, err := f.Write(piece[:min(size, mib)])
		require.NoError(t, err)
	}
	return f
}

func assertStillServes(t *testing.T, m *harness.FS) {
	t.Helper()
	line := pictureRecord(pictureBytes(1, 3000))
	require.NoError(t, os.MkdirAll(m.Path("sessions/probe"), 0o700))
	require.NoError(t, os.WriteFile(m.Path("sessions/probe/session.jsonl"), []byte(line), 0o600))
	assertFileHolds(t, m.Path("sessions/probe/session.jsonl"), []byte(line))
}

func refuseLongLine(t *testing.T, m *harness.FS) {
	f := startLine(t, m, "long", lineLimit)
	assert.Equal(t, lineLimit, countersOf(t, m).UnfinishedLineBytes)
	for _, rest := range []string{"x", "the end of that line\n"} {
		_, err := f.WriteString(rest)
		require.ErrorIs(t, err, syscall.EFBIG)
		assert.Zero(t, countersOf(t, m).UnfinishedLineBytes)
	}
	writeText(t, f, `{"next":1}`+"\n")
	require.NoError(t, f.Close())

	assert.Contains(t, m.ShFails(`truncate -s 1T sessions/long/session.jsonl`), "File too large")
	assert.Equal(t, `{"next":1}`+"\n", contentOf(t, m.Path("sessions/long/session.jsonl")))
	assert.Contains(t, m.Log(), "a line is longer than the limit of 256 MiB")
	assertStillServes(t, m)
}

func refuseLargeDocuments(t *testing.T, m *harness.FS) {
	nested := func(depth int, inner string) string {
		return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
	}
	for name, c := range map[string]struct{ content, path, cause string }{
		"Large":  {"[7]" + strings.Repeat(" ", documentLimit-2), "0", "over the limit of 128 MiB"},
		"Deep":   {nested(nestingLimit+1, "7"), "0.json", "at most 512 levels"},
		"Abyss":  {nested(1_000_000, "7"), "0.json", "at most 512 levels"},
		"Spread": {nested(nestingLimit, strings.Repeat("7,", 300_000)+"7"), "0.json", "gives at most 256 MiB"},
	} {
		source := m.Path("agent", name+".md")
		require.NoError(t, os.WriteFile(source, []byte(c.content), 0o600))
		_, err := os.ReadFile(m.Path("agent", name, c.path))
		assert.ErrorIs(t, err, syscall.EFBIG, name)
		assert.Contains(t, m.Log(), c.cause)
		assertFileHolds(t, source, []byte(c.content))
	}
	require.NoError(t, os.Truncate(m.Path("agent/Large.md"), documentLimit))
	assert.Equal(t, "7\n", contentOf(t, m.Path("agent/Large/0")))
	require.NoError(t, os.WriteFile(m.Path("agent/Deep.md"), []byte(nested(nestingLimit, "7")), 0o600))
	assert.Equal(t, "7\n", contentOf(t, m.Path("agent/Deep", strings.Repeat("0/", nestingLimit))))
	assertStillServes(t, m)
}

// panickingLog panics on the warning with this text.
type panickingLog string

func (text panickingLog) Write(record []byte) (int, error) {
	if bytes.Contains(record, []byte(text)) && !bytes.Contains(record, []byte("panic in a request")) {
		panic("a fault in the daemon")
	}
	return len(record), nil
}

// The binary has no way to be made to panic, so this mount is served from here.
func TestPanicFailsOneRequest(t *testing.T) {
	m := harness.New(t, harness.Options{})
	log := slog.New(slog.NewTextHandler(panickingLog("a blob is missing"), nil))
	server, err := fs.Mount(m.Dir, fs.Options{Store: m.Store, Log: log})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer func() {
		stop()
		assert.NoError(t, server.Wait(ctx))
	}()

	// That warning comes once, and while the transcript is locked.
	line := fmt.Sprintf(`{"content":[{"type":"image","data":"blob:sha256:%s"}]}`, hexSum("absent"))
	m.Sh(`echo '` + line + `' > $STORE/sessions/s.jsonl`)
	assert.Contains(t, m.ShFails(`cat $MNT/sessions/s/session.jsonl`), "Input/output error")
	assert.Equal(t, line+"\n{}\npanic in a request\n", m.Sh(`cd $MNT
		echo '{}' >> sessions/s/session.jsonl; cat sessions/s/session.jsonl; jq -r '.warnings[].msg' .status`))
}
