package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// bothKinds runs a test on $D, which has p/s.jsonl and p/MEMORY.md and is adopted, and whose mount is down.
func bothKinds(t *testing.T, test func(t *testing.T, m *harness.FS, dir string)) {
	for _, flag := range []string{"--in-place", "--in-place=false"} {
		t.Run(flag, func(t *testing.T) {
			m := harness.Mount(t, harness.Options{})
			dir := filepath.Join(m.Work, "logs")
			m.Env = []string{"D=" + dir}
			m.Sh(`mkdir -p "$D/p"; echo 1 > "$D/p/s.jsonl"; echo old > "$D/p/MEMORY.md"; agentfs adopt ` + flag + ` "$D"`)
			m.Stop()
			test(t, m, dir)
		})
	}
}

const (
	writeWhileDown = `cd "$D"; echo 2 >> p/s.jsonl; echo new > p/MEMORY.md; mkdir q; echo x > q/t.jsonl`
	listFiles      = `cd "$D"; grep -r . | sort -s -t: -k1,1`
	mergedFiles    = "p/MEMORY.conflict-1.md:new\np/MEMORY.md:old\np/s.jsonl:1\np/s.jsonl:2\nq/t.jsonl:x\n"
)

func TestWritesWhileDownAreMerged(t *testing.T) {
	bothKinds(t, func(t *testing.T, m *harness.FS, _ string) {
		m.Sh(writeWhileDown + `; touch -t 203001010000 p/s.jsonl`)
		for range 2 {
			m.Remount()
			assert.Equal(t, mergedFiles+"2030\n", m.Sh(listFiles+`; date -r p/s.jsonl +%Y`))
		}
		assert.Contains(t, m.Log(), "MEMORY.conflict-1.md")
		m.Stop()
		assert.Equal(t, ".\n./p\n./q\n", m.Sh(`cd "$D"; find . | sort`))
	})
}

func TestRestoreTakesWhatWasWrittenWhileDown(t *testing.T) {
	bothKinds(t, func(t *testing.T, m *harness.FS, dir string) {
		m.Sh(writeWhileDown)
		m.CLI("restore", dir)
		assert.Equal(t, mergedFiles, m.Sh(`test ! -L "$D"; ls -A "$MNT"; `+listFiles))
		m.Start()
		assert.Equal(t, mergedFiles, m.Sh(listFiles))
	})
}

func TestAMovedStoreStillServesItsDirectories(t *testing.T) {
	bothKinds(t, func(t *testing.T, m *harness.FS, _ string) {
		m.Sh(`mv "$STORE" moved; ` + writeWhileDown)
		m.Store = filepath.Join(m.Work, "moved")
		m.Start()
		assert.Equal(t, mergedFiles, m.Sh(listFiles))
	})
}

func TestWritesThroughOldDescriptorsFollow(t *testing.T) {
	bothKinds(t, func(t *testing.T, m *harness.FS, dir string) {
		open := func(name string) *os.File {
			f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
			require.NoError(t, err)
			return f
		}
		transcript, output := open("p/s.jsonl"), open("p/output.txt")
		covered, err := os.OpenRoot(filepath.Join(dir, "p"))
		require.NoError(t, err)
		write := func(f *os.File, text, name, want string) {
			_, err := f.WriteString(text)
			require.NoError(t, err)
			harness.Eventually(t, name+" has "+want, func() bool {
				got, _ := os.ReadFile(filepath.Join(dir, name))
				return string(got) == want
			})
		}
		m.Start()
		write(transcript, "2\n", "p/s.jsonl", "1\n2\n")
		m.Sh(`echo live >> "$D/p/s.jsonl"`)
		write(output, "a", "p/output.txt", "a")
		m.Kill()
		m.Start()
		write(transcript, "3\n", "p/s.jsonl", "1\n2\nlive\n3\n")
		write(output, "b", "p/output.txt", "ab")
		late, err := covered.Create("late.jsonl")
		require.NoError(t, err)
		write(late, "x\n", "p/late.jsonl", "x\n")

		for _, f := range []*os.File{transcript, output, late} {
			require.NoError(t, f.Close())
		}
		require.NoError(t, covered.Close())
		m.Remount()
		m.Stop()
		assert.Equal(t, ".\n./p\n", m.Sh(`cd "$D"; find . | sort`))
	})
}

func TestMergeSurvivesKills(t *testing.T) { killWhileMerging(t, 1) }

// killWhileMerging kills the daemon ever later in its start, with more written each time.
func killWhileMerging(t *testing.T, rounds uint64) {
	bothKinds(t, func(t *testing.T, m *harness.FS, dir string) {
		want, cutShort := map[string][]byte{"/p/s.jsonl": []byte("1\n"), "/p/MEMORY.md": []byte("old\n")}, 0
		covered, err := os.OpenRoot(dir)
		require.NoError(t, err)
		defer covered.Close()
		write := func(name, text string) {
			f, err := covered.OpenFile(name[1:], os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
			require.NoError(t, err)
			_, err = f.WriteString(text)
			require.NoError(t, err)
			require.NoError(t, f.Close())
			want[name] = append(want[name], text...)
		}
		merging := func() bool { _, err := covered.Lstat(".agentfs-merging"); return err == nil }
		for round := range rounds {
			r := rand.New(rand.NewPCG(round, 4))
			for attempt := range 8 {
				for file := range 3 {
					write(fmt.Sprint("/p/", file, ".jsonl"), strings.Repeat("{\"the\":\"same\"}\n", 2))
				}
				write("/p/s.jsonl", string(screenshotLine(byte(attempt), 20_000)))
				write(fmt.Sprint("/p/", round, "-", attempt, ".txt"), "output")
				daemon := m.Command(harness.Binary(t), "mount", m.Dir)
				require.NoError(t, daemon.Start())
				harness.Eventually(t, "the daemon takes the files", func() bool { _, err := covered.Lstat("p/s.jsonl"); return err != nil })
				time.Sleep(time.Duration(r.Int64N(int64(attempt+2) * int64(12*time.Millisecond))))
				require.NoError(t, daemon.Process.Kill())
				_ = daemon.Wait()
				if m.CLI("unmount", "--dead"); merging() {
					cutShort++
				}
			}
			m.Start()
			got := regularFiles(t, m.Path("files/work-logs"))
			for name, text := range want {
				require.Equal(t, string(text), string(got[name]), "round %d: %s", round, name)
			}
			require.Len(t, got, len(want))
			m.Stop()
		}
		assert.Greater(t, cutShort, int(rounds))
	})
}
