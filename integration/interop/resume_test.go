//go:build interop

package interop

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

type conversationRow struct{ ID, Title, Page string }

func conversations(t *testing.T, m *harness.FS) (all []conversationRow) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(m.CLI("ls", "--all", "--json")), &all))
	return all
}

func onlyConversation(t *testing.T, m *harness.FS) conversationRow {
	t.Helper()
	all := conversations(t, m)
	require.Len(t, all, 1)
	return all[0]
}

func TestResumeAfterDeletionAndRenaming(t *testing.T) {
	for _, d := range allDrivers {
		t.Run(d.name, func(t *testing.T) {
			m, u := newUser(t, d)
			chat := u.start("user-says-first", screenshot(t, 1, 300))
			m.CLI("import", d.name)
			id := onlyConversation(t, m).ID

			require.NoError(t, os.RemoveAll(u.transcripts))
			require.NoError(t, os.RemoveAll(filepath.Join(u.home, ".omp/agent/blobs")))
			u.resumes(m, &chat, "user-says-deleted", "agentfs resume "+id)

			// The last turn is not imported, and must not be lost.
			renamed := filepath.Join(u.home, "it's renamed")
			require.NoError(t, os.Rename(u.cwd, renamed))
			assert.Contains(t, m.ShFails("agentfs resume "+id), "--cwd")
			u.resumes(m, &chat, "user-says-renamed", `eval "$(agentfs resume --print --cwd "`+renamed+`" `+id+`)"`)

			m.CLI("import", d.name)
			all := conversations(t, m)
			if d.name == pi.name {
				require.Len(t, all, 2, "pi goes on in a fork")
			} else {
				require.Len(t, all, 1)
			}
			page := m.CLI("show", all[0].ID)
			for _, prompt := range chat.Prompts {
				assert.Contains(t, page, "\n"+reply([]byte(prompt))+"\n")
			}
		})
	}
}

// By itself, oh-my-pi would go back to the session's directory.
func TestOhMyPiResumesInASecondDirectory(t *testing.T) {
	m, u := newUser(t, ohMyPi)
	chat := u.start("user-says-first", screenshot(t, 1, 200))
	before := u.sessions()
	m.CLI("import", "omp")
	m.Sh(`mkdir ~/second`)
	u.resumes(m, &chat, "user-says-second", "agentfs resume --cwd ~/second "+onlyConversation(t, m).ID)
	assert.Contains(t, m.Sh("head -2 "+u.newSession(before)), `/second"`)
}

func TestWhatOhMyPiHasArchivedResumes(t *testing.T) {
	m, u := newUser(t, ohMyPi)
	chat := u.start("user-says-first", screenshot(t, 1, 200))
	m.Sh(`touch -d 2020-12-01 ` + u.newSession(nil))
	u.run(args("gc", "--apply", "--retain-newest-global", "0", "--retain-newest-per-cwd", "0"))
	require.Empty(t, u.sessions(), "it has archived nothing")

	m.CLI("import")
	u.resumes(m, &chat, "user-says-archived", "agentfs resume "+onlyConversation(t, m).ID)
	m.CLI("import")
	assert.Contains(t, m.CLI("show", onlyConversation(t, m).ID), "user-says-archived")
}

func TestGeminisCleanupLosesNothing(t *testing.T) {
	m, u := newUser(t, gemini)
	chat := u.start("user-says-old", screenshot(t, 1, 200))
	transcript := u.newSession(nil)
	m.Sh(`sed -Ei 's/"lastUpdated":"[0-9]+/"lastUpdated":"2020/' ` + transcript + `; touch -d 2020-12-01 ` + transcript)
	m.CLI("adopt", "gemini", m.Dir)
	id := onlyConversation(t, m).ID

	u.start("user-says-new", screenshot(t, 2, 200))
	require.NoFileExists(t, transcript, "the cleanup has not run")
	assert.FileExists(t, m.Path("files/gemini-tmp.kept/shop/chats", filepath.Base(transcript)))
	assert.Len(t, conversations(t, m), 2)

	m.CLI("resume", "--print", id)
	u.start("user-says-newer", screenshot(t, 3, 200))
	require.FileExists(t, transcript, "the next cleanup has taken it again")
	u.resumes(m, &chat, "user-says-kept", "agentfs resume "+id)
	assert.Len(t, conversations(t, m), 3)
}
