package integration

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// screenshotLine returns a JSON line with the base64 of size bytes that depend on the seed.
func screenshotLine(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	prefix := []string{"", "data:image/png;base64,"}[size%2]
	return fmt.Appendf(nil, `{"type":"image","k%d":"%s%s"}`+"\n", seed, prefix, base64.StdEncoding.EncodeToString(data))
}

func transcriptLines(r *rand.Rand) (data []byte) {
	for range 1 + r.IntN(3) {
		data = append(data, screenshotLine(byte(r.IntN(3)), []int{10, 768, 825, 8100, 30_001, 200_000}[r.IntN(6)])...)
	}
	return data
}

// describeTree gives each name below root with all that POSIX says of it, but
// for its times and its inode number.
func describeTree(t *testing.T, root string) map[string]string {
	t.Helper()
	found, firstName := map[string]string{}, map[uint64]string{}
	require.NoError(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == root {
			return err
		}
		name, st := path[len(root)+1:], info.Sys().(*syscall.Stat_t)
		if found[name] = info.Mode().String(); info.IsDir() {
			return nil
		}
		if firstName[st.Ino] == "" {
			firstName[st.Ino] = name
		}
		target, _ := os.Readlink(path)
		var data []byte
		if target == "" {
			data, err = os.ReadFile(path)
		}
		found[name] += fmt.Sprintf(" size %d, inode of %s, to %q, %x", info.Size(), firstName[st.Ino], target, sha256.Sum256(data))
		return err
	}))
	return found
}

// modelSide is one of two directories that get the same operations.
type modelSide struct {
	root string
	open []*os.File
}

func (s *modelSide) closeAll() {
	for _, f := range s.open {
		_ = f.Close()
	}
	s.open = nil
}

// step does one operation, which r chooses, and returns what it could observe.
func (s *modelSide) step(r *rand.Rand, lookalike []byte) (what string, err error) {
	pick := func() string {
		return filepath.Join(s.root, []string{"", "", "d", "e"}[r.IntN(4)], []string{"a.jsonl", "b.jsonl", "c.jsonl", "plain"}[r.IntN(4)])
	}
	path, other := pick(), pick()
	switch op := r.IntN(24); op {
	case 0:
		return "unlink", syscall.Unlink(path)
	case 1, 2:
		return "rename", syscall.Rename(path, other)
	case 3:
		return "link", os.Link(path, other)
	case 4:
		return "mkdir", os.Mkdir(filepath.Join(s.root, "d"), 0o750)
	case 5:
		return "rename directory", syscall.Rename(filepath.Join(s.root, "d"), filepath.Join(s.root, "e"))
	case 6:
		return "chmod", os.Chmod(path, 0o600|fs.FileMode(r.IntN(0o100)))
	case 7:
		return "truncate by name", os.Truncate(path, r.Int64N(100_000))
	case 8:
		return "symlink", os.Symlink("a.jsonl", filepath.Join(filepath.Dir(path), "link"))
	case 9:
		return "write a stored form", os.WriteFile(path, lookalike, 0o644)
	case 10, 11, 12:
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|[]int{0, 0, os.O_APPEND, os.O_APPEND, os.O_EXCL, os.O_TRUNC}[r.IntN(6)], 0o644)
		if err == nil {
			if s.open = append(s.open, f); len(s.open) > 4 {
				err, s.open = s.open[0].Close(), s.open[1:]
			}
		}
		return "open", err
	}
	if len(s.open) == 0 {
		return "nothing", nil
	}
	return useHandle(r, s.open[r.IntN(len(s.open))])
}

func useHandle(r *rand.Rand, f *os.File) (what string, err error) {
	info, err := f.Stat()
	if err != nil {
		return "fstat", err
	}
	what, off := fmt.Sprintf("size %d, ", info.Size()), info.Size()
	switch r.IntN(8) {
	case 0:
		return what + "truncate", f.Truncate(r.Int64N(off + 5000))
	case 1:
		return what + "fsync", f.Sync()
	case 2, 3:
		off = r.Int64N(off + 5000)
	}
	data := transcriptLines(r)
	data = data[:[]int{len(data), len(data), r.IntN(len(data)), 9}[r.IntN(4)]]
	if _, err := f.Seek(off, io.SeekStart); err != nil {
		return what, err
	}
	for part := range slices.Chunk(data, []int{8 << 10, 10_001, 128 << 10, 2 << 20}[r.IntN(4)]) {
		if _, err := f.Write(part); err != nil {
			return what + "write", err
		}
	}
	back, err := io.ReadAll(io.NewSectionReader(f, max(0, off-100), int64(len(data))+200))
	return fmt.Sprintf("%swrite and read %x", what, sha256.Sum256(back)), err
}

func TestFilesMatchAPlainDirectory(t *testing.T) {
	harness.AlsoPortable(t)
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := harness.Mount(t, harness.Options{})
			require.NoError(t, os.WriteFile(m.Path("files/x.jsonl"), screenshotLine(1, 30_000), 0o600))
			lookalike, err := os.ReadFile(m.StorePath(".agentfs/files/x.jsonl"))
			require.NoError(t, err)
			require.False(t, bytes.Equal(lookalike, screenshotLine(1, 30_000)))
			require.NoError(t, os.Remove(m.Path("files/x.jsonl")))

			plain, mounted := &modelSide{root: m.Work}, &modelSide{root: m.Path("files")}
			defer plain.closeAll()
			defer mounted.closeAll()
			for step := range uint64(600) {
				var seen []string
				for _, side := range []*modelSide{plain, mounted} {
					what, err := side.step(rand.New(rand.NewPCG(seed, step)), lookalike)
					errno, _ := errors.AsType[syscall.Errno](err)
					seen = append(seen, fmt.Sprint(what, ": ", err != nil, errno))
				}
				require.Equal(t, seen[0], seen[1], "step %d", step)
				if step%100 == 99 {
					plain.closeAll()
					mounted.closeAll()
					m.Remount()
				}
				if step%20 == 19 {
					require.Equal(t, describeTree(t, plain.root), describeTree(t, mounted.root), "step %d", step)
				}
			}
		})
	}
}
