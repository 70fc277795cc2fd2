//go:build interop

package interop

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Archiving is a rename from one adopted directory to the other.
func TestCodexArchivesAcrossAdoptedDirectories(t *testing.T) {
	m, u := newUser(t, codex)
	chat := u.start("user-says-first", screenshot(t, 1, 200))
	transcript := u.newSession(nil)
	m.CLI("adopt", "--delete", "codex", m.Dir)

	u.run(args("archive", codexID(transcript)))
	assert.Equal(t, []string{m.Path("files/codex-archived_sessions", filepath.Base(transcript))}, files(t, m.Path("files")))
	m.Remount()
	u.run(args("unarchive", codexID(transcript)))
	assert.Equal(t, []string{transcript}, u.sessions())
	u.continues(&chat, "user-says-unarchived", codex.resume("user-says-unarchived"))
	assertStoredOnce(t, m, chat.Images[0])
}

// Codex records a resumed session by its path in the mount.
func TestCodexAfterItsLinkChanges(t *testing.T) {
	m, u := newUser(t, codex)
	chat := u.start("user-says-first", screenshot(t, 1, 200))
	transcript := u.newSession(nil)
	m.CLI("adopt", "codex", m.Dir)
	u.continues(&chat, "user-says-adopted", codex.resume("user-says-adopted"))

	m.Stop()
	moved := m.Second()
	moved.CLI("adopt", "codex", moved.Dir)
	u.continues(&chat, "user-says-moved", codex.resume("user-says-moved"))

	// The store's copy is still within reach, and must not get the next turn.
	moved.CLI("restore", "codex")
	u.continues(&chat, "user-says-restored", codex.resume("user-says-restored"))
	assert.Equal(t, transcript+"\n", moved.Sh(`grep -rl user-says-restored files ~/.codex/sessions`))
}
