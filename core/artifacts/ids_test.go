package artifacts

import (
	"context"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func allocate(t *testing.T, f Folder, p namePattern) allocation {
	a, err := f.allocate(context.Background(), p, os.O_WRONLY)
	if assert.NoError(t, err) {
		assert.NoError(t, a.File.Close())
	}
	return a
}

func TestToolNames(t *testing.T) {
	long := strings.Repeat("x", 64)
	for tool, want := range map[string]string{
		"bash": "bash", "mcp__a-B9": "mcp__a-B9", "a b/../é c": "a_b_c", "_a_": "a", "../a": "a",
		"": "tool", "日本": "tool", "___": "tool", long: long, long + "y": long, long[1:] + " y": long[1:],
	} {
		assert.Equal(t, "0."+want+".log", allocate(t, Shared(newLibrary(t, nil).store), toolPattern(tool)).Name)
		if !strings.Contains(tool, "/") {
			p, _, err := artifactPattern("+." + tool + ".log")
			require.NoError(t, err)
			assert.Equal(t, toolPattern(tool), p, "a name with a plus gives the same tool as a spill")
		}
	}
}

func TestArtifactsResumeAfterTheHighest(t *testing.T) {
	l := newLibrary(t, map[string]string{
		older + "/2.a.log": "", older + "/10.b.c.log": "", older + "/50.log": "", older + "/60.a.txt": "",
		older + "/70-Plan.md": "", older + "/x80.a.log": "", older + "/99999999999999999999.a.log": "",
	})
	assert.Equal(t, "11.bash.log", allocate(t, l.folder(t, "older"), toolPattern("bash")).Name)
	assert.Equal(t, "12.read.log", allocate(t, l.folder(t, "older"), toolPattern("read")).Name)
	assert.Equal(t, "0.bash.log", allocate(t, l.folder(t, "newer"), toolPattern("bash")).Name)
}

func TestOutputsCountPerParent(t *testing.T) {
	f := newLibrary(t, map[string]string{
		older + "/Reviewer.md": "", older + "/9.bash.log": "", older + "/1-Plan.jsonl": "", older + "/1-Plan.4-Scout.md": "",
	}).folder(t, "older")
	for _, c := range [][2]string{
		{"+Plan.md", "2-Plan.md"},
		{"+C++.md", "3-C++.md"},
		{"1-Plan.+Fix.md", "1-Plan.5-Fix.md"},
		{"2-Plan.+Fix.md", "2-Plan.0-Fix.md"},
		{"1-Plan.4-Scout.+Fix.md", "1-Plan.4-Scout.0-Fix.md"},
		{"Reviewer.+Fix.md", "Reviewer.0-Fix.md"},
	} {
		p, ok, err := outputPattern(c[0])
		require.True(t, ok && err == nil, c[0])
		assert.Equal(t, c[1], allocate(t, f, p).Name)
	}
}

func TestNamesThatAreNoPatterns(t *testing.T) {
	for _, c := range []struct {
		parse          func(string) (namePattern, bool, error)
		plain, refused []string
	}{
		{artifactPattern, []string{"", "0.bash.log", "a.+.log"}, []string{"+", "+bash.log", "+./../a"}},
		{outputPattern, []string{"", "C++.md", "a+b.md"}, []string{"+", "+.md", "a.+", "+a.+b.md", "../a.+b.md"}},
	} {
		for _, name := range c.plain {
			_, ok, err := c.parse(name)
			assert.True(t, !ok && err == nil, name)
		}
		for _, name := range c.refused {
			_, _, err := c.parse(name)
			assert.ErrorIs(t, err, syscall.EINVAL, name)
		}
	}
}

func TestParallelToolsShareNoNumber(t *testing.T) {
	f := newLibrary(t, nil).folder(t, "older")
	got, want := make([]string, 50), make([]string, 50)
	var all sync.WaitGroup
	for i := range got {
		want[i] = strconv.Itoa(i)
		all.Go(func() { got[i] = allocate(t, f, toolPattern(want[i])).Number })
	}
	all.Wait()
	assert.ElementsMatch(t, want, got)
}
