package history

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func randomSession(r *rand.Rand, size int) string {
	var out strings.Builder
	out.WriteString(titleLine("T") + header)
	for n := 0; out.Len() < size; n++ {
		switch r.IntN(6) {
		case 0:
			out.WriteString([]string{"\n", "torn\n", "{}{}x\n", "\r\n"}[r.IntN(4)])
		case 1:
			fmt.Fprintf(&out, `{"type":"model_change","model":"m%d","id":"%d","parentId":"%d"}`+"\n", n, r.IntN(3), r.IntN(3))
		case 2:
			out.WriteString(message("assistant", fmt.Sprintf(`[{"type":"toolCall","id":"1","arguments":{"path":"%d"}},{"type":"toolCall","id":"2"}]`, n)))
		case 3:
			fmt.Fprintf(&out, `{"role":"toolResult","toolCallId":"1","content":%q}`+"\n", strings.Repeat("some output\n", r.IntN(1<<r.IntN(16))))
		default:
			out.WriteString(said("user", mixed(r)))
		}
	}
	return out.String()
}

func TestSlicesAndAppendsMatchAFreshRendering(t *testing.T) {
	for seed := range uint64(2) {
		r := rand.New(rand.NewPCG(seed, 0))
		stored := randomSession(r, 12*smallChunkSize)
		whole := render(t, stored)
		f := newFixture(t)
		start := len(titleLine("T") + header)
		file := f.add("s", stored[:start])
		doc, reader := f.open()
		follower, err := openPage(doc)
		require.NoError(t, err)
		followed := 0
		for at := start; at < len(stored); {
			step := min(len(stored)-at, 1+r.IntN(1<<r.IntN(20)))
			if lf := strings.IndexByte(stored[at+step:], '\n'); lf >= 0 && r.IntN(3) == 0 {
				step += lf // a whole record with no LF yet
			}
			appendTo(t, file, stored[at:at+step])
			at += step

			stamp, err := doc.Stat(t.Context(), Full)
			require.NoError(t, err)
			size := int(stamp.Size)
			now := render(t, stored[:at])
			require.Equal(t, len(now), size)
			require.True(t, strings.HasPrefix(body(whole), body(now)), "seed %d at %d", seed, at)
			require.True(t, now[followed:] == readFrom(t, follower, followed), "seed %d at %d", seed, at)
			followed = size

			off, buf := r.IntN(size+1), make([]byte, r.IntN(1<<r.IntN(20)))
			n, err := reader.ReadAt(buf, int64(off))
			require.True(t, now[off:min(size, off+len(buf))] == string(buf[:n]), "seed %d at %d", seed, at)
			require.Equal(t, n < len(buf), err != nil)
		}
		assert.Equal(t, len(whole), followed)
		assert.NotEmpty(t, doc.body.Load().Final)
		require.NoError(t, follower.Close())
	}
}

func TestTheTopNamesEveryModel(t *testing.T) {
	reply := func(model string) string { return `{"role":"assistant","model":"` + model + `"}` + "\n" }
	f := newFixture(t)
	file := f.add("s", header+said("user", "hi"))
	_, r := f.open()
	listed := func() string {
		var text []byte // a byte at a time, to meet every border of the blank
		for b, err := [1]byte{}, error(nil); err == nil; text = append(text, b[0]) {
			_, err = r.ReadAt(b[:], int64(len(text)))
		}
		_, list, _ := strings.Cut(string(text), modelsLabel)
		list, _, _ = strings.Cut(list, "\n")
		return strings.TrimSpace(list)
	}
	assert.Equal(t, "none", listed())
	appendTo(t, file, reply("a")+reply("b*")+reply("a"))
	assert.Equal(t, "a, `b*`", listed())
	x, y, z := strings.Repeat("x", 50), strings.Repeat("y", 50), strings.Repeat("z", 50)
	appendTo(t, file, reply(x)+reply(y)+reply(z)+reply("c"))
	assert.Equal(t, "a, `b*`, "+x+", "+y+" and others", listed())
}

func TestEveryPrefixGivesAPrefix(t *testing.T) {
	stored, _ := everywhere("a")
	stored = bom + stored + "{\"torn\n{} {}x\r\n"
	whole := render(t, stored)
	for n := range len(stored) {
		require.True(t, strings.HasPrefix(body(whole), body(render(t, stored[:n]))), stored[:n])
	}
}

func TestOnlyAnEditStartsTheTextAgain(t *testing.T) {
	f := newFixture(t)
	filler := strings.Repeat(said("user", strings.Repeat("filler ", 1000)), 160)
	file := f.add("s", header+filler+said("user", "aaaa")+filler)
	doc, r := f.open()
	before := readFrom(t, r, 0)
	first := doc.body.Load().Chunks[0]
	lost := filepath.Join(f.cacheDir, fmt.Sprint("v", cacheVersion), "text", fmt.Sprintf("%016x", first.Blob.ID))
	require.NoError(t, os.Remove(lost))
	appendTo(t, file, said("user", "new"))
	assert.Equal(t, "\n## User\n\nnew\n", readFrom(t, r, len(before)))
	assert.NoFileExists(t, lost, "the first chunk was rendered again")

	// The file grows, and both of its ends stay as they were.
	stored := header + filler + said("user", "<b>!") + filler + said("user", "new") + said("user", "newer")
	require.NoError(t, os.WriteFile(file, []byte(stored), 0o600))
	assert.True(t, render(t, stored) == readFrom(t, r, 0))
}

func TestRewritesAreSeen(t *testing.T) {
	f := newFixture(t)
	file := f.add("s", header)
	doc, r := f.open()
	for _, stored := range []string{
		header + said("user", "one"),
		header + said("user", "<b>"), // the same size
		header + said("assistant", "longer than before"),
		header,
		titleLine("A") + header,
		titleLine("Another") + header + said("user", "x"),
	} {
		require.NoError(t, os.WriteFile(file, []byte(stored), 0o600))
		stamp, err := doc.Stat(t.Context(), Full)
		require.NoError(t, err)
		assert.EqualValues(t, len(render(t, stored)), stamp.Size)
		assert.Equal(t, render(t, stored), readFrom(t, r, 0))
	}
}

func TestReadersRaceAWriter(t *testing.T) {
	stored := randomSession(rand.New(rand.NewPCG(9, 0)), 4*smallChunkSize)
	whole := render(t, stored)
	f := newFixture(t)
	start := len(titleLine("T") + header)
	file := f.add("s", stored[:start])
	doc, _ := f.open()
	var readers sync.WaitGroup
	written := make(chan struct{})
	for range 3 {
		readers.Go(func() {
			r, err := openPage(doc)
			if !assert.NoError(t, err) {
				return
			}
			defer r.Close()
			var got strings.Builder
			for last := false; !last; {
				select {
				case <-written:
					last = true
				default:
				}
				_, err := io.Copy(&got, io.NewSectionReader(r, int64(got.Len()), 1<<40))
				assert.NoError(t, err)
			}
			assert.True(t, body(whole) == body(got.String()))
		})
	}
	for l := range strings.Lines(stored[start:]) {
		appendTo(t, file, l)
	}
	close(written)
	readers.Wait()
}
