package redact

import (
	"bufio"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func redacted(t *testing.T, secret, text string) string {
	t.Helper()
	s, err := ParseSecret([]byte(secret))
	require.NoError(t, err)
	edits, err := s.scan(strings.NewReader(text), bufio.NewReaderSize(nil, 4096), s.editsIn)
	require.NoError(t, err)
	return string(applied([]byte(text), edits))
}

func quoted(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

func TestEveryNestingOfEscapesIsReplaced(t *testing.T) {
	for _, secret := range []string{"sk-live-12345678", `pa"ss\word/<é😀>`, "line one\nline\ttwo", `"quoted secret"`, `ends in a \`} {
		text := "before " + secret + " after"
		for nesting := range maxNesting + 1 {
			got := redacted(t, secret, text)
			require.Len(t, got, len(text))
			for range nesting {
				require.NoError(t, json.Unmarshal([]byte(got), &got))
			}
			assert.Regexp(t, "^before X+ after$", got, "%q at %d", secret, nesting)
			text = quoted(text)
		}
	}
}

func TestOtherEncodersSpellings(t *testing.T) {
	for secret, form := range map[string]string{
		"a/b+c=d/efgh":  `a\/b\u002Bc\u003dd\/efgh`,
		"pässword😀":     `p\\u00e4ssword\\ud83d\\uDE00`,
		"first\nsecond": `first\r\nsecond`,
	} {
		assert.Equal(t, "<"+strings.Repeat("X", len(form))+">", redacted(t, secret, "<"+form+">"))
	}
}

func TestLinesAsAgentsShowThem(t *testing.T) {
	const secret = "-----BEGIN KEY-----\n12c2VjcmV0\n-----END KEY-----"
	lines := strings.Split(secret, "\n")
	patch, _ := json.Marshal([]string{"+" + lines[0], "+" + lines[1], "+" + lines[2]})
	texts := []string{string(patch)}
	for _, margin := range []string{"    17\t", "   17→", "17: ", "17|", "+", "-", "> ", "    "} {
		texts = append(texts, margin+strings.Join(lines, "\n"+margin))
	}
	for _, text := range texts {
		for range maxNesting {
			got := redacted(t, secret, text)
			assert.NotRegexp(t, "KEY|c2VjcmV0", got)
			assert.Equal(t, json.Valid([]byte(text)), json.Valid([]byte(got)), got)
			text = quoted(text)
		}
	}
	other := lines[0] + "\nanother\n" + lines[1] + "\n" + lines[2]
	assert.Equal(t, other, redacted(t, secret, other))
}

func TestJSONStaysValid(t *testing.T) {
	for secret, line := range map[string]string{
		"token-12345":                  `{"a":"\token-12345"}`,
		`12345678\`:                    `{"a":"12345678\" b"}`,
		`"key":"hun\"ter2","n":[true]`: `{"key":"hun\"ter2","n":[true]}`,
	} {
		got := redacted(t, secret, line)
		assert.NotContains(t, got, secret)
		assert.True(t, json.Valid([]byte(got)), got)
	}
}

func TestAMatchAtEveryOffsetOfAWindow(t *testing.T) {
	const secret = "sk-0123456789"
	for padding := range len(secret) + 1 {
		text := strings.Repeat(" ", padding) + strings.Repeat(secret+" ", 1000)
		assert.True(t, strings.ReplaceAll(text, secret, "XXXXXXXXXXXXX") == redacted(t, secret, text))
	}
}

func TestInputAsPeopleSaveIt(t *testing.T) {
	assert.Equal(t, "a XXXXXXXXX b", redacted(t, "\ufeff sk-123456\r\n", "a sk-123456 b"))
	for input, cause := range map[string]string{
		"": "too short", "hunter2\n": "too short", "XXXXXXXXXX": "filler", "\xff\xfes\x00k\x00": "UTF-8",
		strings.Repeat("a", MaxSize+1): "longer",
	} {
		_, err := ParseSecret([]byte(input))
		assert.ErrorContains(t, err, cause)
	}
}
