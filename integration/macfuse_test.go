package integration

import (
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// macAppender sends what macFUSE does for a file that was opened with O_APPEND:
// no such flag, and each write at the size of the last stat.
type macAppender struct {
	*os.File
	t    *testing.T
	size int64
}

func openAsMac(t *testing.T, path string) *macAppender {
	t.Helper()
	a := &macAppender{File: openPath(t, path, os.O_RDWR|os.O_CREATE), t: t}
	a.stat()
	return a
}

func (a *macAppender) stat() {
	info, err := a.Stat()
	require.NoError(a.t, err)
	a.size = info.Size()
}

func (a *macAppender) append(text string) {
	_, err := a.WriteAt([]byte(text), a.size)
	require.NoError(a.t, err)
}

func TestMacAppendsLoseNoLine(t *testing.T) {
	m := harness.Mount(t, harness.Options{Portable: true})
	other := m.Second()
	m.Sh(`mkdir sessions/s`)
	long := numbered(5<<20).record(0, 0)
	for _, name := range []string{
		"sessions/s/session.jsonl", "sessions/s/artifacts/0-Sub.jsonl", "sessions/s/artifacts/1.bash.log", "files/a.jsonl", "files/debug.log",
	} {
		want := ""
		for range 2 { // a new file, and then one with content
			a := openAsMac(t, m.Path(name))
			add := func(text string) { a.append(text); want += text }
			add("{\"n\":1}\n")
			add("{\"n\":2}\n")
			add(`{"n":`)
			add("3}\n")
			a.stat()
			add("{\"n\":4}\n")
			for _, stats := range []bool{false, true} { // as Codex writes, with and without its stat
				for piece := range slices.Chunk([]byte(long), 2<<20) {
					if add(string(piece)); stats {
						a.stat()
					}
				}
			}
			other.Sh(`echo '{"other":1}' >> ` + name)
			want += "{\"other\":1}\n"
			add("{\"n\":5}\n")
			require.NoError(t, a.Close())
		}
		assert.True(t, want == contentOf(t, m.Path(name)), name)
	}
}

func TestMacAppendsAfterATruncation(t *testing.T) {
	m := harness.Mount(t, harness.Options{Portable: true})
	m.Sh(`echo old > files/log`)
	a := openAsMac(t, m.Path("files/log"))
	for _, pieces := range [][]string{{"at the\n", "open\n"}, {"later ", "on\n"}} {
		require.NoError(t, a.Truncate(0))
		a.stat()
		for _, piece := range pieces {
			a.append(piece)
		}
		assert.Equal(t, strings.Join(pieces, ""), contentOf(t, a.Name()))
	}
}

func TestPortableSettingsStillOverwrite(t *testing.T) {
	m := harness.Mount(t, harness.Options{Portable: true})
	m.Sh(`mkdir sessions/s`)
	for _, name := range []string{"sessions/s/session.jsonl", "files/a.jsonl"} {
		f := openPath(t, m.Path(name), os.O_RDWR|os.O_CREATE)
		for _, line := range []string{"{\"n\":1}\n", "{\"n\":2}\n"} {
			_, err := io.WriteString(f, line)
			require.NoError(t, err)
		}
		_, err := f.WriteAt([]byte(`{"n":3}`), 0)
		require.NoError(t, err)
		require.NoError(t, f.Close())

		a := openAsMac(t, m.Path(name))
		a.append("{\"n\":4}\n")
		_, err = a.WriteAt([]byte(`{"n":5}`), 8) // as oh-my-pi sets a title, between appends
		require.NoError(t, err)
		a.append("{\"n\":6}\n")
		require.NoError(t, a.Close())
		assert.Equal(t, "{\"n\":3}\n{\"n\":5}\n{\"n\":4}\n{\"n\":6}\n", contentOf(t, m.Path(name)), name)
	}
}

func TestPortableSettingsOverwriteOrdinaryFiles(t *testing.T) {
	m := harness.Mount(t, harness.Options{Portable: true})
	m.Sh(`mkdir sessions/s`)
	for _, name := range []string{"files/data.bin", "files/MEMORY.md", "agent/Plan.md", "sessions/s/artifacts/shot.png", "sessions/s/notes"} {
		f := openPath(t, m.Path(name), os.O_RDWR|os.O_CREATE)
		for _, text := range []string{"AAAA", "BBBB"} {
			_, err := f.WriteAt([]byte(text), 0)
			require.NoError(t, err)
		}
		require.NoError(t, f.Close())
		assert.Equal(t, "BBBB", contentOf(t, m.Path(name)), name)
		assert.Equal(t, "BBBBCD", m.Sh(`{ printf C; printf D; } >> `+name+`; cat `+name), name)
	}
}

func TestMacAppendGoesOnWithASpill(t *testing.T) {
	m := harness.Mount(t, harness.Options{Portable: true})
	m.Sh(`mkdir sessions/s; echo one > sessions/s/spill/bash`)
	spill := m.Path("sessions/s/spill/bash")
	require.NoError(t, openAsMac(t, spill).Close())
	for _, lines := range []string{"two\nthree\n", "four\n"} {
		a := openAsMac(t, spill)
		for line := range strings.Lines(lines) {
			a.append(line)
		}
		require.NoError(t, a.Close())
	}
	assert.Equal(t, "one\ntwo\nthree\nfour\n", contentOf(t, spill))
	assert.Equal(t, "new\n-\nuntruncated\n", m.Sh(`cd sessions/s/spill
		echo new > bash; cat bash; : > bash; cat bash; echo -
		echo old > bash; echo untruncated | dd of=bash conv=notrunc status=none; cat bash`))
}
