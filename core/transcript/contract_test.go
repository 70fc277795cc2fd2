package transcript_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
	"agentfs/core/maintenance"
	"agentfs/core/repo"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

const first, second, third = `{"n":"one"}` + "\n", `{"n":"two"}` + "\n", `{"n":"three"}` + "\n"

func TestContentBlobsAndText(t *testing.T) {
	eachEngine(t, func(f fixture) {
		content, hash := first+imageLine(1)+imageLine(1), blobstore.Sum(image(1))
		f.write(f.get(f.ours, name), os.O_APPEND, content)
		tr := f.get(f.other, name)
		assert.Equal(f, content, f.read(tr))

		h := f.open(tr, os.O_RDONLY)
		defer h.Close()
		text := first + strings.Repeat(lineWith("blob:sha256:"+hash.String()), 2)
		assert.Equal(f, text, f.readAll(transcript.ReaderAt(f.Context(), h.PreadText)))
		v := f.version(tr)
		assert.Equal(f, []int64{int64(len(content)), int64(len(text))}, []int64{v.Size, v.TextSize})
		stamp, err := f.entry().Transcript.Describe(f.Context())
		require.NoError(f, err)
		assert.Equal(f, v.Size, stamp.Size)
		blobs, err := f.entry().Transcript.Blobs(f.Context())
		require.NoError(f, err)
		assert.Equal(f, map[blobstore.Hash]int64{hash: int64(len(image(1)))}, blobs)
		assert.FileExists(f, f.storedPath())

		faults, err := f.entry().Transcript.Check(f.Context(), func(h blobstore.Hash) string { return "lost " + h.String() })
		require.NoError(f, err)
		require.NotEmpty(f, faults)
		assert.Equal(f, transcript.MissingBlob, faults[0].Kind)
		assert.Equal(f, "lost "+hash.String(), faults[0].Detail)
	})
}

func TestIdentity(t *testing.T) {
	eachProcess(t, func(f fixture, changer engine) {
		tr := f.get(f.ours, name)
		f.write(tr, os.O_APPEND, first)
		id := f.id(tr)
		assert.Equal(f, id, f.id(f.get(f.other, name)))
		require.NoError(f, changer.create("b.jsonl"))
		removed := f.id(f.get(changer, "b.jsonl"))
		assert.NotEqual(f, id, removed)
		require.NoError(f, changer.remove("b.jsonl"))
		time.Sleep(2 * time.Millisecond) // a session's name has the millisecond
		require.NoError(f, changer.create("b.jsonl"))
		assert.NotEqual(f, removed, f.id(f.get(changer, "b.jsonl")))

		require.NoError(f, changer.relocate(name))
		assert.Equal(f, id, f.id(tr))
		assert.True(f, strings.HasSuffix(f.read(tr), first))
	})
}

func TestARewriteWithTheSameEndIsNoAppend(t *testing.T) {
	eachProcess(t, func(f fixture, changer engine) {
		end := strings.Repeat(first, 200)
		tr := f.get(f.ours, name)
		f.write(tr, os.O_APPEND, end+imageLine(1)+end)
		reader := f.open(tr, os.O_RDONLY)
		defer reader.Close()
		assert.Equal(f, end+imageLine(1)+end, f.readOpen(reader))
		before := f.version(tr)

		f.write(f.get(changer, name), os.O_TRUNC, end+imageLine(2)+end+second)
		assert.Equal(f, end+imageLine(2)+end+second, f.readOpen(reader))
		assert.False(f, f.onlyGrew(tr, before))
		assert.False(f, f.onlyGrew(f.get(f.other, name), before))
	})
}

func TestOnlyGrewAgreesWithTheContent(t *testing.T) {
	eachEngine(t, func(f fixture) {
		random := rand.New(rand.NewPCG(1, 2))
		both := []subject{f.get(f.ours, name), f.get(f.other, name)}
		lines := []string{first, second, imageLine(1), imageLine(2)}
		var content string
		for step := range 40 {
			before, old := f.version(both[random.IntN(2)]), content
			writer, line := both[random.IntN(2)], lines[random.IntN(len(lines))]
			if random.IntN(3) > 0 || content == "" {
				content += line
				f.write(writer, os.O_APPEND, line)
			} else { // the same length or more, and another start
				_, rest, _ := strings.Cut(content, "\n")
				content = fmt.Sprintf(`{"n":%5d}`+"\n", step+10_000) + rest + line
				f.write(writer, os.O_TRUNC, content)
			}
			reader := both[random.IntN(2)]
			require.Equal(f, strings.HasPrefix(content, old), f.onlyGrew(reader, before), "step %d", step)
			require.Equal(f, content, f.read(reader), "step %d", step)
		}
	})
}

func TestRewriteKeepsLaterAppends(t *testing.T) {
	eachProcess(t, func(f fixture, changer engine) {
		tr := f.get(f.ours, name)
		if tr.session == nil {
			f.Skip("only sessions are rewritten")
		}
		f.write(tr, os.O_APPEND, first)
		base := f.version(tr)
		f.write(f.get(changer, name), os.O_APPEND, imageLine(1))
		base, err := tr.session.Rewrite(f.Context(), base, strings.NewReader(second))
		require.NoError(f, err)
		assert.Equal(f, second+imageLine(1), f.read(f.get(f.other, name)))

		f.write(f.get(changer, name), os.O_APPEND, first)
		_, err = tr.session.Rewrite(f.Context(), base, strings.NewReader(third))
		require.NoError(f, err)
		assert.Equal(f, third+imageLine(1)+first, f.read(f.get(f.other, name)))
	})
}

func TestRewriteOfAChangedTranscriptFails(t *testing.T) {
	eachProcess(t, func(f fixture, changer engine) {
		tr := f.get(f.ours, name)
		if tr.session == nil {
			f.Skip("only sessions are rewritten")
		}
		theirs := f.get(changer, name)
		f.write(tr, os.O_APPEND, first)
		base := f.version(tr)
		_, err := theirs.session.Rewrite(f.Context(), f.version(theirs), strings.NewReader(second))
		require.NoError(f, err)
		f.write(theirs, os.O_APPEND, third)
		_, err = tr.session.Rewrite(f.Context(), base, strings.NewReader(imageLine(1)))
		require.ErrorIs(f, err, syscall.ESTALE)
		assert.Equal(f, second+third, f.read(tr))
	})
}

func TestAnOpenEditNeverTakesASyncedLine(t *testing.T) {
	eachProcess(t, func(f fixture, changer engine) {
		tr, theirs := f.get(f.ours, name), f.get(changer, name)
		f.write(tr, os.O_APPEND, first+second)
		editor := f.open(tr, os.O_RDWR)
		f.put(editor, `{"n":"ONE"}`)
		require.NoError(f, changer.relocate(name))
		f.write(theirs, os.O_APPEND, third)
		if err := editor.Close(); err != nil {
			require.ErrorIs(f, err, syscall.ESTALE)
			assert.Contains(f, f.read(tr), first+second+third)
		} else {
			assert.Equal(f, `{"n":"ONE"}`+"\n"+second+third, f.read(tr))
		}
	})
}

func TestAWriterFollowsItsFile(t *testing.T) {
	eachProcess(t, func(f fixture, changer engine) {
		if changer.rename == nil { // a session is only ever moved
			writer := f.open(f.get(f.ours, name), os.O_WRONLY|os.O_APPEND)
			defer writer.Close()
			require.NoError(f, changer.relocate(name))
			f.put(writer, second)
			assert.True(f, strings.HasSuffix(f.read(f.get(f.other, name)), "\n"+second))
			return
		}
		writer := f.open(f.get(f.ours, name), os.O_WRONLY|os.O_APPEND)
		defer writer.Close()
		f.put(writer, imageLine(1))
		require.NoError(f, changer.rename(name, "b.jsonl"))
		require.NoError(f, changer.create(name))
		f.write(f.get(f.ours, name), os.O_APPEND, third)
		f.put(writer, second)
		for _, e := range []engine{f.ours, f.other} {
			assert.Equal(f, imageLine(1)+second, f.read(f.get(e, "b.jsonl")))
			assert.Equal(f, third, f.read(f.get(e, name)))
		}
	})
}

func TestAnOpenTranscriptOutlastsItsRemoval(t *testing.T) {
	eachProcess(t, func(f fixture, changer engine) {
		sweep := func() int {
			r, err := repo.Open(f.dir, store.Options{})
			require.NoError(f, err)
			defer r.Close()
			plan, err := maintenance.PlanSweep(f.Context(), r, 0, 0)
			require.NoError(f, err)
			removed, err := plan.Apply(f.Context(), r)
			require.NoError(f, err)
			return len(removed)
		}
		tr := f.get(f.ours, name)
		f.write(tr, os.O_APPEND, first+imageLine(1))
		reader := f.open(tr, os.O_RDONLY)
		require.NoError(f, changer.remove(name))
		require.NoError(f, changer.create(name))
		f.write(f.get(changer, name), os.O_APPEND, second)
		assert.Zero(f, sweep())
		assert.Equal(f, first+imageLine(1), f.readOpen(reader))
		require.NoError(f, reader.Close())
		assert.Equal(f, 1, sweep())
	})
}

func TestEveryWaitCanEnd(t *testing.T) {
	blockers := map[string]func(f fixture) (release func()){
		"the transcript's lock": func(f fixture) func() {
			stored, err := os.OpenFile(f.storedPath(), os.O_RDWR, 0)
			require.NoError(f, err)
			require.NoError(f, f.ours.block(stored))
			return func() { _ = stored.Close() }
		},
		"a sweep": func(f fixture) func() {
			unlockStore, err := f.store.LockExclusive(context.Background())
			require.NoError(f, err)
			return unlockStore
		},
	}
	t.Parallel()
	for blocker, block := range blockers {
		t.Run(blocker, func(t *testing.T) {
			eachEngine(t, func(f fixture) {
				tr := f.get(f.ours, name)
				f.write(tr, os.O_APPEND, first)
				base, writer := f.version(tr), f.open(tr, os.O_WRONLY|os.O_APPEND)
				defer writer.Close()
				ended, end := context.WithCancel(f.Context())
				end()

				release := block(f)
				_, writeErr := writer.Pwrite(ended, []byte(imageLine(1)), 0)
				release()
				if session := tr.session; session != nil {
					release = block(f)
					_, err := session.Rewrite(ended, base, strings.NewReader(imageLine(2)))
					release()
					require.ErrorIs(f, err, syscall.EINTR)
				}
				require.ErrorIs(f, writeErr, syscall.EINTR)
				assert.Equal(f, first, f.read(tr))
				f.put(writer, imageLine(1))
				assert.Equal(f, first+imageLine(1), f.read(tr))
			})
		})
	}
}
