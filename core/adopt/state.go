package adopt

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"agentfs/core/store"
)

// What belongs to this machine is kept in $XDG_STATE_HOME/agentfs/sources, since
// several machines may share a store. Each source has up to three files there.
// They are gob, which unlike JSON keeps any file name as it is.
const (
	entrySuffix    = ".entry"    // an entry
	historySuffix  = ".merged"   // a mergeHistory
	skeletonSuffix = ".skeleton" // the directories that its Fallback has mirrored
)

// entry says that a directory of this machine has been merged into a store. For
// an adopted directory it is only the index: the record beside that has the facts.
type entry struct {
	Store, Path, Name, Agent string
	// Renamed says that the user chose Name.
	Renamed  bool
	Followed bool
}

func (e entry) key() string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(e.Store+"\x00"+e.Path+"\x00"+e.Name)))
}

func (e entry) dir() Dir { return Dir{e.Path, e.Name, e.Agent, true} }

func stateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Join(dir, "agentfs", "sources"), nil
	}
	return expand("~/.local/state/agentfs/sources")
}

// realPath returns an absolute path without links, or as much of that as can be had.
func realPath(path string) string {
	path, _ = filepath.Abs(path)
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return path
}

// entries returns this machine's entries, of all stores.
func entries() (all []entry, err error) {
	dir, err := stateDir()
	if err != nil { // a user without a home has none
		return nil, nil
	}
	list, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range list {
		if strings.HasSuffix(file.Name(), entrySuffix) {
			e, loadErr := loadState[entry](file.Name())
			if err = errors.Join(err, loadErr); loadErr == nil {
				all = append(all, e)
			}
		}
	}
	return all, err
}

func (e entry) save() error {
	if old, err := loadState[entry](e.key() + entrySuffix); err == nil && old == e {
		return nil
	}
	return saveState(e.key()+entrySuffix, e)
}

// mergeHistory is what the last merge of a source saw. Losing it costs a
// comparison of every file, and brings back what was removed from the store.
type mergeHistory struct {
	Origin store.Origin
	Files  map[string]merged
	Dirs   map[string]bool
}

func (e entry) history(st *store.Store) *mergeHistory {
	h, err := loadState[mergeHistory](e.key() + historySuffix)
	if err != nil || h.Files == nil {
		h.Files = map[string]merged{}
	}
	if now, _ := st.Origin(e.Name); now.ID != h.Origin.ID || now.Merges < h.Origin.Merges {
		h.forgetSource() // this is not the directory that the files went into
	}
	return &h
}

// forgetSource makes every file of the source count as changed.
func (h *mergeHistory) forgetSource() {
	h.Dirs = nil
	for name, m := range h.Files {
		m.Source = sourceStamp{}
		h.Files[name] = m
	}
}

func loadState[T any](name string) (value T, err error) {
	dir, err := stateDir()
	if err != nil {
		return value, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return value, err
	}
	defer root.Close()
	return load[T](root, name)
}

func saveState[T any](name string, value T) error {
	dir, err := stateDir()
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return save(root, name, value)
}

func load[T any](root *os.Root, name string) (value T, err error) {
	data, err := root.ReadFile(name)
	if err != nil {
		return value, err
	}
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&value); err != nil {
		return value, fmt.Errorf("%s is damaged: %w", filepath.Join(root.Name(), name), err)
	}
	return value, nil
}

// save replaces a file whole, on the disk.
func save[T any](root *os.Root, name string, value T) error {
	temp := name + "." + rand.Text()
	f, err := root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(gob.NewEncoder(f).Encode(value), f.Sync(), f.Close()); err == nil {
		err = root.Rename(temp, name)
	}
	if err != nil {
		_ = root.Remove(temp)
		return err
	}
	return syncIn(root, path.Dir(name))
}

func syncIn(root *os.Root, name string) error {
	f, err := root.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
