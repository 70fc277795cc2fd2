package adopt

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"agentfs/core/adopt/internal/merge"
	"agentfs/core/agents"
	"agentfs/core/internal/staging"
	"agentfs/core/store"
)

// Beside its agents.RegistryEntry, a source has up to two more files in the registry.
const (
	historySuffix  = ".merged"   // a merge.History
	skeletonSuffix = ".skeleton" // the directories that its Fallback has mirrored
)

// loadGob returns the zero value if the file is missing or damaged.
func loadGob[T any](e agents.RegistryEntry, suffix string) (value T) {
	dir, err := agents.RegistryDir()
	if err != nil {
		return value
	}
	data, _ := os.ReadFile(filepath.Join(dir, e.Key()+suffix))
	if gob.NewDecoder(bytes.NewReader(data)).Decode(&value) != nil {
		return *new(T)
	}
	return value
}

func saveGob[T any](e agents.RegistryEntry, suffix string, value T) error {
	dir, err := agents.RegistryDir()
	if err != nil {
		return err
	}
	var data bytes.Buffer
	if err := errors.Join(gob.NewEncoder(&data).Encode(value), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	return writeFile(filepath.Join(dir, e.Key()+suffix), data.Bytes())
}

func saveEntry(e agents.RegistryEntry) error {
	if loadGob[agents.RegistryEntry](e, agents.EntrySuffix) == e {
		return nil
	}
	return saveGob(e, agents.EntrySuffix, e)
}

// savedOr returns the registry's entry with the same key as e, or else e.
func savedOr(e agents.RegistryEntry) agents.RegistryEntry {
	if saved := loadGob[agents.RegistryEntry](e, agents.EntrySuffix); saved.Path != "" {
		return saved
	}
	return e
}

func adoptedEntry(path string) (agents.RegistryEntry, bool) {
	all, _ := agents.Registry() // Sources reports the error
	for _, e := range all {
		if e.Adopted && e.Path == path {
			return e, true
		}
	}
	return agents.RegistryEntry{}, false
}

// register notes that a source is adopted into a store, and into no other.
func register(storeDir string, s Source, origin string) error {
	e := savedOr(s.entry(storeDir))
	e.Adopted, e.Followed = true, false
	e.InPlace, e.Mountpoint, e.Origin = s.Kind == InPlace, s.Mountpoint, origin
	if old, _ := adoptedEntry(s.Path); old.Key() != e.Key() {
		if err := unregister(s.Path); err != nil {
			return err
		}
	}
	return saveEntry(e)
}

// unregister notes that the directory at path is not adopted.
func unregister(path string) (err error) {
	all, _ := agents.Registry() // Sources reports the error
	for _, e := range all {
		if e.Adopted && e.Path == path {
			e.Adopted = false
			err = errors.Join(err, saveEntry(e))
		}
	}
	return err
}

// entryAt returns a new entry for dir, whose real path is path.
func (d Dir) entryAt(storeDir, path string) agents.RegistryEntry {
	e := agents.RegistryEntry{Store: storeDir, Path: path, Name: d.name}
	if d.Agent != nil {
		e.Agent, e.Home = d.Agent.Name, d.home
	}
	return e
}

// chooseEntry returns the entry under which the directory at path, which dir stands
// for, is merged into a store. That is the one it had before, or else has the first
// name that is free or that it can join. An import keeps to the usual names, while
// an adoption also takes over a name that the user chose.
func chooseEntry(st *store.Store, dir Dir, path string, adopting bool) agents.RegistryEntry {
	e := dir.entryAt(store.RealPath(st.Path()), path)
	if isOhMyPi(e) { // it needs no name in files/
		return savedOr(e)
	}
	all, _ := agents.Registry()
	all = slices.DeleteFunc(all, func(other agents.RegistryEntry) bool { return other.Store != e.Store })
	sources, _ := Sources(e.Store)
	adoptedByAnother := func(name string) bool {
		return slices.ContainsFunc(sources, func(s Source) bool { return s.Name == name && s.Path != path && s.Kind != Followed })
	}
	for _, renamed := range []bool{false, true} {
		for _, old := range all {
			if old.Path == path && old.Renamed == renamed && (adopting || !renamed) && !isOhMyPi(old) && !adoptedByAnother(old.Name) {
				old.Home = cmp.Or(e.Home, old.Home)
				return old
			}
		}
	}
	taken := func(name string) bool {
		info, err := st.State().Lstat("files/" + name)
		if adoptedByAnother(name) || err == nil && !info.IsDir() {
			return true
		}
		if dir.Agent != nil { // its name means the same on every machine; any other may be a coincidence
			return false
		}
		madeByUser := err == nil && !st.HasOrigin(name)
		return madeByUser || slices.ContainsFunc(all, func(other agents.RegistryEntry) bool {
			return other.Name == name && !other.Renamed && exists(other.Path)
		})
	}
	e.Name = freeName(e.Name, taken)
	return e
}

// freeName returns name, with a number if it is taken.
func freeName(name string, taken func(string) bool) string {
	free := name
	for n := 2; taken(free); n++ {
		free = name + "-" + strconv.Itoa(n)
	}
	return free
}

// newJob prepares the merge of a listed source with what is remembered of the last one.
func (s openStore) newJob(e agents.RegistryEntry, from *merge.Listing, into merge.Tree) *merge.Job {
	job := merge.NewJob(from, into)
	saved := loadGob[merge.History](e, historySuffix)
	job.History.Origin, job.History.Dirs = saved.Origin, saved.Dirs
	maps.Copy(job.History.Files, saved.Files)
	if now, _ := s.Store.Origin(e.Name); now.ID != saved.Origin.ID || now.Merges < saved.Origin.Merges {
		job.History.ForgetSource() // the store has been replaced, or put back from a backup
	}
	return job
}

// runJob merges the pending files, and remembers the merge once it is on the disk.
func (s openStore) runJob(ctx context.Context, e agents.RegistryEntry, job *merge.Job, pending []*merge.Item) error {
	if _, err := s.markOrigin(ctx, e.Name, false); err != nil {
		return err
	}
	runErr := job.Run(ctx, pending)
	err := job.Sync()
	if err == nil {
		changed := job.Tally.Added+job.Tally.Updated > 0
		job.History.Origin, err = s.markOrigin(context.WithoutCancel(ctx), e.Name, changed)
	}
	if err == nil {
		err = saveGob(e, historySuffix, job.History)
	}
	return errors.Join(runErr, err)
}

// markOrigin gives files/name a store.Origin if it has none, and counts a merge if told to.
func (s openStore) markOrigin(ctx context.Context, name string, count bool) (store.Origin, error) {
	if origin, err := s.Store.Origin(name); err == nil && !count {
		return origin, nil
	}
	unlock, err := staging.Lock(ctx, s.Store, "origin "+name)
	if err != nil {
		return store.Origin{}, err
	}
	defer unlock()
	origin, _ := s.Store.Origin(name) // a damaged one is replaced, and only costs a comparison
	if origin.ID == "" {
		origin.ID = rand.Text()
	}
	origin.Merges++
	return origin, s.Store.SetOrigin(name, origin)
}
