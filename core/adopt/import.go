package adopt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentfs/core/files"
	"agentfs/core/internal/staging"
	"agentfs/core/store"
)

// ImportOptions adjust Import. Progress, Warn and StoreAt must be set.
type ImportOptions struct {
	Options
	// As is the name in files/, if not the usual one.
	As string
	// DryRun writes nothing, and estimates the disk.
	DryRun bool
	// Again compares every file, and so brings back those that were removed from the store.
	Again bool
	// Follow lists the source among the Sites.
	Follow bool
}

// Imported says what Import has done, or would do.
type Imported struct {
	Tally
	// Name is the directory's name in files/.
	Name string
	// Absent says that the agent has not made this directory yet, and Adopted that
	// it is in the store already. Then nothing was done.
	Absent, Adopted bool
	// Disk is a dry run's estimate.
	Disk int64
}

// Import copies what is new in dir into files/ of the store in storeDir, which it
// creates if need be. It never changes dir, which may be in use, and deletes
// nothing. With an error, the result counts the files that did get in.
func Import(ctx context.Context, storeDir string, dir Dir, opts ImportOptions) (Imported, error) {
	storeDir = realPath(storeDir)
	path, adoptedAs, err := opts.findSource(dir, storeDir)
	if err != nil || adoptedAs != "" {
		return Imported{Name: adoptedAs, Adopted: adoptedAs != ""}, err
	}
	name, err := opts.nameFor(dir)
	if err != nil {
		return Imported{}, err
	}
	if opts.DryRun && !exists(storeDir) {
		return forecastImport(Dir{path, name, dir.agent, dir.optional}, storeDir, opts)
	}
	st, tree, err := openTree(storeDir, opts.DryRun)
	if err != nil {
		return Imported{}, err
	}
	defer st.Close()
	e := entryFor(st, dir, path, false)
	if opts.As != "" && name != e.Name {
		e.Name, e.Renamed, e.Followed = name, true, false
		if old, err := loadState[entry](e.key() + entrySuffix); err == nil {
			e = old
		}
	}
	if e.Followed = e.Followed || opts.Follow; !opts.DryRun && (e.Followed || exists(path)) {
		if err := e.save(); err != nil {
			return Imported{}, err
		}
	}
	return e.runImport(ctx, st, tree, opts)
}

func openTree(storeDir string, readOnly bool) (*store.Store, *files.Tree, error) {
	st, err := store.Open(storeDir, store.Options{ReadOnly: readOnly})
	if err != nil {
		return nil, nil, err
	}
	tree, err := files.Open(st)
	if err != nil {
		_ = st.Close()
		return nil, nil, err
	}
	return st, tree, nil
}

// findSource returns the real path of dir, and its name if it is adopted into the store.
func (o ImportOptions) findSource(dir Dir, storeDir string) (path, adoptedAs string, err error) {
	s, err := o.findSite(dir)
	if errors.Is(err, fs.ErrNotExist) && dir.optional {
		return dir.Path, "", nil
	} else if err != nil {
		return "", "", err
	}
	if site, ok := s.adopted(dir.agent); ok && s.belongsTo(storeDir) {
		return s.path, site.Name, nil
	}
	if info, err := os.Stat(s.path); err == nil && !info.IsDir() {
		return "", "", fmt.Errorf("%s is not a directory", dir.Path)
	} else if err != nil && (exists(s.path) || !dir.optional) {
		return "", "", err
	}
	for above := realPath(s.path); above != "/"; above = filepath.Dir(above) {
		if above == storeDir || o.StoreAt(above) == storeDir {
			return "", "", fmt.Errorf("%s is in the store already", dir.Path)
		}
	}
	return s.path, "", nil
}

func (o ImportOptions) nameFor(dir Dir) (string, error) {
	switch a, _ := agentNamed(dir.agent); {
	case o.As == "":
		return dir.name, nil
	case strings.HasPrefix(o.As, ".") || strings.ContainsAny(o.As, "/\x00") || len(o.As) > 200:
		return "", fmt.Errorf("%q cannot be a name in files/: it must have no slash, no dot in front, and at most 200 bytes", o.As)
	case dir.optional && len(a.dirs) > 1 && filepath.Base(dir.Path) != a.dirs[0]:
		return o.As + "-" + filepath.Base(dir.Path), nil
	}
	return o.As, nil
}

// scanSource lists what import takes. The error names what it could not read.
func scanSource(dir Dir, storeDir string, warn func(string)) (plainDir, *listing, error) {
	dir.Path = realPath(dir.Path)
	src := plainDir(dir.Path)
	var unreadable []error
	all, _ := scanner{
		src: src,
		choose: func(name string, children []string) []string {
			leftOut := dir.leftOut(src.path(name), children)
			return slices.DeleteFunc(children, func(child string) bool {
				path, why := filepath.Join(src.path(name), child), leftOut(child)
				if why != "" && why != notHistory {
					warn(fmt.Sprintf("left out %s: %s", path, why))
				}
				return why != "" || path == storeDir
			})
		},
		failed: func(err error) error {
			if unfit := (unfitError{}); errors.As(err, &unfit) {
				warn(fmt.Sprintf("left out %s: it is %s", unfit.path, unfit.kind))
			} else if !errors.Is(err, fs.ErrNotExist) { // agents remove files at any time
				unreadable = append(unreadable, err)
			}
			return nil
		},
	}.scan()
	for _, it := range all.files {
		if it.leadsOut() || filepath.IsAbs(it.target) && !within(it.target, dir.Path) {
			warn(fmt.Sprintf("%s is a link out of the directory, and what it leads to is not copied", src.path(it.names[0])))
		}
	}
	return src, all, errors.Join(unreadable...)
}

// forecastImport is a dry run for a store that does not exist yet.
func forecastImport(dir Dir, storeDir string, opts ImportOptions) (Imported, error) {
	src, all, unreadable := scanSource(dir, storeDir, opts.Warn)
	disk, err := estimateDisk(all.ranges(src), opts.Progress)
	return Imported{Tally{Added: len(all.files), Copied: all.bytes}, dir.name, !exists(dir.Path), false, disk}, errors.Join(unreadable, err)
}

func (e entry) runImport(ctx context.Context, st *store.Store, tree *files.Tree, opts ImportOptions) (result Imported, err error) {
	if result = (Imported{Name: e.Name, Absent: !exists(e.Path)}); result.Absent {
		return result, nil
	}
	if err := checkServed(e.Path); err != nil {
		return result, err
	}
	if !opts.DryRun {
		// Two imports of one source would each take the other's work for a stranger's.
		unlock, err := staging.Lock(ctx, st, "source "+e.key())
		if err != nil {
			return result, err
		}
		defer unlock()
		staging.Clear(st)
	}
	src, all, unreadable := scanSource(e.dir(), e.Store, opts.Warn)
	d := &dirMerge{merger: newMerger(st, tree, e.Name), src: src, all: all, history: e.history(st), progress: opts.Progress, live: true}
	defer d.close()
	d.dryRun, d.compress = opts.DryRun, true
	if opts.Again {
		d.history.forgetSource()
	}
	pending := d.pending()
	forgot := unreadable == nil && d.history.keepOnly(all)
	if len(pending) == 0 && !forgot && !slices.ContainsFunc(all.dirs, func(it *item) bool { return !d.history.Dirs[it.names[0]] }) {
		result.Unchanged = len(all.files)
		return result, unreadable
	}
	if opts.DryRun {
		d.progress = func(int64, int64) {}
		err = d.run(ctx, pending)
		disk, estimateErr := estimateDisk(d.copied, opts.Progress)
		result.Tally, result.Disk = d.tally, disk
		return result, errors.Join(unreadable, err, estimateErr)
	}
	if err := checkRoom(st.Path(), d.missing(pending)); err != nil {
		return result, err
	}
	if _, err := d.mark(ctx, false); err != nil {
		return result, err
	}
	err = errors.Join(unreadable, d.run(ctx, pending), d.commit(ctx, e))
	result.Tally = d.tally
	return result, err
}

// checkServed refuses the fallback of a directory that is adopted into another
// store. Its transcripts have only their last lines, and would pass for rewrites.
func checkServed(path string) error {
	s := site{path: path}
	_ = s.load() // without a record it is plain
	adopted, ok := s.adopted("")
	if adopted.Kind == Linked {
		path = adopted.Mountpoint
	}
	if ok && !isMountpoint(path) {
		return fmt.Errorf("%s is adopted into the store %s, which is not mounted", s.path, s.record.Store)
	}
	return nil
}

// keepOnly forgets the files that the source no longer has, and reports whether
// there were any. A new file under such a name is then no rewrite of the old one.
func (h *mergeHistory) keepOnly(all *listing) bool {
	present := make(map[string]bool, len(all.files))
	for _, it := range all.files {
		for _, name := range it.names {
			present[name] = true
		}
	}
	before := len(h.Files)
	maps.DeleteFunc(h.Files, func(name string, _ merged) bool { return !present[name] })
	return len(h.Files) < before
}
