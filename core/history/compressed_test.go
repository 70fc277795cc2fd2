package history

import (
	"encoding/base64"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/conversation"
	"agentfs/core/files"
)

func zstdOf(t *testing.T, text string) string {
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	return string(encoder.EncodeAll([]byte(text), nil))
}

func codexSaid(text string, images ...string) string {
	return `{"type":"event_msg","payload":{"type":"user_message","message":"` + text + `","images":[` + strings.Join(images, ",") + "]}}\n"
}

func TestACompressedRolloutHasTheSamePage(t *testing.T) {
	f := withAgents(t)
	paths, page := f.paths(), f.page("c0de0001")
	f.put(codexFile+".zst", os.O_TRUNC, zstdOf(t, agentFiles(t)[codexFile]))
	require.NoError(t, f.files.Root().Unlink(t.Context(), codexFile, nil))
	assert.Equal(t, paths, f.paths())
	ofTheName := regexp.MustCompile(`\.zst|\.images/\w+`)
	assert.Equal(t, ofTheName.ReplaceAllString(page, ""), ofTheName.ReplaceAllString(f.page("c0de0001"), ""))

	outside := filepath.Join(t.TempDir(), "r.jsonl.zst")
	require.NoError(t, os.WriteFile(outside, []byte(zstdOf(t, agentFiles(t)[codexFile])), 0o600))
	p, err := f.tree.PageOf(t.Context(), outside)
	require.NoError(t, err)
	assert.Contains(t, printed(t, p), "Speed up the build")
}

func TestTheLaterOfARolloutsTwoFormsIsShown(t *testing.T) {
	f, text, at := newFixture(t), agentFiles(t)[codexFile], time.Now().Add(-time.Hour)
	for _, turn := range []string{"plain one", "compressed two", "plain three", "compressed four"} {
		text, at = text+codexSaid(turn), at.Add(time.Minute)
		name, content := "r.jsonl", text
		if strings.HasPrefix(turn, "compressed") {
			name, content = name+".zst", zstdOf(t, text)
		}
		f.put(name, os.O_TRUNC, content)
		node, findErr := f.files.Find(t.Context(), name)
		require.NoError(t, findErr)
		require.NoError(t, node.SetAttr(t.Context(), files.Change{Mtime: at}))
		assert.Len(t, f.paths(), 1)
		assert.Contains(t, f.page("c0de0001"), turn)
	}
}

func TestAnImageInACompressedRolloutOpens(t *testing.T) {
	f, data := newFixture(t), encoded(300_000)
	text := agentFiles(t)[codexFile] + codexSaid("See", quote("data:image/png;base64,"+data))
	f.put("r.jsonl.zst", os.O_TRUNC, zstdOf(t, text))
	links := regexp.MustCompile(`\.images/([^)]*)`).FindAllStringSubmatch(f.page("c0de0001"), -1)
	require.NotEmpty(t, links)
	image, err := f.tree.Image(t.Context(), links[len(links)-1][1])
	require.NoError(t, err)
	assert.True(t, data == base64.StdEncoding.EncodeToString(image))
}

func TestADamagedCompressedRolloutShowsWhatDecodes(t *testing.T) {
	start, end := zstdOf(t, agentFiles(t)[codexFile]), zstdOf(t, codexSaid("never read"))
	for _, damaged := range []string{end[:len(end)/2], "not zstd"} {
		f := newFixture(t)
		f.put("r.jsonl.zst", os.O_TRUNC, start+damaged)
		f.put("other.jsonl.zst", os.O_TRUNC, damaged)
		assert.Len(t, f.paths(), 1)
		assert.Equal(t, damagedProblem, f.find("c0de0001").Problem)
		assert.Regexp(t, `(?s)Speed up the build.*\n\*[^\n]*[Dd]amaged[^\n]*\n$`, f.page("c0de0001"))
	}
}

func TestASmallFileThatExpandsHugelyIsRefusedOnce(t *testing.T) {
	for line, cause := range map[string]string{"x\n": "too short to be records", codexSaid(strings.Repeat("a ", 500)): "1000 times its size"} {
		f, megabyte := newFixture(t), zstdOf(t, strings.Repeat(line, 1<<20/len(line)))
		f.put("r.jsonl.zst", os.O_TRUNC, zstdOf(t, agentFiles(t)[codexFile])+strings.Repeat(megabyte, 5000))
		f.settle()
		assert.Contains(t, f.find("c0de0001").Problem, cause)
		assert.Regexp(t, `^\n\*\[r.jsonl.zst\].* is past a limit, and is not shown\*\n$`, body(f.page("c0de0001")))

		f.tree.Close()
		saved := f.tree.loadRecords()[keyOf("files/r.jsonl.zst")].Summary
		assert.True(t, saved.Refused && saved.Origin.current(f.find("c0de0001").source), "so the next process does not read it")
	}
}

func TestDecompressedReadsAnyRange(t *testing.T) {
	text := encoded(200_000)
	d := decompress(strings.NewReader(zstdOf(t, text)))
	for _, off := range []int{150_000, 150_100, 7, 0, len(text) - 10, len(text), len(text) + 1} {
		got, err := io.ReadAll(io.NewSectionReader(d, int64(off), 100))
		require.NoError(t, err)
		assert.Equal(t, text[min(off, len(text)):min(off+100, len(text))], string(got))
	}
	pastTheLimit := &decompressed{in: io.NewSectionReader(d, 0, 0), at: maxDecompressed + 1}
	_, err := pastTheLimit.Read(make([]byte, 1))
	require.ErrorIs(t, err, syscall.EFBIG)

	_, err = conversation.Recognize(decompress(unreadable{}))
	assert.ErrorIs(t, err, syscall.EIO, "which is no damage in the text")
}

type unreadable struct{}

func (unreadable) ReadAt([]byte, int64) (int, error) { return 0, syscall.EIO }
