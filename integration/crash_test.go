package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

func TestKilledDaemonLosesNothing(t *testing.T) {
	harness.UseRaceDetector(t)
	killWhileBusy(t, 5)
}

// killWhileBusy runs one subtest for each seed, so that -run can repeat it.
func killWhileBusy(t *testing.T, rounds uint64) {
	for seed := range rounds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			c := &crash{m: harness.Mount(t, harness.Options{}), seed: seed}
			c.workUntilKilled(t)
			c.m.Start()
			entries := c.checkAppends(t)
			c.checkMove(t)
			c.checkForks(t, entries)
			c.checkSpills(t)
			c.checkRewrite(t)
			c.checkBlobs(t)
		})
	}
}

const crashRecords = numbered(400_000)

// crash is one round. Session "busy" is appended to, spilled into, forked and
// moved, all at once, while session "edited" is replaced again and again.
type crash struct {
	m    *harness.FS
	seed uint64
	// These count the steps that were acknowledged. One more may have happened.
	appends                        [2]atomic.Int64
	spills, rewrites, forks, moves atomic.Int64
	// beforeFork is what had been acknowledged when each fork began.
	beforeFork []struct{ appends, spills int }
}

func spilledText(n int) string { return strings.Repeat(fmt.Sprintf("run %d\n", n), 15_000) }

func rewrittenText(version int) string {
	return crashRecords.record(version, 0) + crashRecords.record(version, 1) + crashRecords.record(version, 2)
}

func (c *crash) workUntilKilled(t *testing.T) {
	c.m.Sh(`mkdir sessions/busy sessions/edited; echo move /srv > sessions/busy/ctl`)
	write := func(name, text string) error { return os.WriteFile(c.m.Path("sessions", name), []byte(text), 0o600) }
	steps := map[*atomic.Int64]func(n int) error{
		&c.spills: func(n int) error { return write("busy/spill/bash", spilledText(n)) },
		&c.moves:  func(n int) error { return write("busy/ctl", fmt.Sprint("move /srv/", n)) },
		&c.forks: func(n int) error {
			c.beforeFork = append(c.beforeFork, struct{ appends, spills int }{int(c.appends[0].Load()), int(c.spills.Load())})
			return write("busy/ctl", fmt.Sprint("fork fork", n))
		},
		&c.rewrites: func(n int) error {
			if err := write("edited/new", rewrittenText(n)); err != nil {
				return err
			}
			return os.Rename(c.m.Path("sessions/edited/new"), c.m.Path("sessions/edited/session.jsonl"))
		},
	}
	for writer := range c.appends {
		f := openPath(t, c.m.Path("sessions/busy/session.jsonl"), os.O_WRONLY|os.O_APPEND)
		defer f.Close()
		r := rand.New(rand.NewPCG(c.seed, uint64(writer)))
		steps[&c.appends[writer]] = func(n int) error { return writeInPieces(f, r, crashRecords.record(writer, n)) }
	}

	for done, step := range steps {
		require.NoError(t, step(0))
		done.Store(1)
	}
	var workers sync.WaitGroup
	var killed atomic.Bool
	for done, step := range steps {
		workers.Go(func() {
			err := step(1)
			for err == nil {
				err = step(int(done.Add(1)))
			}
			assert.True(t, killed.Load(), "before the kill: %v", err)
		})
	}
	time.Sleep(time.Duration(rand.New(rand.NewPCG(c.seed, 99)).Int64N(int64(200 * time.Millisecond))))
	killed.Store(true)
	c.m.Kill()
	workers.Wait()
	t.Logf("acknowledged: %d lines, %d spills, %d rewrites, %d forks, %d moves",
		c.appends[0].Load()+c.appends[1].Load(), c.spills.Load(), c.rewrites.Load(), c.forks.Load(), c.moves.Load())
}

// assertAcknowledged allows for the step that was under way.
func assertAcknowledged(t *testing.T, what string, done *atomic.Int64, found int) {
	t.Helper()
	assert.Contains(t, []int{int(done.Load()), int(done.Load()) + 1}, found, what)
}

type sessionHeader struct{ ID, Cwd, ParentSession string }

func splitHeader(t *testing.T, m *harness.FS, id string) (header sessionHeader, entries string) {
	t.Helper()
	first, entries, _ := strings.Cut(contentOf(t, m.Path("sessions", id, "session.jsonl")), "\n")
	require.NoError(t, json.Unmarshal([]byte(first), &header))
	return header, entries
}

func (c *crash) checkAppends(t *testing.T) (whole string) {
	_, entries := splitHeader(t, c.m, "busy")
	whole = entries[:strings.LastIndexByte(entries, '\n')+1]
	counts := crashRecords.count(t, whole)
	for writer := range c.appends {
		assertAcknowledged(t, "lines", &c.appends[writer], counts[writer])
	}
	if entries != whole { // the kill cut short a line that was not acknowledged
		t.Log("a torn line")
		entries += "\n"
	}
	c.m.Sh(`echo '{"next":1}' >> sessions/busy/session.jsonl`)
	_, after := splitHeader(t, c.m, "busy")
	assert.True(t, after == entries+`{"next":1}`+"\n", "the next append is not a line of its own")
	return whole
}

func (c *crash) checkMove(t *testing.T) {
	header, _ := splitHeader(t, c.m, "busy")
	var last int
	_, err := fmt.Sscanf(header.Cwd, "/srv/%d", &last)
	require.NoError(t, err)
	assertAcknowledged(t, "moves", &c.moves, last+1)
	stored, _ := filepath.Glob(c.m.StorePath("sessions/*/*_busy*"))
	require.Len(t, stored, 2, "one file and one artifact directory")
	for _, path := range stored {
		assert.Equal(t, c.m.StorePath("sessions", fmt.Sprintf("--srv-%d--", last)), filepath.Dir(path))
	}
}

func (c *crash) checkForks(t *testing.T, parent string) {
	forks, _ := filepath.Glob(c.m.Path("sessions/fork*"))
	assertAcknowledged(t, "forks", &c.forks, len(forks))
	for n := range forks {
		id := fmt.Sprint("fork", n)
		header, entries := splitHeader(t, c.m, id)
		assert.Equal(t, []string{id, "busy"}, []string{header.ID, header.ParentSession})
		assert.True(t, strings.HasPrefix(parent, entries), "%s differs from its parent", id)
		assert.True(t, entries == "" || strings.HasSuffix(entries, "\n"), "%s ends inside a line", id)
		assert.GreaterOrEqual(t, strings.Count(entries, `{"writer":0,`), c.beforeFork[n].appends, id)
		c.checkArtifacts(t, id, c.beforeFork[n].spills)
	}
}

func (c *crash) checkArtifacts(t *testing.T, id string, count int) {
	for n := range count {
		assertFileHolds(t, c.m.Path("sessions", id, "artifacts", fmt.Sprint(n, ".bash.log")), []byte(spilledText(n)))
	}
}

func (c *crash) checkSpills(t *testing.T) {
	done := int(c.spills.Load())
	c.checkArtifacts(t, "busy", done)
	begun, err := os.ReadFile(c.m.Path("sessions/busy/artifacts", fmt.Sprint(done)))
	if !errors.Is(err, os.ErrNotExist) {
		require.NoError(t, err)
		assert.True(t, strings.HasPrefix(spilledText(done), string(begun)), "the run that was cut short")
		done++
	}
	assert.Equal(t, fmt.Sprintln(done), c.m.Sh(`cd sessions/busy; seq 20000 > spill/bash; jq -r .artifactId spill/bash.json`))
}

func (c *crash) checkRewrite(t *testing.T) {
	done := int(c.rewrites.Load())
	got := contentOf(t, c.m.Path("sessions/edited/session.jsonl"))
	assert.True(t, got == rewrittenText(done-1) || got == rewrittenText(done), "neither version %d nor the next: %.80q", done-1, got)
}

func (c *crash) checkBlobs(t *testing.T) {
	blobs, _ := filepath.Glob(c.m.StorePath("blobs/[0-9a-f]*"))
	assert.NotEmpty(t, blobs)
	for _, path := range blobs {
		assert.Equal(t, filepath.Base(path), hexSum(contentOf(t, path)))
	}
}
