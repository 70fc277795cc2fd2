package sink

import (
	"bytes"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

var (
	sequences = regexp.MustCompile(`\x1b\][^\a\x1b\n\x{9c}]*|\x1b[PX^_][^\x1b\n\x{9c}]*|\x1b\[[ -?]*[@-~]?|\x1b[ -/]*[0-~]?`)
	dropped   = regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x{9f}]`)
	lineEnds  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// reference is the cleaning rules, one pass each over the whole input.
func reference(input []byte) string {
	var text strings.Builder
	for len(input) > 0 {
		r, size := utf8.DecodeRune(input)
		for size < len(input) && !utf8.FullRune(input[:size+1]) {
			size++ // one U+FFFD stands for the longest start of a character
		}
		text.WriteRune(r)
		input = input[size:]
	}
	return lineEnds.Replace(dropped.ReplaceAllString(sequences.ReplaceAllString(text.String(), ""), ""))
}

func TestCleaning(t *testing.T) {
	for input, want := range map[string]string{
		"a\x1b]0;never closed\nb":        "a\nb",
		"a\x1b]0;never closed\r\nb":      "a\nb",
		"a\x1b[31\nb":                    "a\nb",
		"a\x1b\nb":                       "a\nb",
		"a\x1b[31":                       "a",
		"a\x1b[31é":                      "aé",
		"a\x1bPq\adata\x1b\\b":           "ab",
		"a\x1b]0;日本\u009cb":              "ab",
		"a\x1b]0;t\x1b[1mb":              "ab",
		"a\x1b]0;\xe6\x97":               "a",
		"a\x1b7\x1b=\x1b#8b":             "ab",
		"a\r\x1b[K\nb":                   "a\nb",
		"a\r\r\nb":                       "a\n\nb",
		"a\r\n\nb":                       "a\n\nb",
		"\u00a0°\u009f":                  "\u00a0°",
		"\xf0\x9f\x98":                   "\uFFFD",
		"\xed\xa0\x80":                   "\uFFFD\uFFFD\uFFFD",
		"\xc0\xaf":                       "\uFFFD\uFFFD",
		"\xe6\x1b[m\x97\xa5":             "\uFFFD\uFFFD\uFFFD",
		"a\xf1\x80\x80\xe1\x80\xc2b\x80": "a\uFFFD\uFFFD\uFFFDb\uFFFD",
	} {
		require.Equal(t, want, reference([]byte(input)), "%q", input)
		for size := 1; size <= len(input); size++ {
			sum, _ := run(t, []byte(input), size)
			require.Equal(t, want, sum.Output, "%q in writes of %d", input, size)
		}
	}
}

func TestEveryByteAtEveryPlaceInAWord(t *testing.T) {
	const wordSize = 8
	for c := range 256 {
		for at := range 5 * wordSize {
			input := bytes.Repeat([]byte("a"), 6*wordSize)
			input[at] = byte(c)
			sum, _ := run(t, input, len(input))
			require.Equal(t, reference(input), sum.Output, "%q", input)
		}
	}
}

func randomOutput(r *rand.Rand, size int) []byte {
	pieces := []string{
		"a line of ordinary text, longer than a few words\n", "é", "日本", "😀", "\t", "°", "\x1b[1;31m", "\r\n",
		"\n", "\r", "\x1b", "[", "]", "P", "(", "\\", "0;", "m", "\a", "\x00", "\x7f", "\u0085", "\u009c",
		"\xff", "\x80", "\xc2", "\xe6\x97", "\xf0\x9f\x98", "\xed\xa0", "\x1b]8;;url\x1b\\",
	}
	pieces = pieces[:1+r.IntN(len(pieces))] // some runs are clean, or only coloured
	var input []byte
	for len(input) < size {
		input = append(input, pieces[r.IntN(len(pieces))]...)
	}
	return input
}

// checkSplit writes input in random pieces, closing and reading between some.
func checkSplit(t *testing.T, input []byte, r *rand.Rand) {
	t.Helper()
	var d disk
	s := New(d.open)
	for rest, most := input, 1<<r.IntN(20); len(rest) > 0; {
		n := 1 + r.IntN(min(most, len(rest)))
		write(t, s, rest[:n])
		rest = rest[n:]
		if r.IntN(3) == 0 {
			s.Close()
		}
		if r.IntN(1+len(input)/20) == 0 {
			s.Summary()
		}
	}
	s.Close()
	requireResult(t, reference(input), s, &d)
}

func TestSplittingAndClosingChangeNothing(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		checkSplit(t, randomOutput(r, r.IntN(200)), r)
	}
	for range 8 {
		checkSplit(t, randomOutput(r, r.IntN(3*blockSize)), r)
	}
}

func TestCharactersAndSequencesAcrossBlocks(t *testing.T) {
	const across = "😀\x1b[31m\r\n\u0085\xe6\x97x"
	want := reference([]byte(across))
	for before := range len(across) {
		text := strings.Repeat("a", blockSize-before)
		_, d := run(t, []byte(text+across), 2*blockSize)
		require.Equal(t, text+want, string(d.content))
	}
}

func FuzzClean(f *testing.F) {
	f.Add([]byte("\x1b[1;31mFAIL\x1b[0m 日本\r\n\x1b]0;t\a\xe2\x82\u0085\x1bPq\x1b\\ and more text"), uint64(1))
	f.Fuzz(func(t *testing.T, input []byte, seed uint64) {
		checkSplit(t, input, rand.New(rand.NewPCG(seed, 0)))
	})
}
