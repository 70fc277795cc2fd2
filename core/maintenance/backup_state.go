package maintenance

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"agentfs/core/internal/discard"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// Files in .agentfs/. A store and its backups have one id, so a store that was
// brought back from a backup goes on updating it.
const (
	idFile       = "id"
	backupMark   = "backup.lock"
	manifestFile = "backup.json"
	inUseMark    = "backup.in-use"
)

// ErrInUse is Backup's refusal to overwrite a store that was brought back from a backup.
var ErrInUse = errors.New("it was a backup, but has been mounted for writing or added to since, so it may hold newer work")

// NoteUse records that a store is being worked in, if it is a backup or a copy of one.
func NoteUse(st *store.Store) {
	if _, err := st.State().Stamp(backupMark); err == nil {
		if mark, err := st.State().OpenFile(inUseMark, os.O_WRONLY|os.O_CREATE); err == nil { // not if it is read-only
			_ = mark.Close()
		}
	}
}

// open prepares the second store, and keeps other backups out of it until release.
func (b *backup) open(dir string, force bool) (release func(), err error) {
	if err := checkApart(b.from.Path(), dir); err != nil {
		return nil, err
	}
	id, err := storeID(b.from)
	if err != nil {
		return nil, err
	}
	if err := checkTarget(dir, id, b.from.Path()); err != nil {
		return nil, err
	}
	inUse := filepath.Join(dir, stateDir, inUseMark)
	if _, err := os.Stat(inUse); err == nil && !force {
		return nil, fmt.Errorf("%s: %w", dir, ErrInUse)
	} else if err == nil {
		if err := os.Remove(inUse); err != nil {
			return nil, err
		}
	}
	// The mark comes first, so that a run which is cut short leaves a backup.
	if err := os.MkdirAll(filepath.Join(dir, stateDir), 0o700); err != nil {
		return nil, err
	}
	mark, err := os.OpenFile(filepath.Join(dir, stateDir, backupMark), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if locked, _ := (&store.File{File: mark}).TryLock(store.Exclusive); !locked {
		return nil, errors.Join(fmt.Errorf("another backup to %s is running", dir), mark.Close())
	}
	if b.to, err = store.Open(dir, store.Options{Log: b.from.Log()}); err != nil {
		return nil, errors.Join(err, mark.Close())
	}
	release = func() { _, _ = b.to.Close(), mark.Close() }
	if _, missing := b.to.State().Stamp(idFile); missing != nil {
		if err := b.to.State().WriteFile(idFile, []byte(id), store.NoReplace); err != nil {
			release()
			return nil, err
		}
	}
	b.removeLeftovers()
	b.ctx, b.manifest = discard.Lossless(b.ctx), &manifest{Files: map[string]copyRecord{}}
	if data, err := b.to.State().ReadFile(manifestFile); err == nil {
		_ = json.Unmarshal(data, b.manifest) // without it, everything is copied again
	}
	return release, nil
}

// removeLeftovers removes the temporary files of a run that was killed.
func (b *backup) removeLeftovers() {
	unlockStore, err := b.to.LockExclusive(b.ctx) // a mount of the backup may be writing one
	if err != nil {
		return
	}
	defer unlockStore()
	for _, dir := range []*store.Dir{b.to.Root(), b.to.Blobs(), b.to.State()} {
		entries, _ := dir.ReadDir(".")
		for _, e := range entries {
			if store.IsTemp(e.Name) {
				_ = dir.Remove(e.Name)
			}
		}
	}
}

// storeID returns the store's id, and gives it one if it has none. One that cannot
// be written to is known by its path.
func storeID(st *store.Store) (string, error) {
	id, err := st.State().ReadFile(idFile)
	if !gone(err) {
		return string(id), err
	}
	if _, err := st.State().Stamp("."); err == nil {
		if writable, err := store.Open(st.Path(), store.Options{}); err == nil {
			defer writable.Close()
			if err := writable.State().WriteFile(idFile, []byte(rand.Text()+"\n"), store.NoReplace); err == nil || errors.Is(err, fs.ErrExist) {
				return storeID(st)
			}
		}
	}
	return st.Path(), nil
}

func checkApart(original, dir string) error {
	var paths []string
	for _, name := range []string{original, dir} {
		abs, err := filepath.Abs(name)
		if err != nil {
			return err
		}
		for rest := ""; ; abs, rest = filepath.Dir(abs), filepath.Join(filepath.Base(abs), rest) {
			if resolved, err := filepath.EvalSymlinks(abs); err == nil {
				paths = append(paths, filepath.Join(resolved, rest))
				break
			}
		}
	}
	if within(paths[1], paths[0]) {
		return fmt.Errorf("%s is in the store itself", dir)
	}
	return nil
}

// checkTarget accepts a directory that is missing, empty, or a backup of this store.
func checkTarget(dir, id, original string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !gone(err) {
		return err
	}
	// A new disk has lost+found, and a first run may have been killed at once.
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool {
		inner, err := os.ReadDir(filepath.Join(dir, e.Name()))
		return e.Name() == "lost+found" || e.Name() == ".DS_Store" || e.Name() == stateDir && err == nil && len(inner) == 0
	})
	if len(entries) == 0 {
		return nil
	}
	if _, err := os.Stat(filepath.Join(dir, stateDir, backupMark)); err != nil {
		return fmt.Errorf("%s holds something else than a backup: give an empty or a new directory", dir)
	}
	theirs, err := os.ReadFile(filepath.Join(dir, stateDir, idFile))
	if err == nil && string(theirs) != id && string(theirs) != original {
		return fmt.Errorf("%s is the backup of another store", dir)
	}
	return nil
}

// manifest says what state of the original each file of the backup was copied from.
type manifest struct {
	Files   map[string]copyRecord `json:"files"`
	changed bool
}

type copyRecord struct {
	// Original is its inode, size, mtime and ctime, and Copy its size and mtime.
	Original [4]int64 `json:"original"`
	Copy     [2]int64 `json:"copy"`
}

func recordOf(original, copied store.Stamp) copyRecord {
	return copyRecord{[4]int64{int64(original.Inode), original.Size, original.Modified, original.Changed}, [2]int64{copied.Size, copied.Modified}}
}

func (m *manifest) matches(e transcript.Entry, copied store.Stamp) bool {
	return m.Files[e.StoredPath] == recordOf(e.Stamp, copied)
}

func (m *manifest) record(name string, original, copied store.Stamp) {
	m.Files[name], m.changed = recordOf(original, copied), true
}

func (m *manifest) forget(name string) {
	delete(m.Files, name)
	m.changed = true
}

// finish saves what was done, also after a failure, so that the next run goes on from there.
func (b *backup) finish() error {
	if err := b.syncDirs(); err != nil || !b.manifest.changed {
		return err
	}
	temp, err := b.to.State().CreateTemp(".")
	if err != nil {
		return err
	}
	defer temp.Discard()
	if err := json.NewEncoder(temp).Encode(b.manifest); err != nil {
		return err
	}
	return b.to.State().Rename(temp.Name(), manifestFile)
}
