package artifacts

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const report = `{"findings":[{"title":"leak"}],"a b":1.50,"a/b":2}`

var sampleFiles = map[string]string{
	older + "/0.bash.log": "older log", newer + "/0.bash.log": "newer log", newer + "/10.a.log": "", newer + "/2.a.log": "",
	older + "/Both.md": "older", newer + "/Both.md": "newer",
	newer + "/Shared.md": "session's", "agent/Shared.md": "shared",
	older + "/0-R.md": report, older + "/Twin.md": "prose", older + "/Twin.json": "[7]",
	"agent/a b.md": "space", "agent/50%25.md": "as typed", "agent/50%.md": "decoded",
	"outside.md": "secret",
}

var sampleURLs = map[string]string{
	"artifact://0": "newer log", " ARTIFACT://0/\n": "newer log",
	"agent://Both": "newer", "agent://Shared": "shared", "agent://0-R/": report,
	"agent://a b": "space", "agent://a%20b": "space", "agent://50%25": "as typed",
	"agent://0-R/findings/0/title": "leak\n", "agent://0-R//a%20b": "1.50\n",
	"agent://0-R/findings/0":           "{\n  \"title\": \"leak\"\n}\n",
	"agent://0-R?q=.findings[0].title": "\"leak\"\n", "agent://0-R?q=.findings%5B0%5D.title": "\"leak\"\n",
	`agent://0-R/?q=["a/b"]`: "2\n",
	"agent://Twin":           "prose", "agent://Twin/0": "7\n",
}

var refusedURLs = map[string]syscall.Errno{
	"": syscall.EINVAL, "0-R": syscall.EINVAL, "file:///a": syscall.EINVAL, "agent://": syscall.EINVAL, "agent:///a": syscall.EINVAL,
	"artifact://": syscall.EINVAL, "artifact://-1": syscall.EINVAL, "artifact://0/a": syscall.EINVAL,
	"agent://0-R/findings?q=.0": syscall.EINVAL, "agent://0-R?q=[": syscall.EINVAL,
	"artifact://99999999999999999999": syscall.ENOENT, "agent://..%2Foutside": syscall.ENOENT, "agent://../outside": syscall.ENOENT,
	"agent://0-R/absent": syscall.ENOENT, "agent://0-R?q=.absent": syscall.ENOENT, "agent://Both/a": syscall.ENOENT,
	"agent://0-R/findings/0/title/a": syscall.ENOTDIR,
}

func TestURLs(t *testing.T) {
	l := newLibrary(t, sampleFiles)
	for url, want := range sampleURLs {
		got, err := l.text(url, ReadOptions{})
		assert.NoError(t, err, url)
		assert.Equal(t, want, got, url)
	}
	for url, want := range refusedURLs {
		_, err := l.text(url, ReadOptions{})
		assert.ErrorIs(t, err, want, url)
	}
	_, err := l.text("artifact://1", ReadOptions{})
	assert.EqualError(t, err, "Not found: 1 (available: 0, 2, 10)")
}

func TestASessionHidesTheOthers(t *testing.T) {
	l := newLibrary(t, sampleFiles)
	opts := ReadOptions{Session: l.folder(t, "older").Session()}
	for url, want := range map[string]string{"artifact://0": "older log", "agent://Both": "older"} {
		got, err := l.text(url, opts)
		assert.NoError(t, err, url)
		assert.Equal(t, want, got, url)
	}
	_, err := l.text("agent://Shared", opts)
	assert.EqualError(t, err, "Not found: Shared (available: 0-R, Both, Twin)")
}

func TestPages(t *testing.T) {
	long := strings.Repeat("x", 200_000) + "\r\n"
	l := newLibrary(t, map[string]string{"agent/a.md": "1\n" + long + "\n4"})
	for opts, want := range map[ReadOptions]string{
		{Limit: 1}: "1\n", {Offset: 2, Limit: 1}: long, {Offset: 3}: "\n4", {Offset: 4, Limit: 9}: "4", {Offset: 5}: "",
	} {
		got, err := l.text("agent://a", opts)
		assert.NoError(t, err)
		assert.True(t, got == want, "%+v", opts)
	}
	for url, opts := range map[string]ReadOptions{"agent://a": {Limit: -1}, "agent://a/": {Offset: -1}, "agent://a/0": {Limit: 1}} {
		_, err := l.text(url, opts)
		assert.ErrorIs(t, err, syscall.EINVAL, "%+v", opts)
	}
}

func TestADocumentIsParsedOncePerContent(t *testing.T) {
	l := newLibrary(t, nil)
	for i, digit := range []string{"1", "2", "3"} { // of one size, and within one tick of the clock
		l.write(t, "agent/a.md", "["+digit+"]")
		for range 3 {
			got, err := l.text("agent://a/0", ReadOptions{})
			require.NoError(t, err)
			assert.Equal(t, digit+"\n", got)
		}
		assert.EqualValues(t, i+1, l.Parses())
	}
}

func FuzzURL(f *testing.F) {
	for url := range sampleURLs {
		f.Add(url)
	}
	for url := range refusedURLs {
		f.Add(url)
	}
	l := newLibrary(f, sampleFiles)
	f.Fuzz(func(t *testing.T, url string) {
		got, err := l.text(url, ReadOptions{})
		require.NotContains(t, got, "secret")
		if err != nil {
			require.Empty(t, got)
			require.True(t, errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR), "%v", err)
		}
		a, err := parseURL(url)
		if err != nil || a.artifact {
			return
		}
		// Written out again, with a slash to guard white space at its end, it means the same.
		text := "agent://" + strings.Join(append([]string{a.id}, a.path...), "/") + "/"
		if a.query != nil {
			text += "?q=" + *a.query
		}
		again, err := parseURL(text)
		require.NoError(t, err)
		require.Equal(t, a, again)
	})
}
