package journal

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
	"agentfs/core/internal/extent"
	"agentfs/core/store"
)

// compressedForm gives any frames and any table right checksums.
func compressedForm(frames, table []byte, size int64) []byte {
	table = binary.BigEndian.AppendUint32(slices.Clone(table), crc32.ChecksumIEEE(table))
	first := storedRecord{record{Flags: flagMore | flagTable, Size: size, Text: 2 * int64(len(table))}, firstRecord + int64(len(frames)) + skipSize}
	last := storedRecord{record{Offset: size, Size: size}, first.next()}
	head := header{Flags: headCompressed, First: first.at, Hint: last.at}
	return slices.Concat(head.encode(), frames, first.encode(skipHeader(first), 0), table, table, last.encode(make([]byte, last.at-first.textEnd()), 0))
}

func tableFor(frames []byte, text int64) []byte {
	t := (&table{[]frame{{size: int64(len(frames)), textSize: text}}, []part{{text: text}}}).encode()
	return t[:len(t)-crc32.Size]
}

func scratchWith(t testing.TB, st *store.Store, content []byte) *store.File {
	f, err := st.Scratch()
	require.NoError(t, err)
	t.Cleanup(func() { _ = f.Close() })
	require.NoError(t, f.WriteAllAt(content, 0))
	return f
}

func TestAnAbsurdFrameIsRefusedWithoutAllocatingIt(t *testing.T) {
	st, err := store.Open(t.TempDir(), store.Options{})
	require.NoError(t, err)
	defer st.Close()
	// Its header claims a terabyte. The other holds 256 MiB of one byte, and claims nothing.
	claims := slices.Concat(frameMagic, []byte{0xe4, 0, 0, 0, 0, 0, 1, 0, 0, 0x0b, 0, 0, 'x', 0, 0, 0, 0})
	holds := slices.Concat(frameMagic, []byte{0x04, 0x38}, bytes.Repeat([]byte{0x02, 0, 0x10, 'x'}, 2048), []byte{0x0b, 0, 0, 'x', 0, 0, 0, 0})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, frames := range [][]byte{claims, holds} {
		for _, text := range []int64{100, 1 << 40} {
			f := scratchWith(t, st, compressedForm(frames, tableFor(frames, text), text))
			var j Journal
			require.NoError(t, j.Refresh(f, nil))
			_, err := j.ReadAt(f, new(extent.Reader), make([]byte, 10), 0)
			assert.ErrorIs(t, err, syscall.EIO)
		}
	}
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(32<<20))
}

// FuzzCompressed checks that whatever a table says, a read gives bytes or EIO, and
// that a repair leaves a sound file.
func FuzzCompressed(f *testing.F) {
	st, err := store.Open(f.TempDir(), store.Options{})
	require.NoError(f, err)
	f.Cleanup(func() { _ = st.Close() })
	blobs := blobstore.NewForFiles(st)
	text := []byte("one\n" + blobstore.Hash{1}.Reference() + "\ntwo\n")
	frames := bytes.Clone(encodeFrame(text, new(frameBuffer)))
	withBlob := (&table{[]frame{{size: int64(len(frames)), textSize: int64(len(text))}},
		[]part{{hole: 2, text: 4, shown: 8, skip: 4, blobSize: 9, hash: blobstore.Hash{1}}, {text: 5}}}).encode()
	f.Add(frames, tableFor(frames, int64(len(text))), uint16(len(text)))
	f.Add(frames, withBlob[:len(withBlob)-crc32.Size], uint16(30))
	f.Fuzz(func(t *testing.T, frames, table []byte, size uint16) {
		file := scratchWith(t, st, compressedForm(frames, table, int64(size)))
		reader := &extent.Reader{Blobs: blobs, OnMissing: func(blobstore.Hash) {}}
		var j Journal
		require.NoError(t, j.Refresh(file, nil))
		got := make([]byte, 1<<17)
		n, readErr := j.ReadAt(file, reader, got, 0)
		if readErr != nil {
			require.ErrorIs(t, readErr, syscall.EIO)
		} else {
			require.EqualValues(t, size, n)
		}
		want := bytes.Clone(got[:n])

		s, err := NewSalvage(file, scratchWith(t, st, nil), blobs, 0o600)
		require.NoError(t, err)
		require.NoError(t, s.Install())
		require.NoError(t, j.Refresh(file, nil))
		require.NoError(t, j.Damage())
		n, err = j.ReadAt(file, reader, got, 0)
		require.NoError(t, err)
		if readErr == nil {
			require.Equal(t, want, got[:n])
		}
	})
}
