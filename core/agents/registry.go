package agents

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"agentfs/core/store"
)

// EntrySuffix follows a RegistryEntry's Key in the name of its file. The file is
// gob, which unlike JSON keeps any path as it is.
const EntrySuffix = ".entry"

// RegistryEntry says that a directory of this machine has been imported or adopted
// into a store. Entries are kept outside the store, which several machines may
// share. core/adopt writes them.
type RegistryEntry struct {
	// Store and Path are absolute, with links resolved. Name is the top directory
	// in files/, and Agent an agent's Name or "".
	Store, Path, Name, Agent string
	// Home is the agent's home, or "" if it is not known.
	Home string
	// Renamed says that the user chose Name.
	Renamed bool
	// Followed says that the daemon keeps the import current.
	Followed bool
	// Adopted says that the agent works in the store: through a mount on Path if
	// InPlace is set, and else through a link to files/Name in Mountpoint.
	Adopted, InPlace bool
	Mountpoint       string
	// Origin is the ID of the store.Origin that files/Name had then.
	Origin string
}

// Key identifies the entry in file names and locks.
func (e RegistryEntry) Key() string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(e.Store+"\x00"+e.Path+"\x00"+e.Name)))
}

// RegistryDir returns the directory with this machine's entries.
func RegistryDir() (string, error) {
	dir, err := expand(cmp.Or(os.Getenv("XDG_STATE_HOME"), "~/.local/state") + "/agentfs/sources")
	if err == nil && store.InOwnMount(dir) {
		return "", fmt.Errorf("%s is in the mount: set XDG_STATE_HOME to a directory outside it", dir)
	}
	return dir, err
}

// Registry returns this machine's entries, of all stores. With an error, it returns
// those that it could read.
func Registry() (entries []RegistryEntry, _ error) {
	dir, err := RegistryDir()
	if err != nil { // a user without a home has none
		return nil, nil
	}
	list, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range list {
		if !strings.HasSuffix(file.Name(), EntrySuffix) {
			continue
		}
		entry, readErr := readEntry(filepath.Join(dir, file.Name()))
		if readErr == nil {
			entries = append(entries, entry)
		}
		err = errors.Join(err, readErr)
	}
	return entries, err
}

func readEntry(path string) (entry RegistryEntry, _ error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return entry, err
	}
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&entry); err != nil {
		return entry, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return entry, nil
}
