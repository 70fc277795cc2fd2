// Package merge is the one way in which import, adopt and restore copy files: from a
// plain directory into a store, and back.
//
// A merge loses nothing that its target has. Each copy is read back and synced before
// it gets its name, so a merge can be killed and repeated. It may run beside agents
// and other merges, also on other machines.
//
// It may import core/files, core/redact, core/store, core/transcript and core/internal/staging.
package merge

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"agentfs/core/files"
)

// Merger merges files into one tree. It is safe for concurrent use.
type Merger struct {
	target Tree
	// DryRun only finds out what would happen.
	DryRun bool
	// TakeNames gives a name to the source's version rather than the target's. It is for
	// a source whose agent is about to see the target in its place.
	TakeNames bool

	mu       sync.Mutex        // guards the rest
	dirs     map[string]string // from a source's directory to its name in the target
	altered  map[string]bool   // source directories whose copy was created or made writable
	unsynced map[string]bool   // directories of the target
}

// Into returns a Merger for a target. The caller ends its use with RemoveTemps.
func Into(target Tree) *Merger {
	return &Merger{target: target, dirs: map[string]string{}, altered: map[string]bool{}, unsynced: map[string]bool{}}
}

// conflictName returns the nth name for a version that cannot have its own. It
// keeps the extension, and is no name that an agent takes for one of its sessions.
func conflictName(name string, n int) string {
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

// targetName returns the target's name for a source's name, whose directory it makes.
func (m *Merger) targetName(name string) (string, error) {
	if name == "." {
		return name, nil
	}
	dir, err := m.makeDir(path.Dir(name))
	return path.Join(dir, path.Base(name)), err
}

// makeDir makes a source's directory exist in the target and be writable, and returns its name there.
func (m *Merger) makeDir(name string) (string, error) {
	m.mu.Lock()
	dir, known := m.dirs[name]
	m.mu.Unlock()
	if known {
		return dir, nil
	}
	first, err := m.targetName(name)
	if err != nil {
		return "", err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for n := 0; ; n++ {
		dir = conflictName(first, n)
		info, err := m.target.Stat(dir)
		missing := errors.Is(err, fs.ErrNotExist)
		switch {
		case missing && m.DryRun:
			err = nil
		case missing:
			err = m.target.Mkdir(dir)
			if errors.Is(err, fs.ErrExist) { // another process made it: look again
				n--
				continue
			}
			m.altered[name] = true
			m.unsynced[path.Join(dir, "..")] = true
		case err != nil:
		case info.Type() != unix.S_IFDIR && name == ".":
			err = fmt.Errorf("%s is not a directory", m.target.Path(name))
		case info.Type() != unix.S_IFDIR, m.target.DiffersInCase(dir):
			continue
		case info.Mode&0o700 != 0o700 && !m.DryRun:
			err = m.target.SetAttr(dir, files.Change{Mode: new(info.Mode | 0o700)})
			m.altered[name] = true
		}
		if err == nil {
			m.dirs[name] = dir
		}
		return dir, err
	}
}

// lock returns the target's name for a source's file, and keeps other merges away from it.
func (m *Merger) lock(ctx context.Context, source string) (name string, unlock func(), err error) {
	name, err = m.targetName(source)
	if err != nil || m.DryRun {
		return name, func() {}, err
	}
	unlock, err = m.target.Lock(ctx, name)
	return name, unlock, err
}

// syncLater has Sync flush the directory of a name in the target.
func (m *Merger) syncLater(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unsynced[path.Dir(name)] = true
}

// Sync puts the new names on the disk. Their files already are.
func (m *Merger) Sync() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for dir := range m.unsynced {
		if err := m.target.SyncDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		delete(m.unsynced, dir)
	}
	return nil
}

// setAttributes gives a name in the target a source's owner, mode and times.
func (m *Merger) setAttributes(name string, from files.Info) error {
	// Only root can give a file away, and others only to their own groups.
	_ = m.target.SetAttr(name, files.Change{UID: &from.UID, GID: &from.GID})
	change := files.Change{Atime: from.Atime, Mtime: from.Mtime}
	if from.Type() != unix.S_IFLNK {
		change.Mode = &from.Mode
	}
	return m.target.SetAttr(name, change)
}
