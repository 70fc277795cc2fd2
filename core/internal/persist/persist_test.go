package persist

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
	"agentfs/core/internal/extent"
)

type blobMap map[string]string

func (m blobMap) put(data []byte) (blobstore.Hash, error) {
	h := blobstore.Sum(data)
	m[h.String()] = string(data)
	return h, nil
}

// rehydrate puts back the blobs that Refs finds.
func (m blobMap) rehydrate(stored string) string {
	var out strings.Builder
	for line := range strings.Lines(stored) {
		at := 0
		for _, ref := range Refs([]byte(line)) {
			if blob, ok := m[string(ref.Name)]; ok {
				if ref.Form == extent.Base64 {
					blob = base64.StdEncoding.EncodeToString([]byte(blob))
				}
				out.WriteString(line[at:ref.Start] + blob)
				at = ref.End
			}
		}
		out.WriteString(line[at:])
	}
	return out.String()
}

// requireSame shows only the place where two long texts part.
func requireSame(t *testing.T, want, got, what string) {
	t.Helper()
	if want == got {
		return
	}
	at := 0
	for at < min(len(want), len(got)) && want[at] == got[at] {
		at++
	}
	at = max(0, at-100)
	t.Fatalf("%s, from byte %d:\nwant %.200q\n got %.200q", what, at, want[at:], got[at:])
}

// checkLines holds p to the reference, and returns the stored form with what the
// reference says that it reads as.
func checkLines(t *testing.T, p *Persister, in string) (stored, presented string, blobs blobMap, cuts int) {
	t.Helper()
	var want string
	var wantCuts []Cut
	wantBlobs, blobs := blobMap{}, blobMap{}
	for number, line := range slices.Collect(strings.Lines(in)) {
		var r reference
		want += r.line(line)
		presented += (&reference{inline: true}).line(line)
		for _, blob := range r.blobs {
			must(wantBlobs.put([]byte(blob)))
		}
		for _, text := range r.cuts {
			wantCuts = append(wantCuts, Cut{number, []byte(text)})
		}
	}

	input := []byte(in)
	res, err := p.Lines(input, blobs.put)
	require.NoError(t, err)
	stored = string(res.Stored)
	requireSame(t, in, string(input), "the input has changed")
	requireSame(t, want, stored, "stored")
	require.True(t, assert.ObjectsAreEqual(wantBlobs, blobs), "blobs")
	require.True(t, assert.ObjectsAreEqual(wantCuts, res.Cuts), "the whole texts of cuts")
	require.Equal(t, len(in)-len(presented), res.Shrink)
	require.LessOrEqual(t, res.Intact, min(len(in), len(presented)))
	if in == presented {
		require.Equal(t, len(in), res.Intact)
	}

	again, err := p.Lines([]byte(stored), func([]byte) (blobstore.Hash, error) { return blobstore.Hash{}, syscall.EEXIST })
	require.NoError(t, err, "persisting twice stores a blob")
	requireSame(t, stored, string(again.Stored), "persisted twice")
	require.Empty(t, again.Cuts)
	return stored, presented, blobs, len(wantCuts)
}

func TestRandomLinesMatchTheReference(t *testing.T) {
	var p Persister
	var blobCount, cutCount int
	for seed := range uint64(1000) {
		long := 0
		if seed < 40 {
			long = 2
		}
		g := newGenerator(seed, long)
		in := g.line() + g.line() + strings.TrimSuffix(g.line(), g.pick("", "\n"))
		stored, presented, blobs, cuts := checkLines(t, &p, in)
		requireSame(t, presented, blobs.rehydrate(stored), "read back")
		blobCount, cutCount = blobCount+len(blobs), cutCount+cuts
	}
	assert.Greater(t, blobCount, 200, "the generator misses the rules")
	assert.Greater(t, cutCount, 5, "the generator misses the rules")
}

var (
	picture    = bytes.Repeat([]byte{0xff, 0xfe, 3}, 256)
	pictureB64 = base64.StdEncoding.EncodeToString(picture)
	expand     = strings.NewReplacer(
		"$IMG", pictureB64, "$REF", blobstore.RefPrefix+blobstore.Sum(picture).String(),
		"$SLASHED", strings.ReplaceAll(pictureB64, "/", `\/`), "$ESCAPED", `\u002f`+pictureB64[1:],
		"$URLREF", blobstore.RefPrefix+blobstore.Sum([]byte("data:image/png;base64,")).String(),
		"$KEPT", strings.Repeat("x", 499_951), "$REST", strings.Repeat("y", 47),
		"$CUT", `\n\n[Session persistence truncated large content]`,
	).Replace
)

// spelledOut anchors the reference as well. An empty stored form is the written one.
var spelledOut = []struct{ written, stored string }{
	{`{"partialJson":1,"a":2}`, `{"a":2}`},
	{`{"a":1, "partialJson": [1,{}], "b":2}`, `{"a":1, "b":2}`},
	{`{"a":1.0,"jsonlEvents":{"partialJson":1}}`, `{"a":1.0}`},
	{`{"partialJson":1,"jsonlEvents":2}`, `{}`},
	{"\ufeff" + `{ "p\u0061rtialJson" : 1, "a":"\ud800` + "\u2028\"}\r\n", "\ufeff" + `{ "a":"\ud800` + "\u2028\"}\r\n"},
	{`{"partialJson":1,"a":2`, ""},
	{`{"partialJson":1}{}`, ""},
	{"\x00\x00\n\n" + `{"partialJson":1}`, "\x00\x00\n\n{}"},

	{`{"content":[{"data":"$IMG","type":"image"}]}`, `{"content":[{"data":"$REF","type":"image"}]}`},
	{`{"content":[{"type":"image","data":"$SLASHED"}]}`, `{"content":[{"type":"image","data":"$REF"}]}`},
	{`{"images":[{"type":"image","d\u0061ta":"$ESCAPED"}]}`, `{"images":[{"type":"image","d\u0061ta":"$REF"}]}`},
	{`{"frames":[{"mimeType":"IMAGE\/png","data":"$IMG"}]}`, `{"frames":[{"mimeType":"IMAGE\/png","data":"$REF"}]}`},
	{`{"type":"image_generation_call","result":"$IMG"}`, `{"type":"image_generation_call","result":"$REF"}`},
	{`{"image_url":"data:image\/png;base64,"}`, `{"image_url":"$URLREF"}`},
	{`{"content":[{"mimeType":"image/png","data":"$IMG"}]}`, ""},
	{`{"content":{"type":"image","data":"$IMG"}}`, ""},
	{`{"content":[[{"type":"image","data":"$IMG"}]]}`, ""},
	{`{"content":[{"type":"image","data":"$KEPT$REST!!!"}]}`, ""},
	{`{"image_url":"data:image/png;base64,\n$KEPT$REST"}`, ""},

	{`["$KEPT12$REST"]`, ""},
	{`["$KEPT123$REST"]`, `["$KEPT12$CUT"]`},
	{`["$KEPT😀3$REST"]`, `["$KEPT😀$CUT"]`},
	{`["$KEPT1😀$REST"]`, `["$KEPT1$CUT"]`},
	{`["$KEPT1\ud83d\ude00$REST"]`, `["$KEPT1$CUT"]`},
	{`["$KEPT1\ud83d\ud83d$REST"]`, `["$KEPT1\ud83d$CUT"]`},
	{`{"image_url":"$KEPT123$REST"}`, `{"image_url":"$KEPT12$CUT"}`},
	{`{"$KEPT123$REST":1}`, ""},

	{`{"lineCount":9,"content":"$KEPT\n\n\n$REST"}`, `{"lineCount":5,"content":"$KEPT\n\n$CUT"}`},
	{`{"lineCount":9,"content":"a\u000a\\n","b":[{"partialJson":1}]}`, `{"lineCount":2,"content":"a\u000a\\n","b":[{}]}`},
	{`[{"partialJson":1},{"lineCount":9,"content":"","image_url":"https://example.com/a.png"}]`, `[{},{"lineCount":9,"content":"","image_url":"https://example.com/a.png"}]`},
	{`{"lineCount":"9","content":"","partialJson":1}`, `{"lineCount":"9","content":""}`},

	{`{"partialJson":1,"a":{"partialJson":2},"type":"toolCall","thoughtSignature":"s"}`, `{"a":{"partialJson":2},"type":"toolCall","thoughtSignature":"s"}`},
	{`{"type":"thinking","a":{"partialJson":2},"thinkingSignature":""}`, `{"type":"thinking","a":{},"thinkingSignature":""}`},
	{`{"anthropicCompaction":{"images":[{"type":"image","data":"$IMG"}],"a":"$KEPT123$REST"}}`, ""},
	{`{"textSignature":"$KEPT123$REST"}`, ""},
}

func TestRulesSpelledOut(t *testing.T) {
	for _, c := range spelledOut {
		if c.stored == "" {
			c.stored = c.written
		}
		stored, _, _, _ := checkLines(t, new(Persister), expand(c.written))
		requireSame(t, expand(c.stored), stored, c.written)
	}
}

func TestIntactEndsAtTheFirstShift(t *testing.T) {
	before := expand(`{"type":"image_generation_call","result":"$IMG"}` + "\n" + `{"a":1`)
	res, err := new(Persister).Lines([]byte(before+`,"partialJson":1,"b":2,"jsonlEvents":3}`), blobMap{}.put)
	require.NoError(t, err)
	assert.Equal(t, len(before), res.Intact)
}

func TestABlobThatCannotBeStoredFailsTheLines(t *testing.T) {
	for _, line := range []string{`{"image_url":"data:image/png;base64,"}`, `{"images":[{"type":"image","data":"$IMG"}]}`} {
		_, err := new(Persister).Lines([]byte(expand(line)), func([]byte) (blobstore.Hash, error) { return blobstore.Hash{}, syscall.ENOSPC })
		assert.ErrorIs(t, err, syscall.ENOSPC, line)
	}
}

func TestAReferenceElsewhereIsText(t *testing.T) {
	for _, line := range []string{
		`{"text":"$REF"}`, `{"type":"image","data":"$REF"}`, `{"image_url":["$REF"]}`, `{"image_url":" $REF"}`,
		`{"image_url":"$REF"`, `{"type":"text","image_url":"$REF","textSignature":"s"}`,
	} {
		assert.Empty(t, Refs([]byte(expand(line))), line)
	}
}

func FuzzLines(f *testing.F) {
	for _, c := range spelledOut {
		if !strings.Contains(c.written, "$KEPT") {
			f.Add(expand(c.written))
		}
	}
	for seed := range uint64(20) {
		f.Add(newGenerator(seed, 0).line())
	}
	f.Fuzz(func(t *testing.T, in string) {
		if strings.Count(in, "[")+strings.Count(in, "{") > 500 { // the reference takes the square of the depth
			t.Skip()
		}
		stored, presented, blobs, _ := checkLines(t, new(Persister), in)
		// The input may name one of its own blobs, so both sides are rehydrated.
		requireSame(t, blobs.rehydrate(presented), blobs.rehydrate(stored), "read back")
	})
}
