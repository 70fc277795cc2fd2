//go:build interop

package interop

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
	"agentfs/integration/internal/agents"
)

type totals struct {
	Input, Output, CacheRead, CacheWrite int64
	Cost                                 float64
}

func ourTotals(t *testing.T, m *harness.FS) totals {
	t.Helper()
	var rows []totals
	require.NoError(t, json.Unmarshal([]byte(m.CLI("usage", "--by", "agent", "--json")), &rows))
	require.Len(t, rows, 1)
	return rows[0]
}

func ccusageTotals(t *testing.T, u *user) totals {
	t.Helper()
	cmd := isolated(t, u.home, install(t, agents.Ccusage).Program, u.driver.name, "monthly", "--offline", "--json")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	require.NoError(t, err)
	var report struct {
		Totals struct {
			InputTokens, OutputTokens, CacheReadTokens, CacheCreationTokens, TotalTokens int64
			TotalCost, CostUSD                                                           float64 // one or the other
		}
	}
	require.NoError(t, json.Unmarshal(out, &report))
	r := report.Totals
	// Its outputTokens lack Gemini's thoughts, which it has in its total and its cost.
	output := r.TotalTokens - r.InputTokens - r.CacheReadTokens - r.CacheCreationTokens
	return totals{r.InputTokens, output, r.CacheReadTokens, r.CacheCreationTokens, r.TotalCost + r.CostUSD}
}

func TestUsageAgreesWithCcusage(t *testing.T) {
	for _, d := range []driver{codex, claude, pi, gemini, copilot} {
		t.Run(d.name, func(t *testing.T) {
			m, u := newUser(t, d)
			chat := u.start("user-says-first", screenshot(t, 1, 100))
			u.continues(&chat, "user-says-resumed", d.resume("user-says-resumed"))
			if d.fork != nil {
				u.continues(&chat, "user-says-forked", d.fork("user-says-forked", u.newSession(nil)))
			}
			want := ccusageTotals(t, u)
			require.Positive(t, want.Cost)

			m.CLI("import", d.name)
			require.NoError(t, os.RemoveAll(u.transcripts))
			got := ourTotals(t, m)
			assert.InDelta(t, want.Cost, got.Cost, 1e-8)
			want.Cost, got.Cost = 0, 0
			assert.Equal(t, want, got)
		})
	}
}
