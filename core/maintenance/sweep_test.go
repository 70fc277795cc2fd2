package maintenance

import (
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
	"agentfs/core/repo"
	"agentfs/core/store"
)

func (f *fixture) plan() *Sweep {
	s, err := PlanSweep(f.Context(), f.readOnly(), 0, 0)
	require.NoError(f, err)
	return s
}

func (f *fixture) apply(s *Sweep, intercept hook) []string {
	removed, err := s.Apply(f.Context(), f.open(store.Options{Intercept: intercept}))
	require.NoError(f, err)
	return paths(removed)
}

func paths(garbage []Garbage) (list []string) {
	for _, g := range garbage {
		list = append(list, g.Path)
	}
	return list
}

func TestSweepKeepsWhatAnyFileNames(t *testing.T) {
	f := newFixture(t)
	for name, content := range map[string]func(ref string) string{
		"sessions/top.jsonl":                   lineWith,
		"sessions/p/a/b/c/deep.jsonl":          lineWith,
		"sessions/p/s/0-Scout.jsonl":           lineWith,
		"sessions/p/s.jsonl.bak":               lineWith,
		"sessions/p/.s.jsonl.1f.tmp":           lineWith,
		"sessions/p/" + store.TempName():       lineWith,
		"sessions/.quarantine/then/p/leftover": lineWith,
		".agentfs/temp/s/session.jsonl~":       lineWith,
		".agentfs/files/saved":                 lineWith,
		"old/copy":                             lineWith,
		"sessions/p/torn.jsonl":                func(r string) string { return "\x00\x00{\"data\":\"" + r },
		"sessions/p/text.jsonl":                func(r string) string { return `{"text":"see ` + r + `0"}` },
		"archive/sessions/p/s.jsonl.gz":        func(r string) string { return gzipped(lineWith(r)) },
		"sessions/p/unmarked":                  func(r string) string { return gzipped("one\n") + gzipped(lineWith(r)) },
		"sessions/p/plain.gz":                  lineWith,
	} {
		f.blob(name)
		f.write(name, content(ref(name)))
	}
	garbage := f.blob("garbage")
	assert.Equal(t, []string{garbage}, f.apply(f.plan(), nil))
	assert.NoFileExists(t, f.path(garbage))
}

func TestSearchCrossesEveryBorder(t *testing.T) {
	for pad := range 2 * blobstore.RefLength {
		text := strings.Repeat("b", pad) + "blob:sha256:" + ref("a") + ref("b")
		for _, oneByte := range []bool{false, true} {
			r := iotest.DataErrReader(strings.NewReader(text))
			if oneByte {
				r = iotest.OneByteReader(r)
			}
			found := map[string]bool{}
			require.NoError(t, searchRefs(r, make([]byte, blobstore.RefLength+7), func(h blobstore.Hash) { found[h.String()] = true }))
			require.Equal(t, map[string]bool{hashOf("a"): true, hashOf("b"): true}, found, pad)
		}
	}
}

func TestSweepStopsAtWhatItCannotRead(t *testing.T) {
	archive := gzipped(strings.Repeat(lineWith(ref("a")), 50))
	link := func(name string) func(*fixture) {
		return func(f *fixture) { require.NoError(f, os.Symlink(f.TempDir(), f.path(name))) }
	}
	for name, spoil := range map[string]func(*fixture){
		"cut.jsonl.gz":     func(f *fixture) { f.write("archive/sessions/cut.jsonl.gz", archive[:len(archive)/2]) },
		"headless":         func(f *fixture) { f.write("sessions/headless", archive[:5]) },
		"s.jsonl.zst":      func(f *fixture) { f.write("sessions/p/s.jsonl.zst", "\x28\xb5\x2f\xfd") },
		"sessions/project": link("sessions/project"),
		"archive":          link("archive"),
		"old-sessions":     link("old-sessions"),
		"unmounted":        func(f *fixture) { require.NoError(f, os.Symlink("/no/such/disk", f.path("sessions/unmounted"))) },
		"/no/such/disk": func(f *fixture) {
			require.NoError(f, os.Remove(f.path("sessions")))
			require.NoError(f, os.Symlink("/no/such/disk", f.path("sessions")))
		},
		"files/spoilt.jsonl": func(f *fixture) {
			f.file("spoilt.jsonl", imageLine("b")+imageLine("c"))
			stored, err := os.ReadFile(f.path(filesDir + "/spoilt.jsonl"))
			require.NoError(f, err)
			clear(stored[80:90])
			f.write(filesDir+"/spoilt.jsonl", string(stored))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			blob := f.blob("a")
			planned := f.plan()
			spoil(f)
			_, err := PlanSweep(f.Context(), f.readOnly(), 0, 0)
			assert.ErrorContains(t, err, name)
			_, err = planned.Apply(f.Context(), f.repo)
			assert.ErrorContains(t, err, name)
			assert.FileExists(t, f.path(blob))
		})
	}
}

func TestSweepStopsAtAnErrorAndNotAtAVanishedFile(t *testing.T) {
	f := newFixture(t)
	f.blob("a")
	f.write("sessions/p/s.jsonl", "{}\n")
	for _, failing := range []string{"sessions/p", "sessions/p/s.jsonl"} {
		for errno, stops := range map[syscall.Errno]bool{syscall.EACCES: true, syscall.EIO: true, syscall.ENOENT: false} {
			_, err := PlanSweep(f.Context(), f.open(store.Options{ReadOnly: true, Intercept: func(_, path string) error {
				if path == failing {
					return errno
				}
				return nil
			}}), 0, 0)
			assert.Equal(t, stops, err != nil, "%s: %v", failing, errno)
		}
	}
}

func TestSweepPassesWhatHoldsNoSessions(t *testing.T) {
	f := newFixture(t)
	blob := f.blob("a")
	f.write("sessions/p/s.jsonl", "{}\n")
	f.write("sessions/p/s/build.zip", "PK")
	f.write("sessions/p/"+store.TempName()+"/half.gz", gzipped("text")[:12])
	f.write(filesDir+"/half.gz", gzipped("text")[:12])
	require.NoError(t, syscall.Mkfifo(f.path("sessions/fifo"), 0o600))
	for name, target := range map[string]string{
		"skills": t.TempDir(), "sessions/latest.jsonl": "p/s.jsonl", "sessions/alias": f.path("sessions/p"),
		"sessions/stale.jsonl": "p/gone.jsonl", filesDir + "/out.jsonl": t.TempDir(),
	} {
		require.NoError(t, os.Symlink(target, f.path(name)))
	}
	assert.Equal(t, []string{blob}, paths(f.plan().Garbage))
}

func TestTwinsGoWithTheirBlob(t *testing.T) {
	f := newFixture(t)
	named, old, renewed := f.blob("named"), f.blob("old"), f.blob("renewed")
	f.write("sessions/s.jsonl", lineWith(ref("named")))
	require.NoError(t, os.Link(f.path(old), f.path(old+".png")))
	for _, name := range []string{named + ".png", old + ".jpg", renewed + ".png", "blobs/notes.txt"} {
		f.write(name, "copy")
	}
	for _, name := range []string{named, named + ".png", old, old + ".jpg", renewed, "blobs/notes.txt"} {
		require.NoError(t, os.Chtimes(f.path(name), time.Time{}, time.Now().Add(-2*time.Hour)))
	}
	s, err := PlanSweep(f.Context(), f.readOnly(), time.Hour, 0)
	require.NoError(t, err)
	assert.Equal(t, 1, s.Young)
	assert.Equal(t, []string{old}, f.apply(s, nil))
	assert.EqualValues(t, len(image("old"))+len("copy"), s.Garbage[0].Size)
	left, err := os.ReadDir(f.path("blobs"))
	require.NoError(t, err)
	assert.Len(t, left, 5)
}

// The writer is held between storing the old blob and writing its line, for
// longer than a sweep that ignored it would need. It cannot renew the blob.
func TestSweepWaitsForAWriterThatNamesAnOldBlob(t *testing.T) {
	f := newFixture(t)
	blob, garbage := f.blob("old"), f.blob("garbage")
	f.session("s")
	s := f.plan()
	require.Len(t, s.Garbage, 2)

	stored, removing := make(chan struct{}), make(chan struct{})
	session, err := f.writer(func(op, path string) error {
		if op == "chtimes" {
			return syscall.EPERM
		} else if op == "write" && strings.HasSuffix(path, ".jsonl") {
			close(stored)
			select {
			case <-removing:
			case <-time.After(500 * time.Millisecond):
			}
		}
		return nil
	}).catalog.Get("s")
	require.NoError(t, err)
	var writing sync.WaitGroup
	writing.Go(func() { assert.NoError(t, appendTo(session, imageLine("old"))) })
	<-stored
	release := sync.OnceFunc(func() { close(removing) })
	removed := f.apply(s, func(op, _ string) error {
		if op == "remove" {
			release()
		}
		return nil
	})
	writing.Wait()
	assert.Equal(t, []string{garbage}, removed)
	assert.FileExists(t, f.path(blob))
}

func TestWriterDuringTheRemovalStoresTheBlobAgain(t *testing.T) {
	f := newFixture(t)
	blob, session := f.blob("old"), f.session("s")
	var writing sync.WaitGroup
	f.apply(f.plan(), func(op, _ string) error {
		if op == "remove" {
			writing.Go(func() { assert.NoError(t, appendTo(session, imageLine("old"))) })
			time.Sleep(100 * time.Millisecond) // enough for it to finish, if it could
		}
		return nil
	})
	writing.Wait()
	assert.FileExists(t, f.path(blob))
}

func TestSweepSparesWhatHappenedSinceThePlan(t *testing.T) {
	f := newFixture(t)
	f.blob("named by a new file")
	renewed, garbage := f.blob("renewed"), f.blob("garbage")
	s := f.plan()
	f.write("sessions/p/new.jsonl", lineWith(ref("named by a new file")))
	require.NoError(t, os.Chtimes(f.path(renewed), time.Time{}, time.Now().Add(time.Second)))
	assert.Equal(t, []string{garbage}, f.apply(s, nil))
}

func TestSweepReadsAgainOnlyWhatChanged(t *testing.T) {
	f := newFixture(t)
	f.blob("a")
	garbage := f.blob("garbage")
	f.write("sessions/still.jsonl", lineWith(ref("x")))
	f.write("sessions/edited.jsonl", lineWith(ref("x")))
	require.Eventually(t, func() bool {
		stamp, err := f.store.Sessions().Stamp("edited.jsonl")
		return err == nil && stamp.Settled()
	}, time.Minute, 10*time.Millisecond)
	s := f.plan()
	before, err := os.Stat(f.path("sessions/edited.jsonl"))
	require.NoError(t, err)
	f.write("sessions/edited.jsonl", lineWith(ref("a")))
	require.NoError(t, os.Chtimes(f.path("sessions/edited.jsonl"), time.Time{}, before.ModTime()))

	assert.Equal(t, []string{garbage}, f.apply(s, func(op, path string) error {
		assert.NotEqual(t, "open sessions/still.jsonl", op+" "+path)
		return nil
	}))
}

func TestSweepLetsWritersThroughBetweenRounds(t *testing.T) {
	f := newFixture(t)
	f.blob("a")
	f.blob("b")
	f.file("made-first", "so that the sweep need not create files/")
	opens := 0
	removed := f.apply(f.plan(), func(op, path string) error {
		if op == "remove" {
			time.Sleep(10 * roundTime)
		} else if op == "open" && path == stateDir {
			opens++
		}
		return nil
	})
	assert.Len(t, removed, 2)
	assert.Equal(t, 2*2+1, opens, "each of two rounds lists the directory twice, and they share a descriptor for its lock")
}

func TestSweepOfFiles(t *testing.T) {
	f := newFixture(t)
	f.file("kept.jsonl", imageLine("kept"))
	f.file("open.jsonl", imageLine("open"))
	tree, closed := f.file("closed.jsonl", imageLine("closed"))
	require.NoError(t, closed.Close())
	require.NoError(t, tree.Root().Rename(t.Context(), "kept.jsonl", tree.Root(), "renamed", store.NoReplace))
	require.NoError(t, tree.Root().Unlink(t.Context(), "open.jsonl", nil))
	require.NoError(t, tree.Root().Unlink(t.Context(), "closed.jsonl", nil))
	f.session("s", imageLine("closed"))
	assert.ElementsMatch(t, []string{f.blob("kept"), repo.FileBlobsDir + "/" + hashOf("closed")}, f.apply(f.plan(), nil))
}

func TestACompressedCopyOfASessionKeepsItsBlobs(t *testing.T) {
	f := newFixture(t)
	f.blob("a")
	_, file := f.file("copy.jsonl", strings.Repeat(lineWith(ref("b")), 200)+lineWith(ref("a"))+strings.Repeat(lineWith(ref("c")), 200))
	require.NoError(t, file.CompressNew(t.Context()))
	require.Equal(t, store.FormatVersion, f.store.Format())
	sweep, err := PlanSweep(f.Context(), f.open(store.Options{ReadOnly: true}), 0, 0)
	require.NoError(t, err)
	assert.Empty(t, sweep.Garbage)
}

func TestATrashedCopyOfASessionKeepsItsBlobs(t *testing.T) {
	f := newFixture(t)
	blob := f.blob("a")
	_, file := f.file("copy.jsonl", lineWith(ref("a")))
	require.NoError(t, file.Close())
	require.NoError(t, f.repo.Trash.Remove(t.Context(), "files/copy.jsonl"))
	sweep, err := PlanSweep(t.Context(), f.readOnly(), 0, time.Hour)
	require.NoError(t, err)
	assert.Empty(t, sweep.Garbage)
	assert.Equal(t, []string{blob}, paths(f.plan().Garbage), "it goes with the trash")
}

func TestAnUnreadableOrdinaryFileInTheTrashDoesNotStopASweep(t *testing.T) {
	f := newFixture(t)
	f.file("private", "text that its owner may not read")
	require.NoError(t, os.Chmod(f.path(filesDir+"/private"), 0))
	require.NoError(t, f.repo.Trash.Remove(t.Context(), "files/private"))
	asUser := f.open(store.Options{ReadOnly: true, Intercept: func(op, path string) error {
		if op == "open" && strings.HasSuffix(path, "/private") { // root could open it
			return os.ErrPermission
		}
		return nil
	}})
	_, err := PlanSweep(t.Context(), asUser, 0, time.Hour)
	require.NoError(t, err)
	report, err := Check(t.Context(), asUser, nil)
	require.NoError(t, err)
	assert.Empty(t, report.Findings)
}
