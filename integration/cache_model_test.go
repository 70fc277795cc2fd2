package integration

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// becomesIdle is longer than a file must be unchanged before the kernel may cache it.
// It is also the time within which an open descriptor sees a change.
const becomesIdle = 1100 * time.Millisecond

// modelFile is one file whose content the model knows. Its steps are seeded.
type modelFile struct {
	*testing.T
	random *rand.Rand
	// paths are the file's names in each mount. Any of them is written to, unless
	// imported is set: then that plain file is, and importing runs the command.
	paths     []string
	imported  string
	importing func()
	// redacting runs the command that overwrites a text in the whole store.
	redacting func(secret string)
	// pages are the globs of its conversation's pages.
	pages   []string
	content string
	lines   int
}

func (f *modelFile) newLine() string {
	f.lines++
	text := fmt.Sprintf("line-%05d %s%05[1]d ", f.lines, f.keyPrefix()) + strings.Repeat("x", f.random.IntN(1<<f.random.IntN(15)))
	return `{"type":"message","message":{"role":"user","content":"` + text + `"}}` + "\n"
}

// keyPrefix starts a word that is in one line of this file, and nowhere else.
func (f *modelFile) keyPrefix() string { return "key-" + filepath.Base(f.Name()) + "-" }

func (f *modelFile) anyPath() string { return f.paths[f.random.IntN(len(f.paths))] }

func (f *modelFile) write(path string, flag int, pieces ...string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o600)
	require.NoError(f, err)
	for _, piece := range pieces {
		writeText(f.T, file, piece)
	}
	require.NoError(f, file.Close())
}

func (f *modelFile) appendLine() {
	line := f.newLine()
	f.content += line
	if f.imported != "" {
		f.write(f.imported, os.O_APPEND, line)
		f.importing()
		return
	}
	cut := f.random.IntN(len(line))
	f.write(f.anyPath(), os.O_APPEND, line[:cut], line[cut:])
}

// overwrite changes a word, and keeps the size and the mtime.
func (f *modelFile) overwrite() {
	path, at := f.anyPath(), strings.LastIndex(f.content, "line-")
	before, err := os.Stat(path)
	require.NoError(f, err)
	f.lines++
	word := fmt.Sprintf("line-%05d", f.lines)
	f.content = f.content[:at] + word + f.content[at+len(word):]
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(f, err)
	_, err = file.WriteAt([]byte(word), int64(at))
	require.NoError(f, err)
	require.NoError(f, file.Close())
	if !harness.Portable() { // an open descriptor would need a notification
		require.NoError(f, os.Chtimes(path, time.Time{}, before.ModTime()))
	}
}

// redact has the command replace the last line's key, which keeps the size and the mtime.
func (f *modelFile) redact() {
	at := strings.LastIndex(f.content, f.keyPrefix())
	key := f.content[at : at+len(f.keyPrefix())+5]
	f.redacting(key)
	f.content = strings.Replace(f.content, key, strings.Repeat("X", len(key)), 1)
	for _, page := range f.pagePaths() {
		text, err := os.ReadFile(page)
		require.NoError(f, err)
		require.NotContains(f, string(text), key, page)
	}
}

// restart keeps the header and the first prompt, which name the page.
func (f *modelFile) restart() {
	f.content = strings.Join(slices.Collect(strings.Lines(f.content))[:2], "") + f.newLine()
}

// change makes one change, and reports whether open descriptors must follow it.
func (f *modelFile) change() (sameFile bool) {
	path, step := f.anyPath(), f.random.IntN(7)
	f.Logf("step %d", step)
	switch {
	case step == 6 && strings.Count(f.content, f.keyPrefix()) > 1: // the first prompt names the page
		f.redact()
		return true
	case step == 0 || f.imported != "":
		f.appendLine()
	case step == 1:
		f.appendWhileFollowed()
	case step == 2:
		f.overwrite()
	case step == 3:
		f.restart()
		f.write(path, os.O_TRUNC, f.content)
	case step == 4:
		f.restart()
		f.write(path+".tmp", 0, f.content)
		require.NoError(f, os.Rename(path+".tmp", path))
	default: // as a log is rotated
		require.NoError(f, os.Rename(path, path+".old"))
		f.restart()
		f.write(path, 0, f.content)
		for _, other := range f.paths {
			_, _ = os.Stat(other + ".old")
		}
		defer func() { require.NoError(f, os.Remove(path+".old")) }()
		f.checkNewOpens(f.paths)
	}
	// An edit replaces a session's transcript, and its readers keep the old content.
	return step < 2 || f.imported != "" || step < 4 && !strings.HasSuffix(path, "/session.jsonl")
}

// appendWhileFollowed has two readers in each mount read the end over and over,
// through descriptors that they opened while the file was idle.
func (f *modelFile) appendWhileFollowed() {
	var stop atomic.Bool
	var followers sync.WaitGroup
	defer followers.Wait()
	defer stop.Store(true)
	for _, file := range f.openAll(slices.Concat(f.paths, f.paths, f.pagePaths())) {
		followers.Go(func() {
			defer file.Close()
			for buf, at := make([]byte, 32<<10), int64(0); !stop.Load(); time.Sleep(time.Millisecond) {
				n, _ := file.ReadAt(buf, at)
				if !assert.NotContains(f, string(buf[:n]), "\x00", file.Name()) {
					return
				}
				at += int64(max(0, n-100))
			}
		})
	}
	for range 12 {
		f.appendLine()
		f.checkNewOpens(f.paths)
	}
}

func (f *modelFile) pagePaths() (paths []string) {
	for _, glob := range f.pages {
		harness.Eventually(f, "there is one "+glob, func() bool {
			found, _ := filepath.Glob(glob)
			if len(found) == 1 {
				paths = append(paths, found[0])
			}
			return len(found) == 1
		})
	}
	return paths
}

func (f *modelFile) openAll(paths []string) (files []*os.File) {
	for _, path := range paths {
		file, err := os.Open(path)
		require.NoError(f, err)
		files = append(files, file)
	}
	return files
}

// check reads a descriptor once, in one call, and closes it.
func (f *modelFile) check(file *os.File, statFirst bool) {
	defer file.Close()
	var size int64
	if statFirst {
		info, err := file.Stat()
		require.NoError(f, err)
		size = info.Size()
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, math.MaxInt64))
	require.NoError(f, err)
	got := string(data)
	if statFirst {
		require.EqualValues(f, len(got), size, "the size of %s", file.Name())
	}
	if slices.Contains(f.paths, file.Name()) {
		require.True(f, got == f.content, "%s has %d bytes, not the %d that were written", file.Name(), len(got), len(f.content))
		return
	}
	require.NotContains(f, got, "\x00")
	require.True(f, strings.Contains(got, fmt.Sprintf("line-%05d", f.lines)), "%s lacks line %d", file.Name(), f.lines)
}

func (f *modelFile) checkNewOpens(paths []string) {
	for _, path := range paths {
		f.check(f.openAll([]string{path})[0], f.random.IntN(2) == 0)
	}
}

func (f *modelFile) run(rounds int) {
	f.content = fmt.Sprintf(`{"type":"session","version":3,"id":%q,"timestamp":"2020-02-03T10:00:00Z","cwd":"/%[1]s"}`+"\n", filepath.Base(f.Name()))
	f.content += f.newLine() + f.newLine()
	if f.imported != "" {
		f.write(f.imported, 0, f.content)
		f.importing()
	} else {
		f.write(f.paths[0], 0, f.content)
	}
	time.Sleep(becomesIdle)
	for range rounds {
		all := slices.Concat(f.paths, f.pagePaths())
		f.checkNewOpens(all) // the kernel now caches what it may
		var held []*os.File
		if f.random.IntN(3) > 0 {
			held = f.openAll(f.paths)
		}
		for _, file := range held {
			_, err := io.Copy(io.Discard, file)
			require.NoError(f, err)
		}
		sameFile := f.change()
		if !sameFile { // another process's new file gets its page within a second
			all = f.paths
		}
		f.checkNewOpens(all)
		time.Sleep(becomesIdle)
		f.checkNewOpens(f.paths)
		for _, file := range held {
			if sameFile {
				f.check(file, false)
			} else {
				require.NoError(f, file.Close())
			}
		}
	}
}

// runCacheModel lets files go idle and wake, by writes through one mount, a second
// one, an adopted directory, import and redact, and reads them through all of those.
func runCacheModel(t *testing.T, seed uint64, rounds int) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir -p sessions/{a,b} ~/.claude/projects/p $WORK/source; echo > ~/.claude/projects/p/x; agentfs adopt claude 2>&1`)
	second := m.Second()
	adopted := strings.TrimSpace(m.Sh(`echo ~/.claude/projects/p`))
	inBoth := func(name string) []string { return []string{m.Path(name), second.Path(name)} }
	inAll := func(name string) []string {
		return append(inBoth("files/claude-projects/p/"+name), filepath.Join(adopted, name))
	}
	var running sync.WaitGroup
	for i, f := range []*modelFile{
		{paths: inAll("a.jsonl")},
		{paths: inAll("b.jsonl")},
		{paths: inAll("a.txt")},
		{paths: inAll("b.txt")},
		{paths: inBoth("sessions/a/session.jsonl")},
		{paths: inBoth("sessions/b/session.jsonl")},
		{paths: inBoth("sessions/a/artifacts/0.bash.log")},
		{
			paths: inBoth("files/work-source/a.jsonl"), imported: filepath.Join(m.Work, "source/a.jsonl"),
			importing: func() { m.CLI("import", filepath.Join(m.Work, "source")) },
		},
	} {
		name := fmt.Sprint("file", i)
		if strings.HasSuffix(f.paths[0], ".jsonl") {
			f.pages = []string{m.Path("history", name, "*.md"), m.Path("chat", name, "*.md")}
		}
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				f.T, f.random = t, rand.New(rand.NewPCG(seed, uint64(i)))
				f.redacting = func(secret string) { m.Sh("echo " + secret + " | agentfs redact --apply") }
				f.run(rounds)
			})
		})
	}
	running.Wait()
}

func TestCachedFilesMatchAModel(t *testing.T) {
	harness.AlsoPortable(t)
	runCacheModel(t, 1, 6)
}
