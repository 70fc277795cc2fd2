package usage

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/conversation"
)

func pricesFrom(t *testing.T, content string) (prices, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "prices.json")
	require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
	return loadPrices(file)
}

func TestModelsAreFoundByAnySpellingAndNeverGuessed(t *testing.T) {
	all, err := loadPrices("")
	require.NoError(t, err)
	for model, input := range map[string]float64{
		"claude-opus-4-5": 5, "claude-opus-4-5-20251101": 5, "claude-opus-4.5": 5, "anthropic/claude-opus-4.5": 5,
		"us.anthropic.claude-opus-4-5-20251101-v1:0": 5, "claude-opus-4-5@20251101": 5,
		"claude-opus-4-20250514": 15, "claude-opus-4-8-fast": 10, "GPT-5.4-2026-03-05": 2.5,
	} {
		p, found := all.find(model)
		require.True(t, found, model)
		assert.InDelta(t, input, *p.Input, 0, model)
	}
	for _, model := range []string{"claude-opus-4-99", "claude-opus-4-5-fast", "gpt-5.4-turbo", ""} {
		_, found := all.find(model)
		assert.False(t, found, model)
	}
}

func TestTheUsersPrices(t *testing.T) {
	used := conversation.Usage{Tokens: conversation.Tokens{Input: 1e6, Output: 2e6, CacheRead: 3e6, CacheWrite: 4e6}, CacheWriteHour: 1e6}
	all, err := pricesFrom(t, "\ufeff"+`{"mine": {"input": 1, "output": 10}, "free": {"input": 0, "output": 0},`+"\r\n"+
		`"gpt-5.4": {"input": 2, "output": 10, "cacheRead": 0, "cacheWrite": 100}}`)
	require.NoError(t, err)
	for model, want := range map[string]float64{"mine": 1 + 20 + 3 + 3 + 2, "free": 0, "gpt-5.4": 2 + 20 + 0 + 300 + 4} {
		p, found := all.find(model)
		require.True(t, found, model)
		assert.InDelta(t, want, p.cost(used), 1e-9, model)
	}

	for content, cause := range map[string]string{
		`{"m": {"input": 1}}`:                                              `"m" needs both`,
		`{"m": {"input": 1, "output": -1}}`:                                "-1",
		`{"m": {"input": 1, "output": "1,5"}}`:                             "/m/output",
		`{"m": {"input": 1, "output": 1, "cached": 1}}`:                    "cached",
		`{"m": {"input": 1, "output": 1}, "M": {"input": 2, "output": 2}}`: "the same model",
	} {
		_, err := pricesFrom(t, content)
		assert.ErrorContains(t, err, cause)
		assert.ErrorContains(t, err, "prices.json")
	}
}

func TestTextNeverActsAsAFormula(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", " \t+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", `"=1"`: `'"=1"`, "＝1": "'＝1",
		"a\t=1\r\n=2": "a =1 =2", "a,=1;@b": "a,'=1;'@b", "a = b, c-d": "a = b, c-d", "\x1b[1mred": "[1mred",
	} {
		assert.Equal(t, want, textCell(text))
	}
}
