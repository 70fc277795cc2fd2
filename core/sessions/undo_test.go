package sessions_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"agentfs/core/transcript"
)

// Each write is cut off at every one of its disk operations, as by a kill.
func TestSyncedUnfinishedLineSurvivesAKill(t *testing.T) {
	const fragment = `{"partialJson":"x","synced":"yes`
	for name, c := range map[string]struct {
		ownHandle   bool
		write, done string
	}{
		"another writer's line goes first": {false, `{"other":1}` + "\n", `{"other":1}` + "\n" + fragment},
		"the line is stored shorter":       {true, `"}` + "\n", `{"synced":"yes"}` + "\n"},
	} {
		t.Run(name, func(t *testing.T) {
			for step, killed, truncated := 0, true, false; killed; step++ {
				f, s := newFaultyStore(t)
				stored := func() string {
					data, err := os.ReadFile(f.dir + "/sessions/" + s.File())
					require.NoError(t, err)
					return string(data)
				}
				before := stored()
				owner, err := s.Transcript().Open(t.Context(), os.O_WRONLY|os.O_APPEND)
				require.NoError(t, err)
				_, err = owner.Pwrite(t.Context(), []byte(fragment), transcript.End)
				require.NoError(t, err)
				require.NoError(t, owner.Fsync(t.Context()))
				writer := owner
				if !c.ownHandle {
					writer, err = s.Transcript().Open(t.Context(), os.O_WRONLY|os.O_APPEND)
					require.NoError(t, err)
				}

				changes := 0
				killed = false
				f.fails = func(op, _ string) bool {
					if op != "stat" && op != "open" {
						changes++
					}
					killed = changes > step
					return killed
				}
				_, _ = writer.Pwrite(t.Context(), []byte(c.write), transcript.End)
				f.fails = nil
				truncated = truncated || !strings.Contains(stored(), `"synced":"yes`)

				f.open(t)
				s, err = f.catalog.Get("s")
				require.NoError(t, err)
				_, err = s.Transcript().Describe(t.Context())
				require.NoError(t, err)
				require.Contains(t, []string{before + fragment, before + c.done}, stored(), "step %d", step)
				if !killed {
					require.Equal(t, before+c.done, stored())
					require.True(t, truncated, "no kill came between the truncation and the write")
				}
			}
		})
	}
}
