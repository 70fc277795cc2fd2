package adopt

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agentfs/core/adopt/internal/merge"
	"agentfs/core/agents"
	"agentfs/core/files"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

type Tally = merge.Tally

// machine is a home with a store, and no agent's variable.
type machine struct {
	t           *testing.T
	home, store string
	warnings    []string
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, home: store.RealPath(t.TempDir()), store: filepath.Join(store.RealPath(t.TempDir()), "store")}
	for _, a := range agents.All {
		t.Setenv(a.Variable, "")
	}
	t.Setenv("PI_CODING_AGENT_SESSION_DIR", "")
	t.Setenv("XDG_STATE_HOME", "")
	return m.use()
}

// another returns a second machine that shares the store.
func (m *machine) another() *machine {
	return (&machine{t: m.t, home: store.RealPath(m.t.TempDir()), store: m.store}).use()
}

func (m *machine) use() *machine {
	m.t.Setenv("HOME", m.home)
	return m
}

func (m *machine) path(name string) string { return filepath.Join(m.home, name) }

func (m *machine) write(name, text string) {
	m.t.Helper()
	require.NoError(m.t, os.MkdirAll(filepath.Dir(m.path(name)), 0o700))
	require.NoError(m.t, os.WriteFile(m.path(name), []byte(text), 0o600))
}

func (m *machine) options() ImportOptions {
	return ImportOptions{Options: Options{
		MountAt:  func(string) Mount { return Mount{} },
		Reload:   func(string) error { return nil },
		Progress: func(int64, int64) {},
		Warn:     func(message string) { m.warnings = append(m.warnings, message) },
	}}
}

// importWith imports the first directory that arg stands for.
func (m *machine) importWith(arg string, opts ImportOptions) Imported {
	m.t.Helper()
	m.use()
	dirs, err := ImportDirs([]string{arg}, opts.Warn)
	require.NoError(m.t, err)
	result, err := Import(m.t.Context(), m.store, dirs[0], opts)
	require.NoError(m.t, err)
	return result
}

func (m *machine) importClaude() Tally {
	m.t.Helper()
	return m.importWith("claude", m.options()).Tally
}

func (m *machine) tree() *files.Tree { return m.open().tree }

func (m *machine) open() openStore {
	m.t.Helper()
	st, err := open(m.store, false)
	require.NoError(m.t, err)
	m.t.Cleanup(func() { _ = st.Close() })
	return st
}

// stored returns the content of each regular file below a directory of files/.
func (m *machine) stored(top string) map[string]string {
	m.t.Helper()
	src := m.open().top(m.t.Context(), top)
	all, err := merge.Scan(src)
	require.NoError(m.t, err)
	found := map[string]string{}
	for _, it := range all.Files {
		if it.Type() == unix.S_IFREG {
			f, err := src.Open(it.Name(), os.O_RDONLY)
			require.NoError(m.t, err)
			data, err := io.ReadAll(io.NewSectionReader(f, 0, it.Size))
			require.NoError(m.t, err)
			require.NoError(m.t, f.Close())
			for _, name := range it.Names {
				found[name] = string(data)
			}
		}
	}
	return found
}

func (m *machine) appendStored(name, text string) {
	m.t.Helper()
	f, _, err := m.tree().Root().OpenChild(m.t.Context(), name, os.O_RDWR|os.O_CREATE, 0o600)
	require.NoError(m.t, err)
	defer f.Close()
	_, err = f.Pwrite(m.t.Context(), []byte(text), transcript.End)
	require.NoError(m.t, err)
}
