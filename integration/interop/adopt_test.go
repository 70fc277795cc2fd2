//go:build interop

package interop

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

func TestAgentsOnAnAdoptedDirectory(t *testing.T) {
	for _, d := range []driver{codex, claude, pi} {
		t.Run(d.name, func(t *testing.T) {
			m, u := newUser(t, d)

			old := u.start("user-says-old", screenshot(t, 1, 200))
			m.CLI("adopt", d.name, m.Dir)
			m.CLI("status")
			u.continues(&old, "user-says-adopted", d.resume("user-says-adopted"))

			before := u.sessions()
			chat := u.start("user-says-first", screenshot(t, 2, d.side))
			transcript := u.newSession(before)
			m.Remount()
			u.continues(&chat, "user-says-resumed", d.resume("user-says-resumed"))
			m.Remount()
			before = u.sessions()
			u.continues(&chat, "user-says-forked", d.fork("user-says-forked", transcript))
			u.newSession(before)
			m.Remount()
			u.continues(&chat, "user-says-again", d.resume("user-says-again"))

			for _, sum := range slices.Concat(old.Images, chat.Images) {
				assertStoredOnce(t, m, sum)
			}
			m.CLI("fsck")

			m.Stop()
			m.CLI("restore", d.name)
			u.continues(&chat, "user-says-restored", d.resume("user-says-restored"))
		})
	}
}

// screenshot is a square PNG of noise.
func screenshot(t *testing.T, seed byte, side int) []byte {
	t.Helper()
	picture := image.NewRGBA(image.Rect(0, 0, side, side))
	_, err := rand.NewChaCha8([32]byte{seed}).Read(picture.Pix)
	require.NoError(t, err)
	for alpha := 3; alpha < len(picture.Pix); alpha += 4 {
		picture.Pix[alpha] = 0xff
	}
	var encoded bytes.Buffer
	require.NoError(t, png.Encode(&encoded, picture))
	return encoded.Bytes()
}

// assertStoredOnce checks that one file in the store has the image, and that
// none has its base64.
func assertStoredOnce(t *testing.T, m *harness.FS, sum string) {
	t.Helper()
	image, err := os.ReadFile(m.Path("blobs", sum))
	require.NoError(t, err)
	require.Equal(t, sum, hash(image))
	encoded := base64.StdEncoding.AppendEncode(nil, image)
	sample := encoded[len(encoded)/2:][:100]
	var holders []string
	for _, path := range files(t, m.Store) {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.False(t, bytes.Contains(data, sample), "%s has the image in base64", path)
		if bytes.Contains(data, image) {
			holders = append(holders, path)
		}
	}
	assert.Len(t, holders, 1)
}
