package integration

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

type statusCounters struct{ UnfinishedLineBytes, Goroutines int }

func countersOf(t *testing.T, m *harness.FS) statusCounters {
	t.Helper()
	var status struct{ Counters statusCounters }
	require.NoError(t, json.Unmarshal([]byte(contentOf(t, m.Path(".status"))), &status))
	return status.Counters
}

// assertComesToRest checks, when the test ends, that the daemon holds no line and
// has no more goroutines than it has now. The harness checks descriptors.
func assertComesToRest(t *testing.T, m *harness.FS) {
	// The lowest of several counts, since a slow request starts a second worker for a moment.
	idle := countersOf(t, m).Goroutines
	for range 20 {
		idle = min(idle, countersOf(t, m).Goroutines)
	}
	t.Cleanup(func() {
		harness.Eventually(t, "the daemon is at rest", func() bool {
			now := countersOf(t, m)
			return now.UnfinishedLineBytes == 0 && now.Goroutines <= idle
		})
	})
}

// startAppenders has one dd for each writer append its records to session s, in
// writes that pay no heed to lines. The writers take the mounts in turn.
func startAppenders(t *testing.T, records numbered, writers, lines int, mounts ...*harness.FS) (wait func(), want map[int]int) {
	var commands []*exec.Cmd
	want = map[int]int{}
	for writer := range writers {
		var text strings.Builder
		for n := range lines {
			text.WriteString(records.record(writer, n))
		}
		m := mounts[writer%len(mounts)]
		size := 4000 + rand.New(rand.NewPCG(uint64(writer), 1)).IntN(int(records)/4)
		dd := m.Command("timeout", "300", "sh", "-c", fmt.Sprintf(`exec dd bs=%d >> "$MNT/sessions/s/session.jsonl"`, size))
		input := fmt.Sprint(m.Work, "/writer", writer)
		require.NoError(t, os.WriteFile(input, []byte(text.String()), 0o600))
		dd.Stdin, dd.Stderr = openPath(t, input, os.O_RDONLY), new(strings.Builder)
		commands, want[writer] = append(commands, dd), lines
	}
	for _, dd := range commands {
		require.NoError(t, dd.Start())
	}
	return func() {
		for _, dd := range commands {
			assert.NoError(t, dd.Wait(), dd.Stderr)
		}
	}, want
}

// follow reads a growing file until it has ended, and reports a read that finds
// the end of the file inside a line.
func follow(f *os.File, ended *atomic.Bool) (string, error) {
	var text strings.Builder
	for lines := bufio.NewReaderSize(f, 1<<20); ; {
		last := ended.Load()
		line, err := lines.ReadString('\n')
		text.WriteString(line)
		switch {
		case err == nil:
		case !errors.Is(err, io.EOF):
			return "", err
		case line != "":
			return "", fmt.Errorf("the file ends inside a line, at %d", text.Len())
		case last:
			return text.String(), nil
		default:
			time.Sleep(time.Millisecond)
		}
	}
}

func TestParallelAppenders(t *testing.T) {
	harness.UseRaceDetector(t)
	appendInParallel(t, 2)
}

func appendInParallel(t *testing.T, lines int) {
	const writers, records = 32, numbered(2 << 20)
	m, transcript := withSession(t)
	assertComesToRest(t, m)
	tail := tailLines(t, m, transcript)
	var ended atomic.Bool
	var follower sync.WaitGroup
	var followed string
	var followErr error
	reader := openPath(t, transcript, os.O_RDONLY)
	follower.Go(func() { followed, followErr = follow(reader, &ended) })

	wait, want := startAppenders(t, records, writers, lines, m)
	var tailed strings.Builder
	for range writers * lines {
		tailed.WriteString(tail())
	}
	wait()
	ended.Store(true)
	follower.Wait()

	text := contentOf(t, transcript)
	assert.Equal(t, want, records.count(t, text))
	assert.True(t, tailed.String() == text, "tail -f saw something else")
	require.NoError(t, followErr)
	assert.True(t, followed == text, "a reader saw something else")
}

func TestParallelSpills(t *testing.T) {
	harness.UseRaceDetector(t)
	const runs = 200
	m, _ := withSession(t)
	assertComesToRest(t, m)
	var all sync.WaitGroup
	var want, got []string
	start := make(chan struct{})
	for n := range runs {
		text := strings.Repeat(fmt.Sprintf("run %03d\n", n), 7000)
		want = append(want, hexSum(text))
		f := openPath(t, m.Path("sessions/s/spill/bash"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
		all.Go(func() {
			<-start
			assert.NoError(t, errors.Join(writeInPieces(f, rand.New(rand.NewPCG(uint64(n), 0)), text), f.Close()))
		})
	}
	close(start)
	all.Wait()
	for n := range runs {
		got = append(got, hexSum(contentOf(t, m.Path("sessions/s/artifacts", fmt.Sprint(n, ".bash.log")))))
	}
	assert.ElementsMatch(t, want, got)
	assert.Len(t, strings.Fields(m.Sh(`ls sessions/s/artifacts`)), runs)
}

func TestTwoMountsAndTheCommandLine(t *testing.T) {
	harness.UseRaceDetector(t)
	const records = numbered(100_000)
	m := harness.Mount(t, harness.Options{})
	m.CLI("new", "s")
	other := m.Second()
	m.Env = []string{"OTHER=" + other.Dir}
	assertComesToRest(t, m)
	assertComesToRest(t, other)

	wait, want := startAppenders(t, records, 6, 60, m, other)
	winners := m.Sh(`
		for side in "$MNT" "$OTHER"; do
			for i in $(seq 15); do
				{ echo "$side $i"; seq 12000; } > "$side/sessions/s/spill/bash"
				echo "$side $i" > "$side/sessions/s/artifacts/+.bash.log"
				echo "$side $i" > "$side/sessions/s/agent/+Out.md"
			done & jobs+=($!)
			for i in $(seq 15); do if mkdir "$side/sessions/id$i" 2>/dev/null; then echo id$i; fi; done & jobs+=($!)
		done
		for i in $(seq 15); do agentfs new id$i 2>/dev/null || true; done & jobs+=($!)
		for i in $(seq 8); do agentfs move s /srv/$i > /dev/null; agentfs fork s fork$i > /dev/null; done & jobs+=($!)
		for job in "${jobs[@]}"; do wait $job; done`)
	wait()

	ids := strings.Fields(winners)
	slices.Sort(ids)
	assert.Len(t, ids, 15)
	assert.Len(t, slices.Compact(ids), 15, "each id has one maker")
	for _, side := range []*harness.FS{m, other} {
		header, entries := splitHeader(t, side, "s")
		assert.Equal(t, "/srv/8", header.Cwd)
		assert.Equal(t, want, records.count(t, entries))
		for i := range 8 {
			_, forked := splitHeader(t, side, fmt.Sprint("fork", i+1))
			assert.True(t, strings.HasPrefix(entries, forked))
		}
		assert.Equal(t, "24\n30\n30\n", side.Sh(`ls sessions | wc -l; cd sessions/s
			cat agent/{0..29}-Out.md | sort -u | wc -l
			head -qn 1 artifacts/{0..59}.bash.log | sort | uniq -c | grep -c '^ *2 '`))
	}
	assert.Contains(t, m.CLI("fsck"), "no findings")
}
