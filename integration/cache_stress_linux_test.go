//go:build stress

package integration

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestStressCachedFilesMatchAModel(t *testing.T) {
	harness.AlsoPortable(t)
	runCacheModel(t, 2, 60)
}

// Two mounts append at once, beside followers that opened the file while it was idle
// and readers that open it again and again.
func TestStressCachedReadersRaceAppenders(t *testing.T) {
	const line, rounds = "{\"text\":\"a short line\"}\n", 1500
	m := harness.Mount(t, harness.Options{})
	second := m.Second()
	m.Sh(`mkdir sessions/s`)
	for _, name := range []string{"files/notes", "files/t.jsonl", "sessions/s/session.jsonl", "sessions/s/artifacts/0.bash.log"} {
		writePath(t, m.Path(name), line)
		time.Sleep(becomesIdle)
		var written atomic.Int64
		var done atomic.Bool
		var readers, writers sync.WaitGroup
		for range 2 {
			follower := openPath(t, m.Path(name), os.O_RDONLY)
			readers.Go(func() {
				for buf, at := make([]byte, 8<<10), int64(0); !done.Load(); {
					n, _ := follower.ReadAt(buf, at)
					if !assert.NotContains(t, string(buf[:n]), "\x00", name) {
						return
					}
					at += int64(max(0, n-10))
				}
			})
			readers.Go(func() {
				for !done.Load() {
					before := written.Load()
					got, err := os.ReadFile(m.Path(name))
					if !assert.NoError(t, err) || !assert.Equal(t, -1, bytes.IndexByte(got, 0), name) ||
						!assert.Greater(t, int64(len(got)), before, name) {
						return
					}
				}
			})
		}
		for _, mount := range []*harness.FS{m, second} {
			writers.Go(func() {
				for range rounds {
					f, err := os.OpenFile(mount.Path(name), os.O_WRONLY|os.O_APPEND, 0)
					if !assert.NoError(t, err) {
						return
					}
					_, err = f.WriteString(line)
					assert.NoError(t, errors.Join(err, f.Close()))
					written.Add(int64(len(line)))
				}
			})
		}
		writers.Wait()
		done.Store(true)
		readers.Wait()
		assert.True(t, strings.Repeat(line, 1+2*rounds) == contentOf(t, m.Path(name)), name)
	}
}
