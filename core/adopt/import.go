package adopt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"agentfs/core/adopt/internal/merge"
	"agentfs/core/agents"
	"agentfs/core/internal/staging"
	"agentfs/core/store"
)

// ImportOptions adjust Import.
type ImportOptions struct {
	Options
	// As is the name in files/, if not the usual one.
	As string
	// DryRun writes nothing, and estimates the disk.
	DryRun bool
	// Again compares every file, and so brings back what was removed from the store.
	Again bool
	// Follow lists the directory among the Sources.
	Follow bool
}

const emptiedNote = " is now empty or all NULs, so the store keeps its earlier version"

// Imported says what Import has done, or would do.
type Imported struct {
	merge.Tally
	// Name is the directory's name in files/.
	Name string
	// Absent says that the agent has not made this directory yet, and Adopted that
	// it is in the store already. Then nothing was done.
	Absent, Adopted bool
	// Disk is a dry run's estimate.
	Disk int64
}

// Import copies what is new in dir into the store in storeDir, which it creates if
// need be. It never changes dir, which may be in use, and deletes nothing. With an
// error, the result counts the files that did get in.
func Import(ctx context.Context, storeDir string, dir Dir, opts ImportOptions) (Imported, error) {
	storeDir = store.RealPath(storeDir)
	state, err := findState(dir.Path, opts.MountAt)
	if err != nil {
		return Imported{}, err
	}
	if source, connected := state.source(""); connected && state.belongsTo(storeDir) {
		return Imported{Name: source.Name, Adopted: true}, nil
	}
	if dir.Agent == agents.OhMyPi && isInStore(dir, storeDir) {
		return Imported{Adopted: true, Absent: !exists(dir.Path)}, nil
	}
	if err := opts.checkSource(dir, storeDir); err != nil {
		return Imported{}, err
	}
	name, err := opts.nameFor(dir)
	if err != nil {
		return Imported{}, err
	}
	if opts.DryRun && !exists(storeDir) {
		dir.name = name
		return forecastImport(dir.entryAt(storeDir, state.path), opts)
	}
	st, err := open(storeDir, opts.DryRun)
	if err != nil {
		return Imported{}, err
	}
	defer st.Close()
	e := chooseEntry(st.Store, dir, state.path, false)
	if opts.As != "" && name != e.Name {
		e.Name, e.Renamed, e.Followed = name, true, false
		e = savedOr(e)
	}
	e.Followed = e.Followed || opts.Follow
	if !opts.DryRun && (e.Followed || exists(e.Path)) {
		if err := saveEntry(e); err != nil {
			return Imported{}, err
		}
	}
	return st.importEntry(ctx, e, opts)
}

// checkSource refuses what is no directory, or is in the store or a mount of it.
func (o ImportOptions) checkSource(dir Dir, storeDir string) error {
	info, err := os.Stat(dir.Path)
	switch {
	case err == nil && !info.IsDir():
		return fmt.Errorf("%s is not a directory", dir.Path)
	case err != nil && (!dir.optional || !errors.Is(err, fs.ErrNotExist)):
		return err
	}
	for above := store.RealPath(dir.Path); above != filepath.Dir(above); above = filepath.Dir(above) {
		if above == storeDir || o.MountAt(above).Store == storeDir {
			return fmt.Errorf("%s is in the store already", dir.Path)
		}
	}
	return nil
}

func (o ImportOptions) nameFor(dir Dir) (string, error) {
	switch base := filepath.Base(dir.Path); {
	case o.As == "":
		return dir.name, nil
	case dir.Agent == agents.OhMyPi:
		return "", errors.New("oh-my-pi's sessions go into sessions/, so they take no name in files/")
	case strings.HasPrefix(o.As, ".") || strings.ContainsAny(o.As, "/\x00") || len(o.As) > 200:
		return "", fmt.Errorf("%q cannot be a name in files/: it must have no slash, no dot in front, and at most 200 bytes", o.As)
	case dir.optional && len(dir.Agent.Dirs) > 1 && base != dir.Agent.Dirs[0]:
		return o.As + "-" + base, nil
	}
	return o.As, nil
}

// forecastImport is a dry run for a store that does not exist yet.
func forecastImport(e agents.RegistryEntry, opts ImportOptions) (Imported, error) {
	result := Imported{Name: e.Name, Absent: !exists(e.Path)}
	if result.Absent {
		return result, nil
	}
	err := withImportable(e, opts.Warn, func(all *merge.Listing, _ bool) (err error) {
		result.Added, result.Copied = len(all.Files), all.Bytes
		result.Disk, err = estimateDisk(e, all.Ranges(), opts)
		return err
	})
	return result, err
}

func estimateDisk(e agents.RegistryEntry, copied []merge.Range, opts ImportOptions) (int64, error) {
	if isOhMyPi(e) { // sessions/ is not compressed
		return merge.TotalSize(copied), nil
	}
	return merge.EstimateDisk(copied, opts.Progress)
}

func (s openStore) importEntry(ctx context.Context, e agents.RegistryEntry, opts ImportOptions) (Imported, error) {
	result := Imported{Name: e.Name, Absent: !exists(e.Path)}
	if result.Absent {
		return result, nil
	}
	if err := checkServed(e.Path); err != nil {
		return result, err
	}
	if !opts.DryRun {
		// Serialize imports of one source, or they report false conflicts.
		key := "source " + e.Key()
		if isOhMyPi(e) { // sessions/ has no lock for each file
			key = "source sessions"
		}
		unlock, err := staging.Lock(ctx, s.Store, key)
		if err != nil {
			return result, err
		}
		defer unlock()
		staging.Clear(s.Store)
	}
	var target merge.Tree = s.top(ctx, e.Name)
	if isOhMyPi(e) {
		dir, err := merge.OpenPlain(s.Store.Sessions().Path("."))
		if err != nil {
			return result, err
		}
		defer dir.Close()
		target = sessionsTree{dir, s.Sessions}
	}
	var moveErr error
	err := withImportable(e, opts.Warn, func(all *merge.Listing, complete bool) (err error) {
		job := s.newJob(e, all, target)
		job.Live, job.DryRun = true, opts.DryRun
		if opts.Again {
			job.History.ForgetSource()
		}
		if isOhMyPi(e) {
			job.Identity = withoutProject
		}
		job.LossyRepairs = s.tree.LossyRepairs()
		pending := job.Pending()
		if len(pending) > 0 {
			moveErr = job.FollowMoves(ctx, pending, s.formerFiles(e, job))
		}
		forgot := complete && job.History.NoteRemovals(all)
		switch {
		case len(pending)+len(job.NewDirs()) == 0 && !forgot:
			job.Tally.Unchanged = len(all.Files)
		case opts.DryRun:
			runErr := job.Run(ctx, pending)
			result.Disk, err = estimateDisk(e, job.Copied, opts)
			err = errors.Join(runErr, err)
		default:
			if err := merge.CheckRoom(e.Store, job.Missing(pending)); err != nil {
				return err
			}
			if isOhMyPi(e) {
				if job.Tally.Copied, err = s.importBlobs(e, all.Tree, pending, opts); err != nil {
					return err
				}
			}
			job.Progress = opts.Progress
			err = s.runJob(ctx, e, job, pending)
		}
		result.Tally = job.Tally
		for _, path := range result.Emptied {
			opts.Warn(path + emptiedNote)
		}
		return err
	})
	if !opts.DryRun {
		err = errors.Join(err, s.importIndex(ctx, e, opts.Again))
	}
	return result, errors.Join(moveErr, err)
}

// formerFiles returns what was imported from a source, and from the other directories in
// its agent's home: Codex and oh-my-pi move a conversation between two.
func (s openStore) formerFiles(e agents.RegistryEntry, job *merge.Job) (former []merge.Former) {
	add := func(from agents.RegistryEntry, top string, history *merge.History) {
		if isOhMyPi(from) { // both go to sessions/
			top = ""
		}
		for name, merged := range history.Files {
			// The Path of a gzipped transcript names no file. So one that comes back from
			// the archive is followed, also if it stays there too.
			former = append(former, merge.Former{Merged: merged, Path: filepath.Join(from.Path, name), Name: top + name})
		}
	}
	add(e, "", job.History)
	all, _ := agents.Registry() // Sources reports the error
	for _, other := range all {
		sameHome := e.Home != "" && other.Home == e.Home && other.Store == e.Store
		if sameHome && other.Path != e.Path && other.Renamed == e.Renamed && !other.Adopted {
			add(other, "../"+other.Name+"/", s.newJob(other, nil, nil).History)
		}
	}
	return former
}

// checkServed refuses the fallback of a directory that is adopted into another
// store. Its transcripts have only their last lines, and would pass for rewrites.
func checkServed(path string) error {
	state, _ := loadState(path) // without a state it is plain
	source, connected := state.source("")
	if covered, _ := source.covered(); connected && !isMountpoint(covered) {
		return fmt.Errorf("%s is adopted into the store %s, which is not mounted", path, state.Store)
	}
	return nil
}
