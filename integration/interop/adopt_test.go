//go:build interop

package interop

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"image"
	"image/png"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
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

// A user has one agent, in a home of its own.
type user struct {
	t                          *testing.T
	driver                     driver
	program, home, transcripts string
}

// newUser also mounts a store, whose commands have the user's home.
func newUser(t *testing.T, d driver) (*harness.FS, *user) {
	t.Helper()
	m := harness.New(t, harness.Options{})
	home := filepath.Join(m.Work, "user")
	// Otherwise these could lead adopt to the real transcripts of whoever runs the tests.
	m.Env = []string{"HOME=" + home, "CODEX_HOME=", "CODEX_SQLITE_HOME=", "CLAUDE_CONFIG_DIR=", "PI_CODING_AGENT_DIR=", "PI_CODING_AGENT_SESSION_DIR="}
	require.NoError(t, os.MkdirAll(filepath.Join(home, "shop"), 0o700))
	for name, text := range d.settings {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o600))
	}
	m.Start()
	return m, &user{t, d, install(t, d.agent).Program, home, filepath.Join(home, d.transcripts)}
}

// run runs the agent, and returns what the model was shown.
func (u *user) run(j job) (requests []request) {
	u.t.Helper()
	self, err := os.Executable()
	require.NoError(u.t, err)
	j.Argv = slices.Insert(j.Argv, 0, u.program)
	encoded, err := json.Marshal(j)
	require.NoError(u.t, err)

	cmd := isolated(u.t, u.home, self, sandboxArg, string(encoded))
	cmd.Dir, cmd.Env = filepath.Join(u.home, "shop"), append(cmd.Env, u.driver.env...)
	cmd.Env = append(cmd.Env, "CLAUDE_CODE_TMPDIR="+u.home) // otherwise all users who are root in a namespace share one
	var log bytes.Buffer
	cmd.Stderr = &log
	out, err := cmd.Output()
	u.t.Logf("%s %q:\n%s", u.driver.name, j.Argv[1:], &log)
	require.NoError(u.t, err)
	require.NoError(u.t, json.Unmarshal(out, &requests))
	return requests
}

// turn is run for a job that asks the model. It returns the last request.
func (u *user) turn(j job) request {
	u.t.Helper()
	requests := u.run(j)
	require.NotEmpty(u.t, requests)
	return requests[len(requests)-1]
}

// start begins a session with an image. The file is then removed, so that later
// turns can have the image from nowhere but the transcript.
func (u *user) start(prompt string, image []byte) request {
	u.t.Helper()
	path := filepath.Join(u.home, "shop", "shot.png")
	require.NoError(u.t, os.WriteFile(path, image, 0o600))
	shown := u.turn(u.driver.start(prompt, path))
	require.NoError(u.t, os.Remove(path))
	require.Equal(u.t, []string{prompt}, shown.Prompts)
	require.Equal(u.t, []string{hash(image)}, shown.Images)
	return shown
}

// continues checks that j shows the model the conversation so far and then
// prompt, and adds prompt to it.
func (u *user) continues(conversation *request, prompt string, j job) {
	u.t.Helper()
	last := conversation.Prompts[len(conversation.Prompts)-1]
	conversation.Replies = append(conversation.Replies, reply([]byte(last)))
	conversation.Prompts = append(conversation.Prompts, prompt)
	require.Equal(u.t, *conversation, u.turn(j))
}

// files lists the regular files below dir, which may be a link.
func files(t *testing.T, dir string) (paths []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir+"/", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func (u *user) sessions() []string {
	u.t.Helper()
	return slices.DeleteFunc(files(u.t, u.transcripts), func(path string) bool { return filepath.Ext(path) != ".jsonl" })
}

// newSession returns the one transcript that was not there before.
func (u *user) newSession(before []string) string {
	u.t.Helper()
	added := slices.DeleteFunc(u.sessions(), func(path string) bool { return slices.Contains(before, path) })
	require.Len(u.t, added, 1)
	return added[0]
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
