package adopt

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"agentfs/core/adopt/internal/merge"
	"agentfs/core/agents"
	"agentfs/core/files"
	"agentfs/core/store"
)

// Codex keeps its titles in an index, a file beside its sessions directory. That stays
// a plain file after an adoption, so it is imported whenever followed sources are. Its
// copy lies beside the directory in files/.

// indexOf returns an entry for the index that belongs to a source, if its agent has one.
// The entry is not saved: it only gives the index a merge history of its own.
func indexOf(e agents.RegistryEntry) (_ agents.RegistryEntry, ok bool) {
	a := agents.Named(e.Agent)
	if a == nil || a.Index == "" || slices.Contains(a.Dirs[1:], filepath.Base(e.Path)) {
		return e, false
	}
	e.Path = store.RealPath(filepath.Join(cmp.Or(e.Home, filepath.Dir(e.Path)), a.Index))
	return e, true
}

// withIndex lists a source's index, if there is one.
func withIndex(source agents.RegistryEntry, do func(agents.RegistryEntry, *merge.Listing) error) error {
	e, ok := indexOf(source)
	if !ok || !exists(e.Path) {
		return nil
	}
	home, err := merge.OpenPlain(filepath.Dir(e.Path))
	if err != nil {
		return err
	}
	defer home.Close()
	src := singleFile{home, filepath.Base(e.Path)}
	it, err := merge.Describe(src, "../"+agents.Named(e.Agent).IndexName(e.Name))
	if err != nil {
		return err
	}
	return do(e, &merge.Listing{Tree: src, Files: []*merge.Item{it}})
}

// importIndex merges a source's index. With again it does so even if that is unchanged.
func (s openStore) importIndex(ctx context.Context, source agents.RegistryEntry, again bool) error {
	return withIndex(source, func(e agents.RegistryEntry, index *merge.Listing) error {
		job := s.newJob(e, index, s.top(ctx, e.Name))
		job.Live = true
		if again {
			job.History.ForgetSource()
		}
		if pending := job.Pending(); len(pending) > 0 {
			return s.runJob(ctx, e, job, pending)
		}
		return nil
	})
}

// hasNewIndex reports whether a source's index has changed since it was last imported.
func hasNewIndex(source agents.RegistryEntry) (changed bool) {
	_ = withIndex(source, func(e agents.RegistryEntry, index *merge.Listing) error {
		it := index.Files[0]
		changed = !loadGob[merge.History](e, historySuffix).Files[it.Name()].IsCurrent(it.Info)
		return nil
	})
	return changed
}

// singleFile shows one file of a directory under any name.
type singleFile struct {
	*merge.Plain
	name string
}

func (f singleFile) Path(string) string                   { return f.Plain.Path(f.name) }
func (f singleFile) Stat(string) (files.Info, error)      { return f.Plain.Stat(f.name) }
func (f singleFile) Open(string, int) (merge.File, error) { return f.Plain.Open(f.name, os.O_RDONLY) }
