package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"agentfs/core/internal/staging"
	"agentfs/core/store"
)

// Restore puts plain files in the place of dir's link or mount. It reads the store
// directly, so it needs no mount. It changes the store only to merge what was
// written while the mount was down, and to remove unfinished copies.
// If images are missing, it finishes, lists their files in the result, and fails.
//
// The store is storeDir or, if that is empty, the first of: the one mounted
// where the directory leads, the one that it was adopted into, and the default.
func Restore(dir Dir, storeDir string, opts Options) (Result, error) {
	s, err := opts.findSite(dir)
	if err != nil {
		return Result{}, err
	}
	unlock, err := s.lock()
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	r := &s.record
	job := restoration{site: s, dir: dir, store: storeDir, opts: opts}
	job.target, _ = os.Readlink(s.path)
	defer func() { clearStaging(cmp.Or(job.store, r.Store, defaultStore())) }()
	switch {
	case job.target != "", s.isInPlace(), r.InPlace && exists(s.restoring()):
		err = job.copyBack()
	case r.Phase == restored && (exists(s.restoring()) || isDir(s.path)):
	case isDir(s.path) && r.Phase == moving && exists(s.aside()):
		err = s.save(restored) // created anew while the original was aside: they are merged below
	case isDir(s.path), r.Phase == "" && dir.optional && !exists(s.path):
		lost := s.hasLostLink()
		if lost {
			opts.Warn(s.lostLinkNote())
		}
		if lost || r.Phase == copying && !exists(s.aside()) { // or adopt had only begun to copy
			err = os.Remove(s.recordPath())
		}
		return Result{Already: true}, err
	case exists(s.path) || r.Phase == "":
		return Result{}, fmt.Errorf("%s is not an adopted directory", s.path)
	case r.Phase == copying: // adopt was killed before it placed the link
		return Result{Already: true}, rename(s.aside(), s.path)
	default: // the link is gone, and may have been in use
		err = job.copyBack()
	}
	result := Result{Name: r.Name}
	if err == nil {
		repointCodex(dir, r.Name, opts.Warn)
		err = s.finishRestore()
	}
	if err == nil {
		all, _ := scan(plainDir(s.path))
		result.Files, result.Bytes = len(all.files), all.bytes
		sites, _ := Sites(cmp.Or(job.store, r.Store))
		if i := slices.IndexFunc(sites, func(other Site) bool { return other.Name == r.Name && other.Kind != Followed }); i >= 0 {
			result.SharedWith = sites[i].Path
		}
		for _, name := range slices.Sorted(maps.Keys(job.incomplete)) {
			path := filepath.Join(s.path, name)
			incomplete := append(result.Incomplete(), path)
			result.incomplete = &incomplete
			err = errors.Join(err, store.Errorf(syscall.EIO, "%s has a reference in the place of an image whose blob is missing or damaged", path))
		}
	}
	return result, err
}

// defaultStore is "" for a user without a home.
func defaultStore() string {
	dir, _ := store.DefaultDir()
	return dir
}

// clearStaging opens the store for writing only if there is something to remove.
func clearStaging(storeDir string) {
	st, err := store.Open(storeDir, store.Options{ReadOnly: true})
	if err != nil {
		return
	}
	defer st.Close()
	if storeDir == "" || len(staging.Abandoned(st)) == 0 {
		return
	}
	if writable, err := store.Open(storeDir, store.Options{}); err == nil {
		defer writable.Close()
		staging.Clear(writable)
	}
}

func (s *site) restoring() string { return s.path + ".restoring-from-agentfs" }

// restoration is the copy of one site out of its store.
type restoration struct {
	*site
	dir  Dir
	opts Options
	// target is where its link leads, or "".
	target, store string
	incomplete    map[string]bool
}

// locate decides on the store, and describes the site.
func (j *restoration) locate() (Site, error) {
	r, mounted := &j.record, j.path
	if j.target != "" {
		mountpoint, name, ok := splitTarget(j.target)
		if !ok {
			return Site{}, fmt.Errorf("%s is a link to %s, which is not in a mount's files/", j.path, j.target)
		}
		r.Name, r.Mountpoint, r.InPlace, mounted = name, mountpoint, false, mountpoint
	}
	j.store = realPath(cmp.Or(j.store, j.opts.StoreAt(mounted), r.Store, defaultStore()))
	if r.InPlace {
		return Site{Path: j.path, Name: r.Name, Kind: InPlace}, nil
	}
	return Site{Path: j.path, Name: r.Name, Kind: Linked, Mountpoint: r.Mountpoint}, nil
}

// copyBack makes the plain copy, and clears the directory's place for it.
func (j *restoration) copyBack() error {
	site, err := j.locate()
	if err != nil {
		return err
	}
	st, tree, err := openTree(j.store, true)
	if err != nil {
		return fmt.Errorf("%w\nIf the store is elsewhere, name it with --store", err)
	}
	defer st.Close()
	if _, err := tree.Stat(site.Name); errors.Is(err, fs.ErrNotExist) || site.Name == "" {
		return fmt.Errorf("the store %s has no files/%s\nIf another store has, name it with --store", st.Path(), site.Name)
	}
	_ = j.opts.reload(j.store) // a dead mount would hide what is waiting
	idle := func() error { return checkUnused(site.FallbackDir(), st.State().Path("files/"+site.Name)) }
	if err := idle(); err != nil {
		return err
	}
	if err := mergeUncovered(j.store, site, false, j.opts); err != nil {
		return err
	}
	j.incomplete = map[string]bool{}
	src := storedDir{tree, site.Name, j.incomplete}
	all, err := scan(src)
	if err != nil {
		return err
	}
	if err := j.copyOut(src, all); err != nil {
		return err
	}
	// Once the link or the mount is gone, nothing can open a file by its old path.
	if err := j.disconnect(site); err != nil {
		return errors.Join(err, j.reconnect())
	}
	if err := cmp.Or(idle(), all.unchanged(src)); err != nil {
		return errors.Join(err, j.reconnect())
	}
	j.remember(all)
	return nil
}

func (j *restoration) copyOut(src storedDir, all *listing) error {
	err := (&copier{src: src, to: j.restoring(), all: all, progress: j.opts.Progress}).mirror()
	if errors.Is(err, syscall.EIO) {
		return fmt.Errorf("%w\n%s stays adopted. The other files are in %s. 'agentfs fsck --repair' recovers what it can", err, j.path, j.restoring())
	}
	return err
}

func (j *restoration) disconnect(site Site) error {
	if err := j.save(restored); err != nil {
		return err
	}
	if j.target != "" {
		if err := os.Remove(j.path); err != nil {
			return err
		}
	}
	if err := j.opts.reload(j.store); site.Kind == InPlace && j.opts.StoreAt(j.path) != "" {
		return fmt.Errorf("cannot unmount %s: %w", j.path, cmp.Or(err, errors.New("it is still served")))
	}
	if err := mergeUncovered(j.store, site, true, j.opts); err != nil {
		return err
	}
	if site.Kind == InPlace && exists(j.path) && os.Remove(j.path) != nil {
		return changedError(j.path)
	}
	return nil
}

// reconnect undoes disconnect.
func (j *restoration) reconnect() (err error) {
	switch {
	case j.record.InPlace:
		err = os.MkdirAll(j.path, 0o700)
	case j.target == "":
		return nil
	case !exists(j.path):
		err = os.Symlink(j.target, j.path)
	}
	phase := adopted
	if j.record.Dirs != nil {
		phase = moving
	}
	err = errors.Join(err, j.save(phase))
	_ = j.opts.reload(j.store) // status tells if it is not served
	return err
}

// remember lets a later import or adoption join the store's copy, and tell what the
// agent has rewritten since. Without that, both versions are kept.
func (j *restoration) remember(all *listing) {
	e := entry{Store: j.store, Path: j.path, Name: j.record.Name, Agent: j.dir.agent}
	if old, err := loadState[entry](e.key() + entrySuffix); err == nil {
		e = old
	}
	h := mergeHistory{Files: map[string]merged{}}
	for _, it := range all.files {
		for _, name := range it.names {
			if !j.incomplete[it.names[0]] { // such a copy must never replace the stored file
				h.Files[name] = merged{Own: storedStampOf(it.Info)}
			}
		}
	}
	if e.save() == nil {
		_ = saveState(e.key()+historySuffix, h)
	}
}

// checkUnused is checkIdle for a directory in a mount and for its stored form,
// which the daemon of any mount has open while a file is.
func checkUnused(mounted, stored string) error {
	err := checkIdle(mounted)
	if err != nil {
		return err
	}
	// A daemon hears of a close a little after it has happened.
	for range 20 {
		if err = checkIdle(realPath(stored)); err == nil {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return err
}

func (s *site) finishRestore() error {
	if exists(s.restoring()) {
		if err := rename(s.restoring(), s.path); err != nil {
			return fmt.Errorf("%w\nThe restored files are in %s", err, s.restoring())
		}
	}
	if s.record.Dirs != nil { // an adopt --delete had not finished
		if err := s.moveBack(); err != nil {
			return err
		}
	}
	return os.Remove(s.recordPath())
}
