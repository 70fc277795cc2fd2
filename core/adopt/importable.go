package adopt

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"agentfs/core/adopt/internal/merge"
	"agentfs/core/agents"
	"agentfs/core/store"
)

// withImportable lists what import takes from a source, which stays open while do runs.
// If some of it cannot be read, the listing is not complete, and the error names that.
func withImportable(e agents.RegistryEntry, warn func(string), do func(all *merge.Listing, complete bool) error) error {
	top := store.RealPath(e.Path)
	dir, err := merge.OpenPlain(top)
	if err != nil {
		return err
	}
	defer dir.Close()
	var src merge.Tree = dir
	if isOhMyPiArchive(e) {
		src = unarchived{dir}
	}
	var unreadable error
	filter := importFilter{top: top, storeDir: e.Store, agent: agents.Named(e.Agent), warn: warn}
	all, _ := merge.Scanner{
		Choose: func(dir string, children []string) []string { return filter.choose(src.Path(dir), children) },
		Failed: func(err error) {
			if unfit, ok := errors.AsType[merge.UnfitError](err); ok {
				warn(fmt.Sprintf("left out %s: it is %s", unfit.Path, unfit.Kind))
			} else if !errors.Is(err, fs.ErrNotExist) { // agents remove files at any time
				unreadable = errors.Join(unreadable, err)
			}
		},
	}.Scan(src, ".")
	if isOhMyPi(e) { // its directories come with their files, so that a removed session leaves none
		all.Dirs = nil
	}
	for _, it := range all.Files {
		if it.LeadsOut() || filepath.IsAbs(it.Target) && !store.Within(it.Target, top) {
			warn(src.Path(it.Name()) + " is a link out of the directory, and what it leads to is not copied")
		}
	}
	return errors.Join(unreadable, do(all, unreadable == nil))
}

// importFilter leaves out credentials, adopted directories and what is not history.
type importFilter struct {
	top, storeDir string
	agent         *agents.Agent // whose directory top is, or nil
	warn          func(string)
}

// choose returns the names in dir, an absolute path, that import takes.
func (f importFilter) choose(dir string, names []string) (chosen []string) {
	homeOf := agents.AtHome(dir)
	isCredential := func(name string) bool {
		// Only a suspicious name is worth a look at its type.
		return agents.IsCredential(name, false) && agents.IsCredential(name, isDir(filepath.Join(dir, name)))
	}
	settingsHoldKeys := homeOf != nil || slices.ContainsFunc(names, isCredential)
	has := func(name string) bool {
		_, found := slices.BinarySearch(names, name)
		return found
	}
	for _, name := range names {
		path := strings.TrimSuffix(dir, "/") + "/" + name
		stateOf, isState := strings.CutSuffix(strings.TrimPrefix(name, "."), stateSuffix)
		switch {
		case isCredential(name), settingsHoldKeys && agents.IsSettings(name):
			f.warn("left out " + path + ": it may hold credentials")
		case has("."+name+stateSuffix) && adoptionHasBegun(path):
			f.warn("left out " + path + ": it is adopted")
		case isState && has(stateOf), path == f.storeDir:
		case homeOf != nil && homeOf != agents.OhMyPi && dir != f.top && !slices.Contains(homeOf.Dirs, name) && name != homeOf.Index:
		case f.agent == agents.OhMyPi && strings.HasPrefix(name, "."): // its locks and unfinished rewrites
		case f.agent != nil && dir == f.top && slices.Contains(f.agent.NotHistory, name):
		default:
			chosen = append(chosen, name)
		}
	}
	return chosen
}

// adoptionHasBegun is also true if that cannot be told.
func adoptionHasBegun(path string) bool {
	state, err := loadState(path)
	return err != nil || state.Phase != notAdopted
}
