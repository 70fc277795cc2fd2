package journal

import (
	"bytes"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
	"agentfs/core/internal/extent"
	"agentfs/core/store"
)

var base64Run = regexp.MustCompile(`[A-Za-z0-9+/=]*`)

func checkScan(t *testing.T, data []byte) {
	want := &chunk{data: data}
	for _, r := range base64Run.FindAllIndex(data, -1) {
		if r[0] == 0 {
			want.lead = r[1]
		}
		if r[1] == len(data) {
			want.trail = r[1] - r[0]
		} else if r[0] > 0 && r[1]-r[0] >= 1024 {
			want.inner = append(want.inner, run{r[0], r[1]})
		}
	}
	got := scan(data)
	require.Equal(t, []int{want.lead, want.trail}, []int{got.lead, got.trail})
	require.Equal(t, want.inner, got.inner)
}

func TestScanStopsAtEveryForeignByte(t *testing.T) {
	for c := range 256 {
		data := bytes.Repeat([]byte("Az09+/"), 2000)
		data[2000+c] = byte(c)
		checkScan(t, data)
	}
}

func FuzzScan(f *testing.F) {
	f.Add([]byte("\x00\x05\"\x04\x00\n\x03\xff=\x20\x00-\x00\x09"))
	f.Fuzz(func(t *testing.T, plan []byte) {
		var data []byte // for each three bytes, a run of some length and one byte
		for step := range slices.Chunk(plan[:min(len(plan), 30)], 3) {
			step = append(step[:len(step):len(step)], 0, 'A')
			data = append(append(data, bytes.Repeat([]byte{'Q'}, int(step[0]%40)<<8|int(step[1]))...), step[2])
		}
		checkScan(t, data)
	})
}

// FuzzRecords gives arbitrary fields right checksums, which mutating a stored
// file never does, and compares with the reading that the documentation gives.
func FuzzRecords(f *testing.F) {
	st, err := store.Open(f.TempDir(), store.Options{})
	require.NoError(f, err)
	defer st.Close()
	blobs := blobstore.NewForFiles(st)
	const blob, encoded = "a small blob", "YSBzbWFsbCBibG9i"
	hash, err := blobs.Put([]byte(blob))
	require.NoError(f, err)
	f.Add([]byte{0, 30, 10, 0, 16, 5, 40, 3, 0, 0, 35, 20, 0, 3, 9, 90, 200, 7, 0, 2})
	f.Fuzz(func(t *testing.T, fields []byte) {
		head := header{First: firstRecord, Hint: firstRecord}
		form, want := head.encode(), []byte{}
		valid := len(fields) >= 5
		for ; len(fields) >= 5; fields = fields[5:] {
			p := storedRecord{at: slotFrom(int64(len(form))), record: record{
				Offset: int64(fields[0]), Size: int64(fields[1]), Text: int64(fields[2]),
				BlobSize: uint32(len(blob)), Skip: uint32(fields[3] % 18), Shown: uint32(fields[4] % 18), Hash: hash,
			}}
			if len(fields) >= 10 {
				p.Flags = flagMore
			}
			text := bytes.Repeat([]byte{byte(len(fields))}, int(p.Text))
			form = append(p.encode(append(form, make([]byte, p.at-int64(len(form)))...), 0), text...)
			if valid = valid && p.plausible(); valid {
				want = append(want, make([]byte, 1024)...)
				copy(want[p.Offset:], append(text, encoded[p.Skip:p.Skip+p.Shown]...))
				want = want[:p.Size]
			}
		}
		file, err := st.Scratch()
		require.NoError(t, err)
		defer file.Close()
		require.NoError(t, file.WriteAllAt(form, 0))
		reader := &extent.Reader{Blobs: blobs}
		defer reader.Close()
		var j Journal
		for range 2 {
			require.NoError(t, j.Refresh(file, nil))
			j.Blobs()
			got := make([]byte, 1024)
			n, err := j.ReadAt(file, reader, got, 0)
			if !valid {
				assert.ErrorIs(t, err, syscall.EIO)
				return
			}
			require.NoError(t, err)
			require.Equal(t, want, got[:n])
			require.NoError(t, j.Rewrite(file, st, nil, nil, time.Time{}))
		}
	})
}
