//go:build interop

package interop

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
	"agentfs/integration/internal/agents"
)

//go:embed testdata/omp.mjs
var ompScript []byte

type ompJob struct {
	Job, Cwd, ID, Text string
	Image              []byte
}

// An ompSession is a session as oh-my-pi has it.
type ompSession struct {
	ID, File, Title, Cwd, Parent string
	Texts, Images, Artifacts     []string
}

// A sharedStore is oh-my-pi's store, mounted in place, in a home with two projects.
type sharedStore struct {
	*harness.FS
	t          *testing.T
	shop, blog string
	script     *agents.Script[ompJob, ompSession]
}

func newSharedStore(t *testing.T) *sharedStore {
	t.Helper()
	omp := install(t, agents.OhMyPi)
	m := harness.New(t, harness.Options{})
	home := m.Sh(`mkdir ~/shop ~/'my blog'; printf %s ~`)
	m.Store = filepath.Join(home, ".omp", "agent")
	m.Start()

	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	script, err := agents.StartScript[ompJob, ompSession](ctx, omp, home, ompScript)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, script.Close()) })
	return &sharedStore{m, t, filepath.Join(home, "shop"), filepath.Join(home, "my blog"), script}
}

func (s *sharedStore) omp(job ompJob) ompSession {
	s.t.Helper()
	session, err := s.script.Do(job)
	require.NoError(s.t, err, job.Job)
	return session
}

func (s *sharedStore) open(cwd, id string) ompSession {
	s.t.Helper()
	return s.omp(ompJob{Job: "open", Cwd: cwd, ID: id})
}

// say appends a user's message through the mount. parent is JSON.
func (s *sharedStore) say(session, id, parent, text string, image []byte) {
	s.t.Helper()
	f, err := os.OpenFile(s.Path("sessions", session, "session.jsonl"), os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(s.t, err)
	_, err = fmt.Fprintf(f, `{"type":"message","id":%q,"parentId":%s,"timestamp":"2026-03-02T09:30:00.000Z","message":{"role":"user",`+
		`"content":[{"type":"text","text":%q},{"type":"image","data":%q,"mimeType":"image/png"}],"timestamp":1}}`+"\n",
		id, parent, text, base64.StdEncoding.EncodeToString(image))
	require.NoError(s.t, err)
	require.NoError(s.t, f.Close())
}

func TestOhMyPiOpensWhatAgentfsWrote(t *testing.T) {
	s := newSharedStore(t)
	first, second := screenshot(t, 1, 100), screenshot(t, 2, 100)
	id := strings.TrimSpace(s.CLI("new", "--cwd", s.shop))
	s.say(id, "a", "null", "Why is it hidden?", first)
	log := s.Sh(`seq 20000 | tee sessions/` + id + `/spill/bash`)
	want := ompSession{
		ID: id, Cwd: s.shop, Texts: []string{"Why is it hidden?"}, Images: []string{hash(first)}, Artifacts: []string{log},
	}
	opens := func(want ompSession) {
		t.Helper()
		got := s.open(want.Cwd, want.ID)
		want.File = got.File
		require.Equal(t, want, got)
		stored, err := os.ReadFile(got.File)
		require.NoError(t, err)
		assert.Equal(t, len(want.Images), bytes.Count(stored, []byte("blob:sha256:")))
	}
	opens(want)

	fork := want
	fork.ID, fork.Parent = strings.TrimSpace(s.CLI("fork", id)), id
	s.say(fork.ID, "b", `"a"`, "And now?", second)
	fork.Texts, fork.Images = []string{"Why is it hidden?", "And now?"}, []string{hash(first), hash(second)}
	opens(fork)
	opens(want)

	s.CLI("move", fork.ID, s.blog)
	fork.Cwd = s.blog
	opens(fork)

	s.Sh(`echo 'fork copy' > sessions/` + id + `/ctl; echo "move $HOME/my blog" > sessions/copy/ctl`)
	want.ID, want.Parent, want.Cwd = "copy", id, s.blog
	opens(want)

	// Each goes on with the other's artifact numbers.
	s.omp(ompJob{Job: "artifact", Text: "from oh-my-pi"})
	s.Sh(`seq 20000 > sessions/copy/spill/bash`)
	want.Artifacts = []string{log, "from oh-my-pi", log}
	opens(want)
}

func TestOhMyPiOpensTheForkOfASessionWithoutAHeader(t *testing.T) {
	s := newSharedStore(t)
	image := screenshot(t, 1, 100)
	s.Sh(`mkdir sessions/bare`)
	s.say("bare", "a", "null", "No header.", image)
	s.CLI("fork", "bare", "headed")
	s.CLI("move", "headed", s.shop)

	got := s.open(s.shop, "headed")
	assert.Equal(t, ompSession{
		ID: "headed", File: got.File, Cwd: s.shop, Parent: "bare",
		Texts: []string{"No header."}, Images: []string{hash(image)}, Artifacts: []string{},
	}, got)
}

// A listed is a session as `agentfs ls` has it.
type listed struct {
	ID, Title, Cwd, Parent string
	Size                   int
}

func (s *sharedStore) ls() (rows []listed) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.CLI("ls", "--json")), &rows))
	return rows
}

// page waits until history/ has one page for a session, and that is what
// `agentfs show` makes afresh from the store. It returns the page's path below
// history/, and its text.
func (s *sharedStore) page(id string) (name, text string) {
	s.t.Helper()
	text = s.CLI("show", id)
	harness.Eventually(s.t, "history/ has the page", func() bool {
		names, _ := fs.Glob(os.DirFS(s.Path("history")), "*/*_"+id[len(id)-8:]+".md")
		if len(names) != 1 {
			return false
		}
		name = names[0]
		data, _ := os.ReadFile(s.Path("history", name))
		return string(data) == text
	})
	return name, text
}

func TestTheMountFollowsOhMyPi(t *testing.T) {
	s := newSharedStore(t)
	first, second := screenshot(t, 1, 100), screenshot(t, 2, 100)
	rehydrate := strings.NewReplacer(
		"blob:sha256:"+hash(first), base64.StdEncoding.EncodeToString(first),
		"blob:sha256:"+hash(second), base64.StdEncoding.EncodeToString(second))
	var pageName, page string
	// follows has oh-my-pi do a job, and waits until agentfs shows the outcome everywhere.
	follows := func(job ompJob) (session ompSession, shown string) {
		t.Helper()
		session = s.omp(job)
		stored, err := os.ReadFile(session.File)
		require.NoError(t, err)
		shown = rehydrate.Replace(string(stored))
		path := s.Path("sessions", session.ID, "session.jsonl")
		harness.Eventually(t, "the mount follows "+job.Job, func() bool {
			data, _ := os.ReadFile(path)
			info, err := os.Stat(path)
			return err == nil && string(data) == shown && info.Size() == int64(len(shown))
		})
		title := session.Title
		if title == "" && strings.Contains(shown, `"One."`) { // the first prompt stands in
			title = "One."
		}
		assert.Contains(t, s.ls(), listed{session.ID, title, session.Cwd, session.Parent, len(stored)}, job.Job)
		pageName, page = s.page(session.ID)
		return session, shown
	}

	session, shown := follows(ompJob{Job: "create", Cwd: s.shop})
	dir := s.Path("sessions", session.ID)
	follower, err := os.Open(dir + "/session.jsonl")
	require.NoError(t, err)
	defer follower.Close()
	followed, err := io.ReadAll(follower)
	require.NoError(t, err)
	require.Equal(t, shown, string(followed))

	_, shown = follows(ompJob{Job: "append", Text: "One.", Image: first})
	assert.Contains(t, shown, base64.StdEncoding.EncodeToString(first))
	assert.Contains(t, page, "One.\n\n![image](../../blobs/"+hash(first))
	harness.Eventually(t, "a file that stayed open has the append", func() bool {
		more, err := io.ReadAll(follower)
		followed = append(followed, more...)
		return err == nil && string(followed) == shown
	})

	for _, subject := range []string{"button", "banner"} {
		title := "Checkout " + subject
		_, shown = follows(ompJob{Job: "retitle", Text: title})
		assert.Contains(t, shown[:256], title)
		assert.Contains(t, s.CLI("ls"), title)
		assert.Contains(t, page, "# "+title)
		assert.Contains(t, pageName, "_checkout-"+subject+"_")
	}

	follows(ompJob{Job: "append", Text: "A mistake.", Image: second})
	assert.Contains(t, page, "A mistake.")
	before, err := os.Stat(session.File)
	require.NoError(t, err)
	_, shown = follows(ompJob{Job: "discard"})
	after, err := os.Stat(session.File)
	require.NoError(t, err)
	assert.False(t, os.SameFile(before, after), "oh-my-pi did not replace the file")
	assert.NotContains(t, shown, "A mistake.")
	assert.NotContains(t, page, "A mistake.")
	follows(ompJob{Job: "append", Text: "Two.", Image: second})

	s.omp(ompJob{Job: "artifact", Text: "ok 1"})
	hasArtifact := func(id string) {
		t.Helper()
		harness.Eventually(t, "the artifact shows", func() bool {
			data, _ := os.ReadFile(s.Path("sessions", id, "artifacts", "0"))
			return string(data) == "ok 1"
		})
	}
	hasArtifact(session.ID)
	follows(ompJob{Job: "move", Cwd: s.blog})
	assert.Equal(t, "my-blog", filepath.Dir(pageName))
	hasArtifact(session.ID)
	fork, _ := follows(ompJob{Job: "fork"})

	// Neither its locks nor its twins of blobs show.
	assert.ElementsMatch(t, []string{session.ID, fork.ID}, strings.Fields(s.Sh(`ls -A sessions`)))
	assert.ElementsMatch(t, []string{hash(first), hash(second)}, strings.Fields(s.Sh(`ls -A blobs`)))
	s.CLI("fsck")
}
