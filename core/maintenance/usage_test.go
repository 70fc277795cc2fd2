package maintenance

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/store"
)

func TestMeasure(t *testing.T) {
	f := newFixture(t)
	f.blob("a")
	f.blob("b")
	f.blob("nobody's")
	stored := lineWith(ref("a"))
	f.write("sessions/p/big.jsonl", stored+stored)
	f.write("sessions/p/big/0-Scout.jsonl", lineWith(ref("b")))
	f.write("sessions/p/big/logs/0.log", "12345")
	f.write("sessions/p/small.jsonl", stored)
	for _, id := range strings.Split("cdefghijk", "") {
		f.write("sessions/"+id+".jsonl", "")
	}
	f.file("plain", "123")
	tree, _ := f.file("t.jsonl", strings.Repeat(imageLine("a"), 3))
	node, err := tree.Find(t.Context(), "t.jsonl")
	require.NoError(t, err)
	_, _, err = tree.Root().Link(t.Context(), node, "again")
	require.NoError(t, err)
	journal, err := f.store.State().Stamp("files/t.jsonl")
	require.NoError(t, err)

	u, err := Measure(f.Context(), f.open(store.Options{ReadOnly: true, Intercept: func(op, path string) error {
		assert.False(t, op == "open" && strings.Contains(path, "blobs/"), "it opened %s", path)
		return nil
	}}))
	require.NoError(t, err)
	line, short, blob := int64(len(imageLine("a"))), int64(len(stored)), int64(len(image("a")))
	require.Len(t, u.Largest, largestShown)
	assert.Equal(t, []SessionSize{{"big", sizeOf(3*line+5, 3*short+5+2*blob)}, {"small", sizeOf(line, short+blob)}}, u.Largest[:2])
	assert.Equal(t, sizeOf(4*line+5, 4*short+5+2*blob), u.Sessions)
	assert.Equal(t, sizeOf(3*line+3, journal.Size+3+blob), u.Files)
	assert.Equal(t, u.Sessions.Saving+u.Files.Saving, u.Total.Presented-u.Total.Stored)
	assert.EqualValues(t, len(image("nobody's")), u.OtherBlobs)
}
