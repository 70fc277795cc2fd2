package maintenance

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/repo"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

const header = `{"type":"session","version":3,"id":"s"}` + "\n"

func (f *fixture) check() *Report {
	r, err := Check(f.Context(), f.readOnly(), nil)
	require.NoError(f, err)
	return r
}

func (f *fixture) repair() *Report {
	r := f.check()
	require.NoError(f, r.Repair(f.Context(), f.open(store.Options{})))
	return r
}

func brief(findings []Finding) (list []string) {
	for _, f := range findings {
		list = append(list, strings.TrimSuffix(fmt.Sprintf("%s %s:%d", f.Kind, f.Path, f.Line), ":0"))
	}
	return list
}

func TestCheckLines(t *testing.T) {
	f := newFixture(t)
	f.blob("there")
	f.write("sessions/p/clean.jsonl", "\ufeff"+header+"\n \r\n{\"a\": \"\\ud800\u2028\"}\r\n"+lineWith(ref("there"))+
		`{"text":"`+ref("only text")+`"}`)
	f.write("sessions/p/s.jsonl", header+"{\"torn\n\x00\x00\n"+lineWith(ref("lost"))+lineWith("blob:sha256:../x")+"{}\n{\"a\":")
	f.write("sessions/p/s/0-Scout.jsonl", "{}\nno\n")
	f.write("sessions/p/s/data/any.jsonl", "an ordinary file\n")
	f.write("sessions/bare.jsonl", "\ufeff\n{}\n")
	f.write("archive/sessions/p/old.jsonl.gz", gzipped(header+lineWith(ref("lost"))))
	f.write("archive/sessions/p/cut.jsonl.gz", gzipped(header)[:20])
	r := f.check()
	assert.Equal(t, []string{
		"unreadable archive/sessions/p/cut.jsonl.gz", "missing-blob archive/sessions/p/old.jsonl.gz:2",
		"damaged-line sessions/p/s.jsonl:2", "damaged-line sessions/p/s.jsonl:3", "missing-blob sessions/p/s.jsonl:4",
		"missing-blob sessions/p/s.jsonl:5", "damaged-line sessions/p/s.jsonl:7", "damaged-line sessions/p/s/0-Scout.jsonl:2",
	}, brief(r.Findings))
	assert.Equal(t, []string{"no-header sessions/bare.jsonl"}, brief(r.Notes))
}

func TestCheckGoesOnAfterAHugeLine(t *testing.T) {
	f := newFixture(t)
	f.write("sessions/s.jsonl", header)
	file, err := os.OpenFile(f.path("sessions/s.jsonl"), os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	_, err = io.NewOffsetWriter(file, sessions.MaxLine+1<<20).Write([]byte("\n{}\n" + strings.Repeat("no\n", maxFaults+4)))
	require.NoError(t, err)
	found := f.check().Findings
	require.Len(t, found, maxFaults)
	assert.Equal(t, []string{"damaged-line sessions/s.jsonl:2", "damaged-line sessions/s.jsonl:4"}, brief(found[:2]))
	assert.Contains(t, found[0].Detail, "256 MiB")
	assert.Contains(t, found[maxFaults-1].Detail, "5 more")
}

func TestUnfinishedLineIsDamageOnlyWithoutItsWriter(t *testing.T) {
	f := newFixture(t)
	s := f.session("s")
	var writers []transcript.Handle
	for range 2 {
		h, err := s.Transcript().Open(context.Background(), os.O_WRONLY|os.O_APPEND)
		require.NoError(t, err)
		_, err = h.Pwrite(context.Background(), []byte(`{"half":`), transcript.End)
		require.NoError(t, err)
		require.NoError(t, h.Commit(context.Background()))
		writers = append(writers, h)
	}
	assert.Empty(t, f.check().Findings)
	for _, h := range writers {
		require.NoError(t, h.Close())
	}
	f.write(".agentfs/tails/stale", "{}")
	name := "damaged-line sessions/" + s.File()
	assert.Equal(t, []string{name + ":2", name + ":3"}, brief(f.check().Findings))
}

func TestRepairMovesAsideAndOverwritesNothing(t *testing.T) {
	f := newFixture(t)
	s := f.session("s", imageLine("a"))
	f.file("t.jsonl", imageLine("b"))
	moved := map[string]string{}
	for _, content := range []string{"first", ""} {
		broken := []string{
			"blobs/" + hashOf("a"), repo.FileBlobsDir + "/" + hashOf("b"), "blobs/.agentfs-tmp-A", repo.FileBlobsDir + "/.agentfs-tmp-A",
			".agentfs/.agentfs-tmp-A", "agent/.agentfs-tmp-A", "sessions/p/.agentfs-tmp-A", ".agentfs/move.json",
		}
		for _, name := range broken {
			f.write(name, content)
		}
		f.write(filesDir+"/.agentfs-tmp-mine", "a name that a program chose")
		var repaired, left []Finding
		for _, found := range f.repair().Findings {
			if found.Repaired {
				repaired, moved[found.MovedTo] = append(repaired, found), content
				assert.NoFileExists(t, f.path(found.Path))
			} else {
				left = append(left, found)
			}
		}
		assert.Len(t, repaired, len(broken))
		missing := []string{"missing-blob .agentfs/files/t.jsonl", "missing-blob sessions/" + s.File() + ":2"}
		assert.Equal(t, missing, brief(left))
		assert.Equal(t, missing, brief(f.check().Findings))
	}
	assert.Len(t, moved, 16)
	for name, content := range moved {
		got, err := os.ReadFile(f.path(name))
		assert.NoError(t, err)
		assert.Equal(t, content, string(got))
	}
}

func TestRepairSparesABlobThatWasMendedSinceTheCheck(t *testing.T) {
	f := newFixture(t)
	f.write("blobs/"+hashOf("a"), "short")
	r := f.check()
	require.Len(t, r.Findings, 1)
	f.session("s", imageLine("a"))
	require.NoError(t, r.Repair(f.Context(), f.repo))
	assert.Empty(t, r.Findings)
	assert.Empty(t, f.check().Findings)
}

// dying returns a writer for which everything fails from its nth rename on.
func (f *fixture) dying(n int) *sessions.Session {
	s, err := f.writer(func(op, _ string) error {
		if op == "rename" {
			n--
		}
		if n <= 0 {
			return syscall.EIO
		}
		return nil
	}).catalog.Get("s")
	require.NoError(f, err)
	return s
}

func (f *fixture) sessionWithArtifact() (artifact string) {
	artifact = "sessions/" + strings.TrimSuffix(f.session("s", imageLine("a")).File(), ".jsonl") + "/0.bash.log"
	f.write(artifact, "output")
	return artifact
}

func TestRepairAfterAKilledFork(t *testing.T) {
	f := newFixture(t)
	artifact := f.sessionWithArtifact()
	f.write(".agentfs/format.json", `{"version":1}`)
	f.write("sessions/other/2026-01-01T00-00-00-000Z_unwritten/0.bash.log", "oh-my-pi's")
	_, err := f.dying(2).Fork(context.Background(), "child")
	require.Error(t, err)

	r := f.repair()
	require.Len(t, r.Findings, 2)
	assert.True(t, store.IsTemp(path.Base(r.Findings[0].Path)))
	assert.FileExists(t, f.path(r.Findings[1].MovedTo+"/0.bash.log"))
	assert.Equal(t, []string{"no-session sessions/other/2026-01-01T00-00-00-000Z_unwritten"}, brief(r.Notes))
	assert.FileExists(t, f.path(artifact))
	after := f.check()
	assert.Empty(t, after.Findings)
	assert.Equal(t, 1, after.Transcripts)
}

func TestRepairUndoesAKilledMove(t *testing.T) {
	for rename := 2; rename <= 4; rename++ { // the first is the journal's
		t.Run(fmt.Sprint(rename), func(t *testing.T) {
			f := newFixture(t)
			artifact := f.sessionWithArtifact()
			require.Error(t, f.dying(rename).Move(context.Background(), "/srv/b"))
			assert.Equal(t, []string{"interrupted-move .agentfs/move.json"}, brief(f.check().Findings))
			assert.True(t, f.repair().Findings[0].Repaired)
			assert.FileExists(t, f.path(artifact))
			assert.FileExists(t, f.path(path.Dir(artifact)+".jsonl"))
			assert.Empty(t, f.check().Findings)
		})
	}
}

// Each writer stalls with its temporary file for longer than unlockedWriteTime.
func TestSlowWritersLeaveNoLeftovers(t *testing.T) {
	for name, work := range map[string]func(*fixture, *sessions.Session) error{
		"blob": func(_ *fixture, s *sessions.Session) error { return appendTo(s, imageLine("new")) },
		"cut": func(_ *fixture, s *sessions.Session) error {
			return appendTo(s, `{"text":"`+strings.Repeat("x ", 300_000)+"\"}\n")
		},
		"replace": func(_ *fixture, s *sessions.Session) error {
			return s.Transcript().Replace(context.Background(), strings.NewReader(header))
		},
		"move": func(_ *fixture, s *sessions.Session) error { return s.Move(context.Background(), "/srv/b") },
		"fork": func(_ *fixture, s *sessions.Session) error {
			_, err := s.Fork(context.Background(), "child")
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.sessionWithArtifact()
			checker := &checker{Repo: f.readOnly(), ctx: t.Context()}
			stalled := make(chan struct{})
			stall := sync.OnceFunc(func() { close(stalled); time.Sleep(unlockedWriteTime * 3 / 2) })
			w := f.writer(func(op, _ string) error {
				if op == "rename" {
					stall()
				}
				return nil
			})
			s, err := w.catalog.Get("s")
			require.NoError(t, err)
			var working sync.WaitGroup
			working.Go(func() { assert.NoError(t, work(w, s)) })
			<-stalled
			checker.findLeftovers()
			assert.NoError(t, checker.confirmSuspects())
			working.Wait()
			assert.Empty(t, checker.report.Findings)
		})
	}
}

func TestCheckOfFiles(t *testing.T) {
	f := newFixture(t)
	f.file("text.jsonl", "not JSON, which is no fault here")
	f.file("spoilt.jsonl", imageLine("a")+imageLine("b"))
	f.file("killed.jsonl", imageLine("c"))
	tree, _ := f.file("open.jsonl", imageLine("d"))
	require.NoError(t, tree.Root().Unlink(t.Context(), "open.jsonl", nil))
	assert.Empty(t, f.check().Findings)

	stored, err := os.ReadFile(f.path(filesDir + "/killed.jsonl"))
	require.NoError(t, err)
	f.write(unlinkedDir+"/1", string(stored))
	require.NoError(t, tree.Root().Unlink(t.Context(), "killed.jsonl", nil))
	assert.Equal(t, []string{"leftover .agentfs/files-unlinked/1"}, brief(f.repair().Findings))

	stored, err = os.ReadFile(f.path(filesDir + "/spoilt.jsonl"))
	require.NoError(t, err)
	stored[80] ^= 1
	f.write(filesDir+"/spoilt.jsonl", string(stored))
	assert.Equal(t, []string{"damaged-file .agentfs/files/spoilt.jsonl"}, brief(f.check().Findings))
}

func TestProgressReachesTheTotal(t *testing.T) {
	f := newFixture(t)
	stamp, err := f.session("s", imageLine("a")).Stat()
	require.NoError(t, err)
	var last [2]int64
	_, err = Check(f.Context(), f.readOnly(), func(done, total int64) { last = [2]int64{done, total} })
	require.NoError(t, err)
	size := stamp.Size + int64(len(image("a")))
	assert.Equal(t, [2]int64{size, size}, last)
}

// maxFaults is how many findings one file gets.
const maxFaults = 1000
