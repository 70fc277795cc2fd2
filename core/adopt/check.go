package adopt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"agentfs/core/adopt/internal/merge"
	"agentfs/core/agents"
	"agentfs/core/store"
)

// Check is the part of Prepare that needs no mount.
func Check(dir Dir, opts AdoptOptions) error {
	if opts.InPlace && dir.Agent != nil && dir.Agent.NeedsLink != "" {
		return fmt.Errorf("%s cannot be adopted in place: %s", dir.Path, dir.Agent.NeedsLink)
	}
	s, err := findState(dir.Path, opts.MountAt)
	if err != nil || !s.holdsOriginal() {
		return err
	}
	return withListing(s.path, func(all *merge.Listing) error {
		for _, it := range all.Files {
			if agents.IsCredential(path.Base(it.Name()), false) {
				opts.Warn(all.Tree.Path(it.Name()) + " may hold credentials, and will be in the store and its backups: " +
					"give an agent's name to adopt only its transcripts")
			}
		}
		return checkContent(all, opts.InPlace)
	})
}

// withListing lists a plain directory, which stays open while do runs.
func withListing(dir string, do func(*merge.Listing) error) error {
	src, err := merge.OpenPlain(dir)
	if err != nil {
		return err
	}
	defer src.Close()
	all, err := merge.Scan(src)
	if err != nil {
		return err
	}
	return do(all)
}

// checkContent refuses what would stop a directory's copy halfway, or not work afterwards.
func checkContent(all *merge.Listing, inPlace bool) error {
	if top := all.Tree.Path("."); isMountpoint(top) {
		return merge.UnfitError{Path: top, Kind: merge.OtherFilesystem}
	}
	for _, it := range all.Files {
		path := all.Tree.Path(it.Name())
		if it.Type() == unix.S_IFREG {
			if err := unix.Access(path, unix.R_OK); err != nil {
				return fmt.Errorf("cannot read %s: %w", path, err)
			}
		} else if !inPlace && it.LeadsOut() && unix.Access(path, unix.F_OK) == nil {
			return fmt.Errorf("%s is a relative link out of the directory, and would dangle in the mount: "+
				"make it absolute, or adopt with --in-place", path)
		}
	}
	return nil
}

func isMountpoint(dir string) bool { return !sameFilesystem(dir, filepath.Dir(dir)) }

func sameFilesystem(a, b string) bool {
	var first, second unix.Stat_t
	return unix.Stat(a, &first) != nil || unix.Stat(b, &second) != nil || first.Dev == second.Dev
}

// checkOverlap refuses a directory that holds, or lies in, something of agentfs's own.
func (a *Adoption) checkOverlap() error {
	type place struct{ what, path string }
	places := []place{{"mount", a.mountpoint}, {"store", a.storeDir}}
	if registry, err := agents.RegistryDir(); err == nil {
		places = append(places, place{"state that agentfs keeps in", store.RealPath(registry)})
	}
	sources, _ := Sources(a.storeDir)
	for _, s := range sources {
		if s.Kind != Followed && s.Path != a.path {
			places = append(places, place{"adopted directory", s.Path})
		}
	}
	for _, other := range places {
		if store.Within(a.path, other.path) || store.Within(other.path, a.path) {
			return fmt.Errorf("%s cannot be adopted: it overlaps the %s %s", a.path, other.what, other.path)
		}
	}
	return nil
}

// checkPlace refuses what is at the directory's path, or the state that it is in.
func (a *Adoption) checkPlace() error {
	if err := a.checkOverlap(); err != nil {
		return err
	}
	info, err := os.Lstat(a.path)
	plain, isLink := a.holdsOriginal(), linkTarget(a.path) != ""
	switch {
	case a.Phase == restored:
		return fmt.Errorf("a restore of %s was interrupted: run `agentfs restore` again first", a.path)
	case a.Phase == moving && !a.opts.Delete && !plain:
		return fmt.Errorf("an adopt --delete of %s was interrupted: run it again with --delete", a.path)
	case a.Phase != notAdopted && !plain && !a.belongsTo(a.storeDir) && !a.leadsIntoMount():
		return fmt.Errorf("%s has been adopted into the store %s, and this mount shows %s", a.path, a.Store, a.storeDir)
	case err != nil && a.Phase == notAdopted && !a.dir.optional:
		return err
	case plain && (a.Phase == copying || a.Phase == moving) && exists(a.asidePath()):
		return fmt.Errorf("%s was created anew while its original was renamed to %s: merge it into that, remove it, and run this again",
			a.path, a.asidePath())
	case isLink && a.Phase == notAdopted && !a.leadsIntoMount():
		return fmt.Errorf("%s is a link into another mount", a.path)
	case err == nil && !info.IsDir() && !isLink:
		return fmt.Errorf("%s is not a directory", a.path)
	}
	return nil
}

func (a *Adoption) checkRoom(ctx context.Context, all *merge.Listing) error {
	missing := merge.NewJob(all, a.st.top(ctx, a.entry().Name)).Missing(all.Files)
	if !a.opts.Delete || !sameFilesystem(a.path, a.storeDir) {
		return merge.CheckRoom(a.storeDir, missing)
	}
	for i := range missing { // each file makes room for the next
		if err := merge.CheckRoom(a.storeDir, missing[i:i+1]); err != nil {
			return err
		}
	}
	return nil
}

// Forecast is what adopting some directories would come to.
type Forecast struct {
	Files int
	// Bytes is their size, and Disk what they would take in an empty store.
	Bytes, Disk int64
}

// Estimate reads the directories' transcripts, and writes nothing.
func Estimate(dirs []Dir, progress func(done, total int64)) (forecast Forecast, err error) {
	var ranges []merge.Range
	for _, dir := range dirs {
		src, err := merge.OpenPlain(dir.Path)
		if errors.Is(err, fs.ErrNotExist) && dir.optional {
			continue
		} else if err != nil {
			return forecast, err
		}
		defer src.Close()
		all, err := merge.Scan(src)
		if err != nil {
			return forecast, err
		}
		ranges = append(ranges, all.Ranges()...)
		forecast.Files += len(all.Files)
		forecast.Bytes += all.Bytes
	}
	forecast.Disk, err = merge.EstimateDisk(ranges, progress)
	return forecast, err
}
