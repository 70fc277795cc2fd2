package sessions_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// faultyStore holds the session "s", and fails the disk operations that it is told to.
type faultyStore struct {
	dir     string
	catalog *sessions.Catalog
	log     bytes.Buffer
	fails   func(op, path string) bool
}

func (f *faultyStore) open(t *testing.T) {
	st, err := store.Open(f.dir, store.Options{
		Log: slog.New(slog.NewTextHandler(&f.log, nil)),
		Intercept: func(op, path string) error {
			if f.fails != nil && f.fails(op, path) {
				return syscall.EIO
			}
			return nil
		},
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = st.Close() })
	f.catalog = sessions.NewCatalog(st, blobstore.New(st))
}

var variesByRun = regexp.MustCompile(`\d{4}-\d\d-\d\dT[-:.\d]+Z`)

// files returns what is in sessions/ once the catalog has looked at it.
func (f *faultyStore) files(t *testing.T) map[string]string {
	_, err := f.catalog.List()
	require.NoError(t, err)
	found, root := map[string]string{}, os.DirFS(f.dir+"/sessions")
	require.NoError(t, fs.WalkDir(root, ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		data, err := fs.ReadFile(root, name)
		found[variesByRun.ReplaceAllString(name, "T")] = variesByRun.ReplaceAllString(string(data), "T")
		return err
	}))
	return found
}

func newFaultyStore(t *testing.T) (*faultyStore, *sessions.Session) {
	f := &faultyStore{dir: t.TempDir()}
	f.open(t)
	s, err := f.catalog.New("s", "/from/here")
	require.NoError(t, err)
	h, err := s.Transcript().Open(context.Background(), os.O_WRONLY|os.O_APPEND)
	require.NoError(t, err)
	_, err = h.Pwrite(t.Context(), fmt.Appendf(nil, `{"content":[{"type":"image","data":"%s"}]}`+"\n", strings.Repeat("AAAA", 300)), transcript.End)
	require.NoError(t, err)
	require.NoError(t, h.Close())
	artifacts := f.dir + "/sessions/" + strings.TrimSuffix(s.File(), ".jsonl")
	require.NoError(t, os.MkdirAll(artifacts+"/sub", 0o700))
	require.NoError(t, os.WriteFile(artifacts+"/0.bash.log", []byte("log"), 0o600))
	require.NoError(t, os.WriteFile(artifacts+"/sub/note", []byte("note"), 0o600))
	return f, s
}

// faultOutcome is what an operation left when one of its steps failed.
type faultOutcome struct {
	err               error
	warnings          string
	before, got, want map[string]string
}

// failEachStep runs an operation once for each of its disk operations, with that
// one failing. With dies, so do all later ones, as if the process had been killed,
// and the outcome is what the next process finds.
func failEachStep(t *testing.T, dies bool, do func(*sessions.Session) error, check func(*testing.T, faultOutcome)) {
	f, s := newFaultyStore(t)
	before := f.files(t)
	require.NoError(t, do(s))
	want := f.files(t)
	require.NotEqual(t, before, want)

	failures := 0
	for step, failed := 0, "none yet"; failed != ""; step++ {
		f, s := newFaultyStore(t)
		seen := 0
		failed = ""
		f.fails = func(op, path string) bool {
			if seen++; seen-1 == step {
				failed = op + " " + path
				return true
			}
			return dies && failed != ""
		}
		err := do(s)
		if f.fails = nil; dies {
			f.open(t)
		}
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			t.Log("failed:", failed)
			got := f.files(t)
			// A temporary file that could not be removed is fsck's to find.
			if dies || strings.HasPrefix(failed, "remove") {
				maps.DeleteFunc(got, func(name, _ string) bool { return slices.ContainsFunc(strings.Split(name, "/"), store.IsTemp) })
			}
			check(t, faultOutcome{err, f.log.String(), before, got, want})
			if err != nil && !dies {
				require.NoError(t, do(s), "the second try")
				require.Equal(t, want, f.files(t))
			}
		})
		if err != nil {
			failures++
		}
	}
	require.Greater(t, failures, 10)
}

func TestMoveIsAllOrNothingAtEachStep(t *testing.T) {
	for _, cwd := range []string{"/to", "/from:here"} { // the second is in the same project
		for _, dies := range []bool{false, true} {
			t.Run(fmt.Sprint("dies=", dies), func(t *testing.T) {
				failEachStep(t, dies, func(s *sessions.Session) error { return s.Move(context.Background(), cwd) }, func(t *testing.T, o faultOutcome) {
					if o.err != nil {
						require.ErrorIs(t, o.err, syscall.EIO)
						o.want = o.before
					}
					require.Equal(t, o.want, o.got)
				})
			})
		}
	}
}

func TestForkIsAllOrNothingAtEachStep(t *testing.T) {
	fork := func(s *sessions.Session) error {
		_, err := s.Fork(context.Background(), "child")
		return err
	}
	for _, dies := range []bool{false, true} {
		t.Run(fmt.Sprint("dies=", dies), func(t *testing.T) {
			failEachStep(t, dies, fork, func(t *testing.T, o faultOutcome) {
				isCopy := func(name, _ string) bool { return strings.Contains(name, "_child/") }
				switch {
				case o.err != nil:
					require.ErrorIs(t, o.err, syscall.EIO)
					if o.want = o.before; dies { // copies with no session are fsck's to find
						maps.DeleteFunc(o.got, isCopy)
					}
				case !dies && strings.Contains(o.warnings, "artifact"):
					o.want = maps.Clone(o.want)
					maps.DeleteFunc(o.want, func(name, _ string) bool { return isCopy(name, "") && o.got[name] == "" })
				}
				require.Equal(t, o.want, o.got)
			})
		})
	}
}
