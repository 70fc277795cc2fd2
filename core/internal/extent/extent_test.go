package extent

import (
	"bytes"
	"encoding/base64"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// file is a stored file with its index, and what it must read as.
type file struct {
	Index
	store         *store.Store
	reader        Reader
	stored, whole []byte
}

func newFile(t *testing.T) *file {
	st, err := store.Open(t.TempDir(), store.Options{})
	require.NoError(t, err)
	f := &file{store: st, reader: Reader{Blobs: blobstore.New(st)}}
	t.Cleanup(func() { f.reader.Close(); _ = st.Close() })
	return f
}

func (f *file) addText(text []byte) {
	f.stored, f.whole = append(f.stored, text...), append(f.whole, text...)
}

func (f *file) addBlob(t *testing.T, blob []byte, form Form, presented string) blobstore.Hash {
	hash, err := f.reader.Blobs.Put(blob)
	require.NoError(t, err)
	start := int64(len(f.stored))
	f.stored, f.whole = append(f.stored, "<reference>"...), append(f.whole, presented...)
	ref := NewRef(start, int64(len(f.stored)), hash, int64(len(blob)), form)
	if form == Escaped {
		ref.Length, err = EscapedLength(f.reader.Blobs, hash)
		require.NoError(t, err)
	}
	f.Add(ref)
	return hash
}

func (f *file) read(off, length int64) ([]byte, error) {
	// What follows p shows whether the vector encoder stores past it.
	buf := bytes.Repeat([]byte{'#'}, int(length)+64)
	n, err := f.reader.ReadAt(buf[:length], off, &f.Index, bytes.NewReader(f.stored), int64(len(f.stored)))
	if bytes.Count(buf[length:], []byte("#")) != 64 {
		return nil, syscall.EFAULT
	}
	return buf[:n], err
}

func (f *file) checkRead(t *testing.T, off, length int64) {
	got, err := f.read(off, length)
	size := int64(len(f.whole))
	if err != nil || !bytes.Equal(got, f.whole[min(off, size):min(off+length, size)]) {
		t.Fatalf("%d bytes at %d of %d are wrong: %v", length, off, size, err)
	}
}

// checkReadsOn reads three consecutive ranges.
func (f *file) checkReadsOn(t *testing.T, off, length int64) {
	for _, length := range []int64{length, length / 2, length + 5} {
		f.checkRead(t, off, length)
		off += length
	}
}

func (f *file) addRandom(t *testing.T, r *rand.Rand, maxSize int) {
	data := make([]byte, r.IntN(maxSize))
	for i := range data {
		data[i] = byte(r.Uint32())
	}
	text := base64.StdEncoding.EncodeToString(data)
	switch r.IntN(6) {
	case 0, 1:
		f.addText(data)
	case 2:
		f.addBlob(t, []byte(text), Text, text)
	case 3:
		f.addBlob(t, []byte("\"é\n"+text), Escaped, `\"é\n`+text)
	default:
		f.addBlob(t, data, Base64, text)
	}
}

func TestEveryReadOfASmallFileIsItsSlice(t *testing.T) {
	for seed := range uint64(10) {
		f, r := newFile(t), rand.New(rand.NewPCG(seed, 0))
		for range 10 {
			f.addRandom(t, r, 8)
		}
		size := int64(len(f.whole))
		require.Equal(t, size, f.Size(int64(len(f.stored))))
		for off := range size + 2 {
			for length := range size - off + 3 {
				f.checkReadsOn(t, off, length)
			}
		}
	}
}

func TestRandomReadsOfLargeBlobsAreTheirSlices(t *testing.T) {
	for seed := range uint64(5) {
		f, r := newFile(t), rand.New(rand.NewPCG(seed, 1))
		for range 12 {
			f.addRandom(t, r, 1<<(8+r.IntN(13)))
		}
		f.checkRead(t, 0, int64(len(f.whole)))
		for _, e := range f.Extents() {
			for range 20 {
				near := []int64{e.Offset, e.Offset + e.Length, e.Offset + r.Int64N(e.Length+1)}[r.IntN(3)]
				f.checkReadsOn(t, max(0, near+r.Int64N(9)-4), r.Int64N(1<<r.IntN(21)))
			}
		}
	}
}

func TestAFileThatIsCutGoesOnFromThere(t *testing.T) {
	f := newFile(t)
	kept := f.addBlob(t, []byte("kept"), Text, "kept")
	stored, whole := len(f.stored), len(f.whole)
	f.addBlob(t, []byte("dropped"), Text, "dropped")
	f.Cut(int64(stored))
	f.stored, f.whole = f.stored[:stored], f.whole[:whole]
	added := f.addBlob(t, []byte("a"), Base64, "YQ==")
	f.checkRead(t, 0, 100)
	assert.ElementsMatch(t, []blobstore.Hash{kept, added}, f.Hashes(0))
	assert.Equal(t, []blobstore.Hash{added}, f.Hashes(int64(stored)))
}

func TestOnlyAReadThatCoversAChangedBlobFails(t *testing.T) {
	for name, c := range map[string]struct {
		content      string
		change       func(path string) error
		needsEscapes bool
	}{
		"removed":      {content: "abcd", change: os.Remove},
		"shortened":    {content: "abcd", change: func(path string) error { return os.Truncate(path, 2) }},
		"overwritten":  {content: "abcd", change: func(path string) error { return os.WriteFile(path, []byte("abce"), 0o600) }},
		"with a quote": {`a"cd`, func(string) error { return nil }, true},
	} {
		f := newFile(t)
		f.addText([]byte("before"))
		hash := f.addBlob(t, []byte(c.content), Text, c.content)
		f.addText([]byte(strings.Repeat("after", 3)))
		require.NoError(t, c.change(f.store.Blobs().Path(hash.String())))

		f.checkRead(t, 0, 6)
		f.checkRead(t, 10, 100)
		_, err := f.read(0, 100)
		assert.Equal(t, &StaleError{Hash: hash, NeedsEscapes: c.needsEscapes}, err, name)
		assert.ErrorIs(t, err, syscall.EIO)
	}
}
