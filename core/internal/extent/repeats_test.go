package extent

import (
	"encoding/base64"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
)

func (f *file) addImage(t *testing.T, seed byte, size int) {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	f.addText([]byte("text"))
	f.addBlob(t, data, Base64, base64.StdEncoding.EncodeToString(data))
}

func TestReadsOfHeldRepeatsAreTheirSlices(t *testing.T) {
	f, r := newFile(t), rand.New(rand.NewPCG(1, 0))
	f.reader.HoldRepeats = true
	for range 40 {
		image := r.IntN(6)
		f.addImage(t, byte(image), 3000+image)
	}
	for range 500 {
		f.checkReadsOn(t, r.Int64N(int64(len(f.whole))), r.Int64N(1<<r.IntN(15)))
	}
	assert.Len(t, f.reader.repeats.text, 6)
}

func TestOnlyRepeatsAreHeldWithinTheBudgetAndUntilClose(t *testing.T) {
	f := newFile(t)
	f.reader.HoldRepeats = true
	readRound := func() {
		start := int64(len(f.whole))
		for image := range repeatBudget/maxRepeat + 1 {
			f.addImage(t, byte(image), maxRepeat/4*3)
		}
		for off := start; off < int64(len(f.whole)); off += 1 << 20 {
			f.checkRead(t, off, 1<<20)
		}
	}
	readRound()
	assert.Zero(t, repeatBytes.Load())
	readRound()
	assert.EqualValues(t, repeatBudget, repeatBytes.Load())
	f.reader.Close()
	assert.Zero(t, repeatBytes.Load())
}

func TestAMissingRepeatIsAnErrorEachTime(t *testing.T) {
	f := newFile(t)
	f.reader.HoldRepeats = true
	for range 2 {
		f.Add(NewRef(0, 0, blobstore.Hash{1}, 3, Base64))
	}
	for _, off := range []int64{0, 4, 4} {
		_, err := f.read(off, 4)
		require.ErrorIs(t, err, syscall.EIO)
	}
	assert.Zero(t, repeatBytes.Load())
}
