//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
	"agentfs/integration/internal/agents"
)

// A user has one agent, in a home of its own.
type user struct {
	t                 *testing.T
	driver            driver
	home, transcripts string
	// program is the command that runs the agent, and cwd is where.
	program []string
	cwd     string
}

// newUser also mounts a store, whose commands have the user's home.
func newUser(t *testing.T, d driver) (*harness.FS, *user) {
	t.Helper()
	m := harness.New(t, harness.Options{})
	home := filepath.Join(m.Work, "user")
	// Otherwise these could lead adopt to the real transcripts of whoever runs the tests.
	m.Env = []string{"HOME=" + home, "CODEX_HOME=", "CODEX_SQLITE_HOME=", "CLAUDE_CONFIG_DIR=", "PI_CODING_AGENT_DIR=", "PI_CODING_AGENT_SESSION_DIR=",
		"GEMINI_CLI_HOME=", "COPILOT_HOME=", "OMP_PROFILE=", "PI_CONFIG_DIR="}
	require.NoError(t, os.MkdirAll(filepath.Join(home, "shop"), 0o700))
	for name, text := range d.settings {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o600))
	}
	m.Start()
	installed := install(t, d.agent)
	program := []string{installed.Program}
	if d.bun {
		program = []string{install(t, agents.OhMyPi).Program, "--no-install", filepath.Join(installed.Modules, ".bin", d.name)}
	}
	return m, &user{t, d, home, filepath.Join(home, d.transcripts), program, filepath.Join(home, "shop")}
}

// run runs the agent, and returns what the model was shown.
func (u *user) run(j job) (requests []request) {
	u.t.Helper()
	self, err := os.Executable()
	require.NoError(u.t, err)
	j.Argv = slices.Insert(j.Argv, 0, u.program...)
	encoded, err := json.Marshal(j)
	require.NoError(u.t, err)

	cmd := isolated(u.t, u.home, self, sandboxArg, string(encoded))
	cmd.Dir, cmd.Env = u.cwd, append(cmd.Env, u.driver.env...)
	cmd.Env = append(cmd.Env, "CLAUDE_CODE_TMPDIR="+u.home) // otherwise all users who are root in a namespace share one
	var log bytes.Buffer
	cmd.Stderr = &log
	out, err := cmd.Output()
	u.t.Logf("%s %q:\n%s", u.driver.name, j.Argv[len(u.program):], &log)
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
	path := filepath.Join(u.cwd, "shot.png")
	require.NoError(u.t, os.WriteFile(path, image, 0o600))
	shown := u.turn(u.driver.start(prompt, path))
	require.NoError(u.t, os.Remove(path))
	require.Equal(u.t, []string{prompt}, shown.Prompts)
	if !u.driver.altersImages {
		require.Equal(u.t, []string{hash(image)}, shown.Images)
	}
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

// resumes is continues for a shell command that opens the agent's terminal interface, such
// as agentfs resume. It runs in /, and finds a headless agent on its PATH.
func (u *user) resumes(m *harness.FS, conversation *request, prompt, command string) {
	u.t.Helper()
	bin, agent := filepath.Join(u.home, "bin"), `exec "`+strings.Join(u.program, `" "`)+`" `
	launcher := "#!/bin/sh\n" + `[ "$1" != unarchive ] || ` + agent + `"$@"` + "\n" + agent + u.driver.headless + "\n"
	require.NoError(u.t, os.MkdirAll(bin, 0o700))
	require.NoError(u.t, os.WriteFile(filepath.Join(bin, u.driver.name), []byte(launcher), 0o700))
	shell := *u
	shell.cwd = "/"
	shell.program = []string{"env", "PATH=" + bin + ":" + filepath.Dir(harness.Binary(u.t)) + ":" + os.Getenv("PATH"),
		"AGENTFS_STORE=" + m.Store, "PROMPT=" + prompt, "sh", "-c"}
	shell.continues(conversation, prompt, args(command))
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
