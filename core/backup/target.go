package backup

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"agentfs/core/repo"
	"agentfs/core/store"
)

// Files in the state directory. A store and its backups have one id, so a store that
// was brought back from a backup goes on updating it.
const (
	idFile       = "id"
	manifestFile = "backup.json"
)

// ErrInUse is the refusal to overwrite a backup that has been put to use.
var ErrInUse = errors.New("it was a backup, but has been written to or mounted for writing since, so it may hold newer work")

// open prepares the backup, and keeps other runs out of it until release.
func (r *run) open(dir string) (release func(), _ error) {
	id, err := storeID(r.from.Store)
	if err != nil {
		return nil, err
	}
	state := filepath.Join(dir, stateDir)
	r.manifest.load(state)
	if err := r.checkTarget(dir, id); err != nil {
		return nil, err
	}
	// The mark comes first, so that a run which is cut short leaves a backup.
	if err := os.MkdirAll(state, 0o700); err != nil {
		return nil, err
	}
	mark, err := os.OpenFile(filepath.Join(state, store.BackupMark), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if locked, _ := (&store.File{File: mark}).TryLock(store.Exclusive); !locked {
		return nil, errors.Join(fmt.Errorf("another backup to %s is running", dir), mark.Close())
	}
	r.to, err = repo.Open(dir, store.Options{Maintenance: true, Log: r.from.Store.Log()})
	if err != nil {
		return nil, errors.Join(err, mark.Close())
	}
	release = func() { _ = errors.Join(r.to.Close(), mark.Close()) }
	if err := r.prepare(id); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// checkTarget accepts a directory that is missing, empty, or a backup of this store.
func (r *run) checkTarget(dir, id string) error {
	if store.Within(store.RealPath(dir), store.RealPath(r.from.Store.Path())) {
		return fmt.Errorf("%s is in the store itself", dir)
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !isGone(err) {
		return err
	}
	// A new disk has lost+found, and a first run may have been killed at once.
	state := filepath.Join(dir, stateDir)
	inState, _ := os.ReadDir(state)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool {
		return e.Name() == "lost+found" || e.Name() == ".DS_Store" || e.Name()+"/" == stateDir && len(inState) == 0
	})
	has := func(name string) bool {
		return slices.ContainsFunc(inState, func(e os.DirEntry) bool { return e.Name() == name })
	}
	theirs, _ := os.ReadFile(filepath.Join(state, idFile))
	switch {
	case len(entries) > 0 && !has(store.BackupMark):
		return fmt.Errorf("%s holds something other than a backup: give an empty or a new directory", dir)
	case has(idFile) && string(theirs) != id && string(theirs) != r.from.Store.Path() && !r.manifest.describes(r.from.Store):
		return fmt.Errorf("%s is the backup of another store", dir)
	case has(store.InUseMark) && !r.Force:
		return fmt.Errorf("%s: %w", dir, ErrInUse)
	}
	return nil
}

func (r *run) prepare(id string) (err error) {
	st := r.to.Store
	if r.fromFiles, err = r.from.Files(); err != nil {
		return err
	}
	if r.toFiles, err = r.to.Files(); err != nil {
		return err
	}
	// The mark stays while a mount of the backup could go on writing.
	if mark, err := st.State().Open(store.InUseMark); err == nil {
		if locked, _ := mark.TryLock(store.Exclusive); locked {
			_ = st.State().Remove(store.InUseMark) // or the next run needs Force too
		}
		_ = mark.Close()
	}
	if has, _ := st.State().ReadFile(idFile); string(has) != id {
		if err := st.State().WriteFile(idFile, []byte(id), store.Replace); err != nil {
			return err
		}
	}
	if err := errors.Join(st.Root().MkdirAll(repo.FileBlobsDir), st.Root().SyncUp(repo.FileBlobsDir)); err != nil {
		return err
	}
	return r.removeLeftovers()
}

// removeLeftovers removes the temporary files of a run that was killed.
func (r *run) removeLeftovers() error {
	st := r.to.Store
	unlock, err := st.LockExclusive(r.ctx) // a mount of the backup may be writing one
	if err != nil {
		return err
	}
	defer unlock()
	for _, dir := range []*store.Dir{st.Root(), st.Blobs(), st.Sessions(), st.State()} {
		entries, _ := dir.ReadDir(".")
		for _, e := range entries {
			if store.IsTemp(e.Name) {
				_ = dir.Remove(e.Name)
			}
		}
	}
	return nil
}

// storeID returns the store's id, and durably gives it one if it has none. A store
// that cannot be written to is known by its path.
func storeID(st *store.Store) (string, error) {
	id, err := st.State().ReadFile(idFile)
	if !isGone(err) {
		return string(id), err
	}
	state, err := store.OpenDir(st.State().Path("."))
	if err != nil {
		return st.Path(), nil
	}
	defer state.Close()
	if err := state.WriteFile(idFile, []byte(rand.Text()+"\n"), store.NoReplace); err != nil && !errors.Is(err, fs.ErrExist) {
		return st.Path(), nil
	}
	return storeID(st)
}

// manifest says what state of the original each file of the backup was copied from.
type manifest struct {
	Files map[string]copyRecord `json:"files"`
	// Trashed has the time of a file's newest version in the original's trash when it was
	// copied, in Unix nanoseconds. That version explains no later change.
	Trashed map[string]int64 `json:"trashed"`
}

type copyRecord struct {
	// Original is its inode, size, mtime and ctime, and Copy its size and mtime.
	Original [4]int64 `json:"original"`
	Copy     [2]int64 `json:"copy"`
}

func recordOf(original, copied store.Stamp) copyRecord {
	return copyRecord{
		Original: [4]int64{int64(original.Inode), original.Size, original.Modified, original.Changed},
		Copy:     [2]int64{copied.Size, copied.Modified},
	}
}

// load ignores errors: without a manifest, everything is copied again.
func (m *manifest) load(state string) {
	data, _ := os.ReadFile(filepath.Join(state, manifestFile))
	if json.Unmarshal(data, m) != nil || m.Files == nil {
		m.Files = map[string]copyRecord{}
	}
	if m.Trashed == nil {
		m.Trashed = map[string]int64{}
	}
}

// describes reports whether st still has one of the very files that were copied, so
// that it is the original even if it has lost its id.
func (m *manifest) describes(st *store.Store) bool {
	for stored, record := range m.Files {
		if stamp, err := st.Stamp(stored); err == nil && recordOf(stamp, stamp).Original == record.Original {
			return true
		}
	}
	return false
}

// saveManifest first makes the names that it lists last.
func (r *run) saveManifest() error {
	for stored := range r.dirtyDirs {
		dir, name := r.to.Store.Resolve(stored)
		if err := dir.SyncUp(name); err != nil && !isGone(err) {
			return err
		}
	}
	data, err := json.Marshal(r.manifest)
	if err != nil || r.report.Copied+r.report.Trashed == 0 {
		return err
	}
	return r.to.Store.State().WriteFile(manifestFile, data, store.Replace)
}
