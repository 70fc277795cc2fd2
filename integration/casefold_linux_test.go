package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/hanwen/go-fuse/v2/fuse/nodefs"
	"github.com/hanwen/go-fuse/v2/fuse/pathfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// foldingFS is a directory that keeps the case of names and ignores it, like APFS.
type foldingFS struct {
	pathfs.FileSystem
	root string
}

// fold spells each element that exists as the directory does.
func (f foldingFS) fold(name string) (stored string) {
	if _, err := os.Lstat(filepath.Join(f.root, name)); err == nil {
		return name
	}
	for part := range strings.SplitSeq(name, "/") {
		entries, _ := os.ReadDir(filepath.Join(f.root, stored))
		for _, e := range entries {
			if strings.EqualFold(e.Name(), part) {
				part = e.Name()
			}
		}
		stored = filepath.Join(stored, part)
	}
	return stored
}

func (f foldingFS) GetAttr(name string, c *fuse.Context) (*fuse.Attr, fuse.Status) {
	return f.FileSystem.GetAttr(f.fold(name), c)
}

func (f foldingFS) Open(name string, flags uint32, c *fuse.Context) (nodefs.File, fuse.Status) {
	return f.FileSystem.Open(f.fold(name), flags, c)
}

func (f foldingFS) Create(name string, flags, mode uint32, c *fuse.Context) (nodefs.File, fuse.Status) {
	return f.FileSystem.Create(f.fold(name), flags, mode, c)
}

func (f foldingFS) OpenDir(name string, c *fuse.Context) ([]fuse.DirEntry, fuse.Status) {
	return f.FileSystem.OpenDir(f.fold(name), c)
}

func (f foldingFS) Mkdir(name string, mode uint32, c *fuse.Context) fuse.Status {
	return f.FileSystem.Mkdir(f.fold(name), mode, c)
}

func (f foldingFS) Rename(from, to string, c *fuse.Context) fuse.Status {
	return f.FileSystem.Rename(f.fold(from), f.fold(to), c)
}

func (f foldingFS) Link(from, to string, c *fuse.Context) fuse.Status {
	return f.FileSystem.Link(f.fold(from), f.fold(to), c)
}

func (f foldingFS) Symlink(target, name string, c *fuse.Context) fuse.Status {
	return f.FileSystem.Symlink(target, f.fold(name), c)
}

func (f foldingFS) Readlink(name string, c *fuse.Context) (string, fuse.Status) {
	return f.FileSystem.Readlink(f.fold(name), c)
}

func (f foldingFS) Unlink(name string, c *fuse.Context) fuse.Status {
	return f.FileSystem.Unlink(f.fold(name), c)
}

func (f foldingFS) Rmdir(name string, c *fuse.Context) fuse.Status {
	return f.FileSystem.Rmdir(f.fold(name), c)
}

func (f foldingFS) Truncate(name string, size uint64, c *fuse.Context) fuse.Status {
	return f.FileSystem.Truncate(f.fold(name), size, c)
}

func (f foldingFS) Chmod(name string, mode uint32, c *fuse.Context) fuse.Status {
	return f.FileSystem.Chmod(f.fold(name), mode, c)
}

func (f foldingFS) Utimens(name string, atime, mtime *time.Time, c *fuse.Context) fuse.Status {
	return f.FileSystem.Utimens(f.fold(name), atime, mtime, c)
}

// caseFoldingDir returns an empty directory on a file system that ignores case.
func caseFoldingDir(t *testing.T) string {
	root, dir := t.TempDir(), t.TempDir()
	nodes := pathfs.NewPathNodeFs(foldingFS{pathfs.NewLoopbackFileSystem(root), root}, nil)
	server, _, err := nodefs.Mount(dir, nodes.Root(), &fuse.MountOptions{DisableXAttrs: true}, &nodefs.Options{})
	require.NoError(t, err)
	go server.Serve()
	require.NoError(t, server.WaitMount())
	t.Cleanup(func() { assert.NoError(t, server.Unmount()) })
	return dir
}

func TestNamesThatDifferOnlyInCase(t *testing.T) {
	m := harness.Mount(t, harness.Options{Store: filepath.Join(caseFoldingDir(t), "store")})
	m.Sh(`test -d "$STORE/SESSIONS"`)

	m.Sh(`for id in Demo demo; do
		mkdir sessions/$id; echo "{\"id\":\"$id\"}" > sessions/$id/session.jsonl; echo $id > sessions/$id/agent/Out.md
	done`)
	const both = `{"id":"Demo"}` + "\nDemo\n" + `{"id":"demo"}` + "\ndemo\n"
	const read = `cat sessions/{Demo,demo}/{session.jsonl,agent/Out.md}`
	assert.Equal(t, both, m.Sh(read))
	assert.Equal(t, both, m.Sh(`rm -r sessions/Demo sessions/demo; agentfs undelete sessions/Demo >&2; agentfs undelete sessions/demo >&2; sleep 0.3; `+read))

	for _, dir := range []string{"sessions/demo/agent", "agent"} {
		start := "cd " + dir + "; "
		m.Sh(start + `echo 1 > Plan.md; echo 2 > Plan.jsonl; echo 3 > other.md`)
		for _, write := range []string{`echo x > plan.md`, `echo x >> PLAN.jsonl`, `mv other.md plan.md`, `cp other.md plan.jsonl`} {
			assert.Contains(t, m.ShFails(start+write), "Operation not permitted")
		}
		assert.Contains(t, m.ShFails(start+`cat plan.md`), "No such file")
		assert.Contains(t, m.ShFails(start+`rm plan.md`), "No such file")
		assert.Equal(t, "1\n2\n3\n", m.Sh(start+`cat Plan.md Plan.jsonl other.md; rm Plan.md Plan.jsonl other.md`))
	}
	assert.Contains(t, m.Log(), "the store's disk ignores case")

	m.Sh(`agentfs move demo /w/Shop; agentfs move demo /w/shop; grep -q '"cwd":"/w/shop"' sessions/demo/session.jsonl`)
}

func TestABackupOnADiskThatIgnoresCaseNamesWhatItCannotHold(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	backup := filepath.Join(caseFoldingDir(t), "backup")
	m.Sh(`echo 1 > agent/Plan.md; echo 2 > agent/plan.md`)
	result := m.TryCLI("backup", backup)
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stdout+result.Stderr, `cannot hold "plan.md" beside "Plan.md"`)
	assert.Equal(t, "1\n", contentOf(t, filepath.Join(backup, "agent", "Plan.md")))

	m.Sh(`rm agent/Plan.md`)
	m.TryCLI("backup", backup) // this run may still meet the old name, before it goes to the trash
	m.CLI("backup", backup)
	assert.Equal(t, "2\n", contentOf(t, filepath.Join(backup, "agent", "plan.md")))
}
