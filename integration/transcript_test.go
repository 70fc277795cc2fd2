package integration

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

func TestFragmentsAcrossOpens(t *testing.T) {
	harness.AlsoPortable(t)
	m, _ := withSession(t)
	for _, c := range []struct {
		pieces []string
		want   string
	}{
		{[]string{`{"a":`, `1}\n`}, `{"a":1}\n`},
		{[]string{`{"a`, `":`, `1`, `}\n`}, `{"a":1}\n`},
		{[]string{`{"a":1}`, `{"b":2}\n`}, `{"a":1}\n{"b":2}\n`},
		{[]string{`{"a":1}`, `{"b":2}`, `text\n`}, `{"a":1}\n{"b":2}\ntext\n`},
		{[]string{`{"a":1}`, `\n`}, `{"a":1}\n`},
		{[]string{`{"torn":"x`, `{"b":2}\n`}, `{"torn":"x\n{"b":2}\n`},
		{[]string{`{"torn":"x`, `{"b":2}`, `\n`}, `{"torn":"x\n{"b":2}\n`},
		{[]string{`{"partialJson":`, `1,"a":2}\n`}, `{"a":2}\n`},
		{[]string{`{"partialJson":1,"a":2}`}, `{"a":2}`},
	} {
		got := m.Sh(`: > $F; for piece in '` + strings.Join(c.pieces, `' '`) + `'; do printf "$piece" >> $F; done; cat $F`)
		assert.Equal(t, strings.ReplaceAll(c.want, `\n`, "\n"), got, c.pieces)
	}
}

func TestProvisionalTails(t *testing.T) {
	harness.UseRaceDetector(t)
	harness.AlsoPortable(t)
	m, transcript := withSession(t)
	other := m.Second()
	a := openPath(t, transcript, os.O_WRONLY|os.O_APPEND)
	b := openPath(t, other.Path("sessions/s/session.jsonl"), os.O_WRONLY|os.O_APPEND)
	c := openPath(t, transcript, os.O_WRONLY|os.O_APPEND)
	expect := func(want string) {
		t.Helper()
		assert.Equal(t, want, contentOf(t, transcript))
		info, err := os.Stat(transcript)
		require.NoError(t, err)
		assert.EqualValues(t, len(want), info.Size())
	}
	writeText(t, a, `{"a":`)
	expect("")
	require.NoError(t, a.Sync())
	expect(`{"a":`)
	writeText(t, b, "{\"b\":1}\n{\"b\":")
	require.NoError(t, b.Sync())
	expect("{\"b\":1}\n{\"a\":\n{\"b\":")
	writeText(t, c, "{\"c\":1}\n")
	expect("{\"b\":1}\n{\"c\":1}\n{\"a\":\n{\"b\":")
	writeText(t, a, "1}\n")
	writeText(t, b, "2}\n")
	expect("{\"b\":1}\n{\"c\":1}\n{\"a\":1}\n{\"b\":2}\n")
}

func TestWriterKeepsItsOwnOffsets(t *testing.T) {
	harness.AlsoPortable(t)
	_, transcript := withSession(t)
	f := openPath(t, transcript, os.O_WRONLY|os.O_TRUNC)
	written := `{"n":0}` + "\n" + `{"partialJson":"gone","n":1}` + "\n"
	writeText(t, f, written)
	writeText(t, f, `{"n":2}`+"\n")
	require.NoError(t, f.Truncate(int64(len(written)+8)))
	_, err := f.WriteAt([]byte("x"), 20)
	require.ErrorIs(t, err, syscall.EINVAL, "that byte was dropped")
	for _, off := range []int{2, len(written) + 2} {
		_, err = f.WriteAt([]byte("m"), int64(off))
		require.NoError(t, err)
	}
	require.NoError(t, f.Close())
	assert.Equal(t, "{\"m\":0}\n{\"n\":1}\n{\"m\":2}\n", contentOf(t, transcript))
}

func TestEditKeepsLinesAppendedMeanwhile(t *testing.T) {
	harness.UseRaceDetector(t)
	harness.AlsoPortable(t)
	_, transcript := withSession(t)
	agent := openPath(t, transcript, os.O_WRONLY|os.O_APPEND)
	writeText(t, agent, "{\"n\":0}\n")
	editor := openPath(t, transcript, os.O_RDWR)
	for i, key := range []string{"a", "b"} {
		before := contentOf(t, transcript)
		_, err := editor.WriteAt([]byte(key), 2)
		require.NoError(t, err)
		assert.Equal(t, before, contentOf(t, transcript))
		writeText(t, agent, fmt.Sprintf("{\"n\":%d}\n", i+1))
		require.NoError(t, editor.Sync())
	}
	assert.Equal(t, "{\"b\":0}\n{\"n\":1}\n{\"n\":2}\n", contentOf(t, transcript))
}

func TestCutTextIsKept(t *testing.T) {
	m, transcript := withSession(t)
	text := strings.Repeat("line é\n", 100_000)
	require.NoError(t, os.WriteFile(transcript, fmt.Appendf(nil, "{}\n{}\n{\"text\":%q}\n", text), 0o600))
	assert.Equal(t, "500000\n", m.Sh(`tail -n 1 $F | jq '.text | length'`))
	assert.True(t, text == contentOf(t, m.Path("sessions/s/artifacts/truncated", "3."+hexSum(text)[:12]+".txt")))
}

func TestMissingBlobTurnsUp(t *testing.T) {
	harness.AlsoPortable(t)
	m, transcript := withSession(t)
	data := pictureBytes(1, 2000)
	ref := `{"content":[{"type":"image","data":"blob:sha256:` + hexSum(string(data)) + `"}]}` + "\n"
	text := `{"text":"blob:sha256:` + hexSum(string(data)) + `","image_url":"blob:sha256:../../x"}` + "\n"
	require.NoError(t, os.WriteFile(transcript, []byte(ref+text), 0o600))
	for range 2 {
		assert.Equal(t, ref+text, contentOf(t, transcript))
	}
	assert.Equal(t, "2\n", m.Sh(`jq '.warnings | length' .status`))

	require.NoError(t, os.WriteFile(m.Path("blobs", "shot.png"), data, 0o600))
	assert.True(t, string(data) == m.Sh(`head -n 1 $F | jq -r '.content[0].data' | base64 -d`))
	assert.Equal(t, text, m.Sh(`tail -n 1 $F`))
}

// oh-my-pi stores any data URL, also one with line breaks.
func TestURLBlobThatNeedsEscapes(t *testing.T) {
	harness.AlsoPortable(t)
	m, transcript := withSession(t)
	url := "data:image/png;base64,AAAA\n\"BBBB"
	require.NoError(t, os.WriteFile(m.Path("blobs", "url"), []byte(url), 0o600))
	require.NoError(t, os.WriteFile(transcript, []byte(`{"image_url":"blob:sha256:`+hexSum(url)+"\"}\n"), 0o600))
	if harness.Portable() { // the size is known only after one read, and the page cache goes by it
		contentOf(t, transcript)
	}
	assert.Equal(t, url, m.Sh(`jq -j .image_url $F`))
}

func TestAnyRangeReadsAsThatSliceOfTheWhole(t *testing.T) {
	harness.AlsoPortable(t)
	_, transcript := withSession(t)
	rng := rand.New(rand.NewPCG(1, 2))
	var whole []byte
	for i := range 40 {
		whole = append(whole, pictureRecord(pictureBytes(byte(i%25), 700+i%25*1001))...)
		whole = fmt.Appendf(whole, `{"image_url":"data:image/gif;base64,%s"}`+"\n", strings.Repeat("A", rng.IntN(50)))
	}
	require.NoError(t, os.WriteFile(transcript, whole, 0o600))
	f := openPath(t, transcript, os.O_RDONLY)
	for range 2000 {
		off, buf := rng.IntN(len(whole)+10), make([]byte, 1+rng.IntN(1<<rng.IntN(18)))
		n, err := f.ReadAt(buf, int64(off))
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
		}
		require.True(t, bytes.Equal(whole[min(off, len(whole)):min(off+len(buf), len(whole))], buf[:n]), "%d bytes at %d", len(buf), off)
	}
}

func TestReaderRacingAWriterSeesOnlyCommits(t *testing.T) {
	harness.UseRaceDetector(t)
	harness.AlsoPortable(t)
	_, transcript := withSession(t)
	var written, want string
	for i := range 150 {
		record := pictureRecord(pictureBytes(byte(i), 1000+i*50))
		written += record + fmt.Sprintf(`{"n":%d,"partialJson":"%s"}`+"\n", i, strings.Repeat("x", i*40))
		want += record + fmt.Sprintf(`{"n":%d}`+"\n", i)
	}
	done := make(chan struct{})
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			for last := false; !last; {
				select {
				case <-done:
					last = true
				default:
				}
				got, err := os.ReadFile(transcript)
				whole := len(got) == 0 || got[len(got)-1] == '\n'
				if !assert.NoError(t, err) || !assert.True(t, whole && strings.HasPrefix(want, string(got)) && (!last || len(got) == len(want))) {
					return
				}
			}
		})
	}
	f := openPath(t, transcript, os.O_WRONLY|os.O_APPEND)
	for ; written != ""; written = written[min(len(written), 1777):] {
		_, err := f.WriteString(written[:min(len(written), 1777)])
		assert.NoError(t, err)
	}
	close(done)
	readers.Wait()
}

// The blobs are sparse, so the session is large and the test is not.
func TestStatAndTailReadNoOtherBlob(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.New(t, harness.Options{})
	require.NoError(t, os.MkdirAll(m.StorePath("blobs"), 0o700))
	require.NoError(t, os.MkdirAll(m.StorePath("sessions"), 0o700))
	var stored string
	for i := range 1024 {
		hash := hexSum(fmt.Sprint(i))
		if i >= 1022 { // only the blobs that tail reaches need to match their names
			hash = hexSum(string(make([]byte, 768<<10)))
		}
		require.NoError(t, os.WriteFile(m.StorePath("blobs", hash), nil, 0o600))
		require.NoError(t, os.Truncate(m.StorePath("blobs", hash), 768<<10))
		stored += `{"content":[{"type":"image","data":"blob:sha256:` + hash + `"}]}` + "\n"
	}
	require.NoError(t, os.WriteFile(m.StorePath("sessions", "big.jsonl"), []byte(stored), 0o600))
	m.Start()
	bytesRead := func() (n int) {
		_, err := fmt.Sscanf(contentOf(t, fmt.Sprintf("/proc/%d/io", m.Pid())), "rchar: %d", &n)
		require.NoError(t, err)
		return n
	}
	before := bytesRead()
	assert.Equal(t, fmt.Sprintln(len(stored)+1024*(1<<20-76)), m.Sh(`stat -c %s sessions/big/session.jsonl`))
	assert.Less(t, bytesRead()-before, 768<<10)
	assert.Equal(t, fmt.Sprintln(len(stored)/1024+1<<20-76), m.Sh(`tail -n 1 sessions/big/session.jsonl | wc -c`))
	assert.Less(t, bytesRead()-before, 5*768<<10) // the blob is checked, and tail goes over its line twice
}
