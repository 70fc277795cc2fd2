package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"agentfs/core/store"
)

// Restore puts plain files in the place of dir's link. It reads the store
// directly and leaves it as it is, so it needs no mount.
//
// The store is storeDir or, if that is empty, the first of: the one mounted
// where the link leads, the one that dir was adopted into, and the default.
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
	result := Result{Name: r.Name}
	target, _ := os.Readlink(s.path)
	switch {
	case target != "":
		result, err = s.copyBack(target, storeDir, opts)
	case r.Phase == restored && (exists(s.restoring()) || isDir(s.path)):
	case isDir(s.path) && r.Phase == moving && exists(s.aside()):
		err = s.save(restored) // created anew while the original was aside: they are merged below
	case isDir(s.path), r.Phase == "" && dir.optional && !exists(s.path):
		return Result{Already: true}, nil
	case exists(s.path) || r.Phase == "":
		return result, fmt.Errorf("%s is not an adopted directory", s.path)
	case r.Phase == copying: // adopt was killed before it placed the link
		return Result{Already: true}, rename(s.aside(), s.path)
	default: // the link is gone, and may have been in use
		result, err = s.copyBack("", storeDir, opts)
	}
	if err == nil {
		repointCodex(dir, r.Name, opts.Warn)
		err = s.finishRestore(opts)
	}
	if err == nil {
		all, _ := scan(plainDir(s.path))
		result.Files, result.Bytes = len(all.files), all.bytes
	}
	return result, err
}

func (s *site) restoring() string { return s.path + ".restoring-from-agentfs" }

// copyBack makes the plain copy, and removes the link to target if there is one.
func (s *site) copyBack(target, storeDir string, opts Options) (Result, error) {
	r := &s.record
	if target != "" {
		mountpoint, name, ok := splitTarget(target)
		if !ok {
			return Result{}, fmt.Errorf("%s is a link to %s, which is not in a mount's files/", s.path, target)
		}
		storeDir, r.Name = cmp.Or(storeDir, opts.StoreAt(mountpoint)), name
	}
	fallback, _ := store.DefaultDir()
	st, err := store.Open(cmp.Or(storeDir, r.Store, fallback), store.Options{ReadOnly: true})
	if err != nil {
		return Result{}, fmt.Errorf("%w\nIf the store is elsewhere, name it with --store", err)
	}
	defer st.Close()
	src, err := openStored(st, r.Name)
	if err != nil {
		return Result{}, err
	}
	if _, err := src.stat("."); errors.Is(err, fs.ErrNotExist) || r.Name == "" {
		return Result{}, fmt.Errorf("the store %s has no files/%s\nIf another store has, name it with --store", st.Path(), r.Name)
	}
	idle := func() error { return checkUnused(cmp.Or(target, s.path), st.State().Path(src.path("."))) }
	if err := idle(); err != nil {
		return Result{}, err
	}
	all, err := scan(src)
	if err != nil {
		return Result{}, err
	}
	if err := newCopier(src, all, s.restoring(), opts.Progress).mirror(); errors.Is(err, syscall.EIO) {
		return Result{}, fmt.Errorf("%w\nThe link stays. The other files are in %s", err, s.restoring())
	} else if err != nil {
		return Result{}, err
	}
	if err := s.save(restored); err != nil {
		return Result{}, err
	}
	// Once the link is gone, nothing can open a file by its old path.
	if target != "" {
		if err := os.Remove(s.path); err != nil {
			return Result{}, err
		}
	}
	if err := cmp.Or(idle(), all.unchanged(src)); err != nil {
		if target != "" {
			err = errors.Join(err, os.Symlink(target, s.path))
		}
		return Result{}, err
	}
	return Result{Name: r.Name}, nil
}

// checkUnused is checkIdle for a directory in a mount and for its stored form,
// which the daemon of any mount has open while a file is.
func checkUnused(mounted, stored string) error {
	if err := checkIdle(mounted); err != nil {
		return err
	}
	stored, err := filepath.EvalSymlinks(stored)
	if err != nil {
		return err
	}
	// A daemon hears of a close a little after it has happened.
	for range 20 {
		if err = checkIdle(stored); err == nil {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return err
}

func (s *site) finishRestore(opts Options) error {
	if exists(s.restoring()) {
		if err := rename(s.restoring(), s.path); err != nil {
			return fmt.Errorf("%w\nThe restored files are in %s", err, s.restoring())
		}
	}
	if s.record.Dirs != nil { // an adopt --delete had not finished
		if err := s.moveAside(s.path, s.path+".merging-from-agentfs", opts.Progress); err != nil {
			return err
		}
	}
	return os.Remove(s.recordPath())
}
