package b64

import (
	"bytes"
	"encoding/base64"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func checkAgainstLibrary(t *testing.T, text []byte) {
	want, err := base64.StdEncoding.DecodeString(string(text))
	canonical := err == nil && len(text) > 0 && base64.StdEncoding.EncodeToString(want) == string(text)
	got, ok := Decode(nil, text)
	require.Equal(t, canonical, ok, "%q", text)
	if ok {
		require.Equal(t, want, got)
	}
}

func TestEveryByteAtEveryPlace(t *testing.T) {
	data := make([]byte, 130)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	text := base64.StdEncoding.AppendEncode(nil, data)
	for at := range text {
		for c := range 256 {
			changed := bytes.Clone(text)
			changed[at] = byte(c)
			checkAgainstLibrary(t, changed)
		}
	}
}

func TestEncodeStaysInsideItsBuffer(t *testing.T) {
	data := make([]byte, 300)
	_, _ = rand.NewChaCha8([32]byte{2}).Read(data)
	for n := range data {
		size := EncodedLen(int64(n))
		buf := make([]byte, size+64)
		Encode(buf[:size], data[:n])
		require.Equal(t, base64.StdEncoding.EncodeToString(data[:n]), string(buf[:size]))
		require.Equal(t, make([]byte, 64), buf[size:])
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(bytes.Repeat([]byte("QUJD"), 40))
	f.Add([]byte("QQ=="))
	f.Fuzz(checkAgainstLibrary)
}
