package sessions

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
)

// modelTranscript is some content in its three forms, built side by side.
type modelTranscript struct {
	written, stored, presented string
	cutFiles                   []string
}

func (m *modelTranscript) add(written, stored, presented string) {
	m.written, m.stored, m.presented = m.written+written, m.stored+stored, m.presented+presented
}

func randomTranscript(r *rand.Rand) (m modelTranscript) {
	const lines = 14
	for number := 1; number <= lines; number++ {
		data := make([]byte, 768+r.IntN(1<<(4+r.IntN(16))))
		for i := range data {
			data[i] = byte(r.Uint32())
		}
		text := base64.StdEncoding.EncodeToString(data)
		fill := func(format, written, stored, presented string) {
			m.add(fmt.Sprintf(format, written), fmt.Sprintf(format, stored), fmt.Sprintf(format, presented))
		}
		switch r.IntN(12) {
		case 0, 1, 2:
			fill(`{"content":[{"type":"image","data":"%s"}]}`, text, "blob:sha256:"+blobstore.Sum(data).String(), text)
		case 3, 4: // the reference lies past the first chunk that the index reads
			url := "data:image/png;base64," + text
			fill(`{"a":"`+strings.Repeat("é", r.IntN(200_000))+`","image_url":"%s"}`, url, "blob:sha256:"+blobstore.Sum([]byte(url)).String(), url)
		case 5, 6:
			fill(`{"a":1%s}`, `,"partialJson":"`+text+`"`, "", "")
		case 7:
			long := strings.Repeat("x", 500_001)
			cut := long[:499_953] + `\n\n[Session persistence truncated large content]`
			fill(`{"a":"%s"}`, long, cut, cut)
			m.cutFiles = append(m.cutFiles, fmt.Sprintf("%d.%.12s.txt", number, blobstore.Sum([]byte(long))))
		default:
			missing := "blob:sha256:" + strings.Repeat("0", 64)
			line := []string{" ", "\x00\x00", `{"torn":"`, `{"a":"😀"}`, `{"image_url":"` + missing + `"}`}[r.IntN(5)]
			m.add(line, line, line)
		}
		if end := []string{"\n", "\r\n"}[r.IntN(2)]; number < lines || r.IntN(2) == 0 {
			m.add(end, end, end)
		}
	}
	return m
}

// writeInPieces writes as a program that counts its own bytes does.
func writeInPieces(t *testing.T, s *Session, content string, flag int, next func() (size int, flush bool)) {
	h, err := s.Transcript().Open(context.Background(), os.O_WRONLY|flag)
	require.NoError(t, err)
	for at := 0; at < len(content); {
		size, flush := next()
		n, err := h.Pwrite(context.Background(), []byte(content[at:min(at+size, len(content))]), int64(at))
		require.NoError(t, err)
		if at += n; flush {
			require.NoError(t, h.Commit(context.Background()))
			_, err = s.Transcript().Describe(context.Background()) // so that the index is built in steps too
			require.NoError(t, err)
		}
	}
	require.NoError(t, h.Close())
}

func TestHowWritesAreSplitChangesNothing(t *testing.T) {
	for seed := range uint64(10) {
		r, c := rand.New(rand.NewPCG(seed, 0)), scratchCatalog(t)
		m := randomTranscript(r)
		for name, next := range map[string]func() (int, bool){
			"whole":   func() (int, bool) { return len(m.written), false },
			"pieces":  randomPieces(seed, false),
			"flushed": randomPieces(seed, true),
			"late LF": piecesBeforeEachLF(m.written),
		} {
			what := fmt.Sprintf("seed %d, %s", seed, name)
			s, err := c.Create(context.Background(), name)
			require.NoError(t, err)
			writeInPieces(t, s, m.written, []int{os.O_APPEND, os.O_TRUNC}[seed%2], next)

			stored, err := c.dir.ReadFile(s.File())
			require.NoError(t, err)
			require.True(t, string(stored) == m.stored, what)
			stamp, err := s.Transcript().Describe(context.Background())
			require.NoError(t, err)
			require.EqualValues(t, len(m.presented), stamp.Size, what)
			entries, _ := os.ReadDir(c.dir.Path(path.Join(artifactDir(s.File()), "truncated")))
			var cutFiles []string
			for _, e := range entries {
				cutFiles = append(cutFiles, e.Name())
			}
			require.ElementsMatch(t, m.cutFiles, cutFiles, what)
			require.Zero(t, c.Unfinished(), what)
		}
	}
}

// piecesBeforeEachLF makes each record a provisional tail, references and all.
func piecesBeforeEachLF(content string) func() (int, bool) {
	return func() (int, bool) {
		line, _, _ := strings.Cut(content[1:], "\n")
		content = content[1+len(line):]
		return 1 + len(line), true
	}
}

func randomPieces(seed uint64, flushes bool) func() (int, bool) {
	r := rand.New(rand.NewPCG(seed, 1))
	return func() (int, bool) { return 1 + r.IntN(1<<r.IntN(19)), flushes && r.IntN(4) == 0 }
}

func TestAnyReadIsTheSliceOfTheWhole(t *testing.T) {
	for seed := range uint64(10) {
		r, c := rand.New(rand.NewPCG(seed, 2)), scratchCatalog(t)
		m := randomTranscript(r)
		s, err := c.Create(context.Background(), "s")
		require.NoError(t, err)
		writeInPieces(t, s, m.written, os.O_APPEND, randomPieces(seed, true))
		fresh, err := NewCatalog(c.store, c.blobs).Get("s")
		require.NoError(t, err)

		for _, s := range []*Session{s, fresh} {
			h, err := s.Transcript().Open(context.Background(), os.O_RDONLY)
			require.NoError(t, err)
			size := len(m.presented)
			reads := [][2]int{{0, size}, {0, size + 1}, {size, 1}, {size + 9, 1}}
			for range 100 {
				reads = append(reads, [2]int{r.IntN(size), 1 + r.IntN(1<<r.IntN(21))})
			}
			for _, read := range reads {
				off, p := read[0], make([]byte, read[1])
				n, err := h.Pread(context.Background(), p, int64(off))
				require.True(t, string(p[:n]) == m.presented[min(off, size):min(off+len(p), size)], "seed %d: %v", seed, read)
				if n < len(p) {
					require.ErrorIs(t, err, io.EOF)
				} else {
					require.NoError(t, err)
				}
			}
			require.NoError(t, h.Close())
		}
	}
}
