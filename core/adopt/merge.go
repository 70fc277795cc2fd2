package adopt

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"agentfs/core/files"
	"agentfs/core/internal/staging"
	"agentfs/core/store"
)

// merger is the one way in which plain files get into a top directory of files/.
// It loses nothing that is there, can be killed and repeated, and may run beside
// agents and other mergers, also on other machines. It is safe for concurrent use.
type merger struct {
	st   *store.Store
	tree *files.Tree
	top  string
	// dryRun only finds out what would happen.
	dryRun bool
	// takeNames gives a name to the source's version rather than the store's, for
	// a source whose agent is about to see the store in its place.
	takeNames bool
	// compress raises the store to format 2.
	compress bool

	mu            sync.Mutex        // guards the rest
	dirs          map[string]string // from a source's directory to its path in the tree
	altered       map[string]bool   // source directories whose copy was created or made writable
	unsynced      map[string]bool   // paths in the tree
	staging       string
	removeStaging func()
}

func newMerger(st *store.Store, tree *files.Tree, top string) *merger {
	return &merger{st: st, tree: tree, top: top, dirs: map[string]string{}, altered: map[string]bool{}, unsynced: map[string]bool{}}
}

func (m *merger) close() {
	if m.removeStaging != nil {
		m.removeStaging()
	}
}

// mark makes the top directory exist and have an origin, and counts a merge if told to.
func (m *merger) mark(ctx context.Context, count bool) (store.Origin, error) {
	if _, err := m.dir("."); err != nil {
		return store.Origin{}, err
	}
	if origin, err := m.st.Origin(m.top); err == nil && !count {
		return origin, nil
	}
	unlock, err := staging.Lock(ctx, m.st, "origin "+m.top)
	if err != nil {
		return store.Origin{}, err
	}
	defer unlock()
	origin, _ := m.st.Origin(m.top) // a damaged one is replaced, and only costs a comparison
	origin.ID, origin.Merges = cmp.Or(origin.ID, rand.Text()), origin.Merges+1
	return origin, m.st.SetOrigin(m.top, origin)
}

// secondName returns the nth name for something that cannot have its own. It
// keeps the extension, and is no name that an agent takes for one of its sessions.
func secondName(name string, n int) string {
	if n == 0 {
		return name
	}
	dir, base := path.Split(name)
	ext := path.Ext(base)
	if i := strings.Index(base, ".jsonl."); i >= 0 { // a compressed transcript
		ext = base[i:]
	}
	if ext == base || len(ext) > 20 {
		ext = ""
	}
	stem, suffix := strings.TrimSuffix(base, ext), fmt.Sprintf(".conflict-%d%s", n, ext)
	if longest := unix.NAME_MAX - len(suffix); len(stem) > longest {
		stem = strings.ToValidUTF8(stem[:longest], "")
	}
	return dir + stem + suffix
}

// pathOf returns the path in the tree for a source's name, whose directory it makes.
func (m *merger) pathOf(name string) (string, error) {
	dir, err := m.dir(path.Dir(name))
	return path.Join(dir, path.Base(name)), err
}

// dir makes a source's directory exist in the tree and be writable, and returns its path.
func (m *merger) dir(name string) (string, error) {
	m.mu.Lock()
	stored, known := m.dirs[name]
	m.mu.Unlock()
	if known {
		return stored, nil
	}
	first := m.top
	if name != "." {
		var err error
		if first, err = m.pathOf(name); err != nil {
			return "", err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for n := 0; ; n++ {
		stored = secondName(first, n)
		info, err := m.tree.Stat(stored)
		switch missing := errors.Is(err, fs.ErrNotExist); {
		case missing && m.dryRun:
			err = nil
		case missing:
			if err = m.tree.Mkdir(stored, 0o700); errors.Is(err, fs.ErrExist) {
				n--
				continue
			}
			m.altered[name], m.unsynced[path.Dir(stored)] = true, true
		case err != nil:
		case info.Type() != unix.S_IFDIR && name == ".":
			err = fmt.Errorf("files/%s is not a directory", m.top)
		case info.Type() != unix.S_IFDIR:
			continue
		case info.Mode&0o700 != 0o700 && !m.dryRun:
			err, m.altered[name] = m.tree.SetAttr(stored, files.Change{Mode: new(info.Mode | 0o700)}), true
		}
		if err == nil {
			m.dirs[name] = stored
		}
		return stored, err
	}
}

// tempPath returns an unused path in the tree for a file that will be called name.
func (m *merger) tempPath(ctx context.Context, name string) (_ string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.staging == "" {
		if m.staging, m.removeStaging, err = staging.Create(ctx, m.st); err != nil {
			return "", err
		}
	}
	temp := path.Join(m.staging, rand.Text())
	if files.IsTranscriptName(name) { // the name at creation decides a file's kind
		temp += ".jsonl"
	}
	return temp, nil
}

// named notes that a path in the tree has been given to a file.
func (m *merger) named(stored string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unsynced[path.Dir(stored)] = true
}

// sync puts the new names on the disk. Their files already are.
func (m *merger) sync() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for dir := range maps.Keys(m.unsynced) {
		if err := m.tree.SyncDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		delete(m.unsynced, dir)
	}
	return nil
}

// setAttributes gives a path in the tree a source's owner, mode and times.
func (m *merger) setAttributes(stored string, a attributes) error {
	// Only root can give a file away, and others only to their own groups.
	_ = m.tree.SetAttr(stored, files.Change{UID: &a.UID, GID: &a.GID})
	change := files.Change{Atime: a.Atime, Mtime: a.Mtime}
	if a.Mode&unix.S_IFMT != unix.S_IFLNK {
		change.Mode = &a.Mode
	}
	return m.tree.SetAttr(stored, change)
}
