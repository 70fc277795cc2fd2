package integration

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// pictureBytes returns the same random bytes for the same seed.
func pictureBytes(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// pictureRecord returns a line of a session that holds data as an image.
func pictureRecord(data []byte) string {
	return fmt.Sprintf(`{"type":"message","message":{"content":[{"type":"image","data":"%s","mimeType":"image/png"}]}}`+"\n",
		base64.StdEncoding.EncodeToString(data))
}

// withSession mounts a store with the empty session s, whose transcript scripts
// know as $F, and puts a session of text and three images in $WORK/in.jsonl.
func withSession(t *testing.T) (m *harness.FS, transcript string) {
	m = harness.Mount(t, harness.Options{Env: []string{"F=sessions/s/session.jsonl"}})
	require.NoError(t, os.Mkdir(m.Path("sessions", "s"), 0o700))
	var content string
	for i, size := range []int{3000, 200_001, 800_002} {
		content += fmt.Sprintf(`{"n":%d,"text":"apple é"}`+"\n", i) + pictureRecord(pictureBytes(byte(i), size))
	}
	require.NoError(t, os.WriteFile(filepath.Join(m.Work, "in.jsonl"), []byte(content+`{"last":true}`+"\n"), 0o600))
	return m, m.Path("sessions", "s", "session.jsonl")
}

func contentOf(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// assertAbsent is stricter than assert.NoFileExists, which any error satisfies.
func assertAbsent(t *testing.T, path string) {
	t.Helper()
	_, err := os.Lstat(path)
	assert.ErrorIs(t, err, os.ErrNotExist, path)
}

func openPath(t *testing.T, path string, flag int) *os.File {
	t.Helper()
	f, err := os.OpenFile(path, flag, 0o600)
	require.NoError(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func writeText(t *testing.T, f *os.File, text string) {
	t.Helper()
	_, err := f.WriteString(text)
	require.NoError(t, err)
}
