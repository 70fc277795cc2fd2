// Package adopt moves a directory into a mount's files/ and leaves a symbolic
// link in its place, and moves it back.
//
// Both can be killed at any moment and run again. Nothing is deleted before its
// copy has been read back and synced.
package adopt

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Options are common to Adopt and Restore. All the functions must be set.
type Options struct {
	// StoreAt returns the store of the agentfs that is mounted on a path, or "".
	StoreAt func(mountpoint string) string
	// Progress is told how many of the directory's bytes are done.
	Progress func(done, total int64)
	// Warn is told of what works differently after the move.
	Warn func(message string)
}

func (o Options) findSite(dir Dir) (*site, error) {
	return findSite(dir.Path, func(path string) bool { return o.StoreAt(path) != "" })
}

// Result says what Adopt or Restore has done with a directory.
type Result struct {
	// Name is the directory's name in files/.
	Name string
	// Already says that there was nothing to do.
	Already bool
	// Files and Bytes count what the directory holds.
	Files int
	Bytes int64
	// Original is where Adopt has kept the directory as it was, if anywhere.
	Original string
}

// Adoption is a directory that has been checked and can be adopted.
type Adoption struct {
	*site
	opts              Options
	dir               Dir
	mountpoint, store string
	remove            bool
}

// Prepare checks, without changing anything, that dir can be adopted into the
// live mount on mountpoint, an absolute path without links. With remove, Run
// deletes the original file by file, and needs room for only one of them.
func Prepare(dir Dir, mountpoint string, remove bool, opts Options) (*Adoption, error) {
	s, err := opts.findSite(dir)
	if err != nil {
		return nil, err
	}
	a := &Adoption{s, opts, dir, mountpoint, opts.StoreAt(mountpoint), remove}
	if err := a.checkPlace(); err != nil {
		return nil, err
	}
	if err := unix.Access(a.inFiles(""), unix.W_OK); err != nil {
		return nil, fmt.Errorf("cannot write to %s: %w", a.inFiles(""), err)
	}
	if isDir(a.path) {
		_, err = a.survey()
	}
	return a, err
}

func within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

func (a *Adoption) checkPlace() error {
	for _, other := range [...]struct{ what, path string }{{"mount", a.mountpoint}, {"store", a.store}} {
		if within(a.path, other.path) || within(other.path, a.path) {
			return fmt.Errorf("%s cannot be adopted: it overlaps the %s %s", a.path, other.what, other.path)
		}
	}
	r := a.record
	midway := r.Phase == copying || r.Phase == moving
	info, err := os.Lstat(a.path)
	switch {
	case r.Phase == restored:
		return fmt.Errorf("a restore of %s was interrupted: run `agentfs restore` again first", a.path)
	case r.Phase == moving && !a.remove && !isDir(a.path):
		return fmt.Errorf("an adopt --delete of %s was interrupted: run it again with --delete", a.path)
	case r.Phase != "" && r.Store != a.store && !isDir(a.path) && !a.leadsIntoMount():
		return fmt.Errorf("%s has been adopted into the store %s, and this mount shows %s", a.path, r.Store, a.store)
	case err != nil && r.Phase == "" && !a.dir.optional:
		return err
	case err == nil && info.IsDir() && midway && exists(a.aside()):
		return fmt.Errorf("%s was created anew while its original was renamed to %s: merge it into that, remove it, and run this again",
			a.path, a.aside())
	case err == nil && info.Mode().Type() == os.ModeSymlink && r.Phase == "" && !a.leadsIntoMount():
		return fmt.Errorf("%s is a link into another mount", a.path)
	case err == nil && !info.IsDir() && info.Mode().Type() != os.ModeSymlink:
		return fmt.Errorf("%s is not a directory", a.path)
	}
	return nil
}

func (a *Adoption) leadsIntoMount() bool {
	target, _ := os.Readlink(a.path)
	mountpoint, _, ok := splitTarget(target)
	return ok && mountpoint == a.mountpoint && isDir(target)
}

func (a *Adoption) inFiles(name string) string { return filepath.Join(a.mountpoint, "files", name) }

// survey lists the directory, and refuses what would stop the copy halfway.
func (a *Adoption) survey() (*listing, error) {
	if err := checkIdle(a.path); err != nil {
		return nil, err
	}
	src := plainDir(a.path)
	all, err := scan(src)
	if err != nil {
		return nil, err
	}
	for _, it := range all.files {
		if path := src.path(it.names[0]); it.Type() == unix.S_IFREG {
			if err := unix.Access(path, unix.R_OK); err != nil {
				return nil, fmt.Errorf("cannot read %s: %w", path, err)
			}
		}
	}
	return all, nil
}

// Run adopts the directory, or goes on where an earlier run stopped.
func (a *Adoption) Run() (Result, error) {
	unlock, err := a.lock()
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	if err := a.checkPlace(); err != nil {
		return Result{}, err
	}
	already := a.leadsIntoMount() && a.record.Phase != moving
	if already {
		target, _ := os.Readlink(a.path)
		a.record.Name = filepath.Base(target)
	} else if err := a.advance(); err != nil {
		return Result{}, err
	}
	result := Result{Name: a.record.Name, Already: already}
	if a.record.Aside != "" && exists(a.aside()) {
		result.Original = a.aside()
	}
	// Agents may be at work in it by now, so the count can fall short.
	all, _ := scan(plainDir(a.inFiles(result.Name)))
	result.Files, result.Bytes = len(all.files), all.bytes
	return result, nil
}

func (a *Adoption) advance() error {
	r := &a.record
	if !exists(a.path) {
		var err error
		switch r.Phase {
		case "":
			err = os.Mkdir(a.path, 0o700)
		case copying: // killed between the rename and the link
			err = rename(a.aside(), a.path)
		case moving, adopted, restored:
		}
		if err != nil {
			return err
		}
	}
	if isDir(a.path) {
		return a.begin()
	}
	if r.Phase == copying {
		return fmt.Errorf("%s has been replaced by a link that agentfs did not make", a.path)
	}
	repointCodex(a.dir, r.Name, a.opts.Warn) // the mountpoint may have moved
	return a.finish()
}

// begin takes the directory from its own place to the link.
func (a *Adoption) begin() error {
	all, err := a.survey()
	if err != nil {
		return err
	}
	a.warnOfLinks(all)
	r, next := &a.record, copying
	if r.Phase == adopted {
		a.opts.Warn(fmt.Sprintf("%s was adopted before, and its link is gone: what it held then is in files/%s of the store %s", a.path, r.Name, r.Store))
	}
	if r.Phase != copying && r.Phase != moving || r.Store != a.store {
		*r = record{Store: a.store, Staging: ".adopting-" + rand.Text()}
	}
	suffix := ".before-agentfs"
	if r.Dirs = nil; a.remove {
		next, suffix, r.Dirs = moving, ".moving-to-agentfs", all.dirAttributes()
	}
	r.Aside = freeName(filepath.Dir(a.path), filepath.Base(a.path)+suffix)
	if a.remove { // first, since on a full disk that is what makes room
		if err := removeCopy(a.inFiles(r.Staging)); err != nil {
			return err
		}
	}
	if err := a.save(next); err != nil {
		return err
	}
	if err := a.makeTarget(all); err != nil {
		return err
	}
	if err := a.untouched(all, a.path); err != nil {
		return err
	}
	if err := rename(a.path, a.aside()); err != nil {
		return err
	}
	if a.remove {
		return a.finish()
	}
	// Now nothing can open a file by its old path, so this check is the last word.
	if err := a.untouched(all, a.aside()); err != nil {
		return errors.Join(err, rename(a.aside(), a.path))
	}
	if err := a.save(adopted); err != nil {
		return errors.Join(err, rename(a.aside(), a.path))
	}
	return a.finish()
}

func (a *Adoption) untouched(all *listing, path string) error {
	if err := checkIdle(path); err != nil {
		return err
	}
	return all.unchanged(plainDir(path))
}

// makeTarget makes the directory that the link will lead to: a whole copy, or
// with remove an empty one.
func (a *Adoption) makeTarget(all *listing) error {
	r := &a.record
	if a.remove {
		all = &listing{dirs: all.dirs[:1]}
	}
	staging := a.inFiles(r.Staging)
	if r.Name != "" && !exists(staging) && newCopier(plainDir(a.path), all, a.inFiles(r.Name), a.opts.Progress).mirrored() {
		return syncPath(a.inFiles("")) // an earlier run came this far
	}
	if err := newCopier(plainDir(a.path), all, staging, a.opts.Progress).mirror(); err != nil {
		return err
	}
	if !a.remove { // while the copy can still be brought up to date
		if err := a.untouched(all, a.path); err != nil {
			return err
		}
	}
	r.Name = freeName(a.inFiles(""), a.dir.name)
	if err := a.save(r.Phase); err != nil {
		return err
	}
	return rename(staging, a.inFiles(r.Name))
}

// finish places the link, and moves what is left to move.
func (a *Adoption) finish() error {
	r := &a.record
	target := a.inFiles(r.Name)
	if r.Name == "" || !isDir(target) {
		return fmt.Errorf("%s was adopted as files/%s, which this mount does not have", a.path, r.Name)
	}
	if now, _ := os.Readlink(a.path); now != target {
		if now != "" { // the store has another mountpoint now
			_ = os.Remove(a.path)
		}
		if err := os.Symlink(target, a.path); err != nil {
			return fmt.Errorf("%w\nThe original is in %s", err, a.aside())
		}
	}
	if err := syncPath(filepath.Dir(a.path)); err != nil {
		return err
	}
	if r.Phase != moving {
		if r.Aside != "" {
			_ = unix.Rmdir(a.aside()) // an empty original is not worth keeping
		}
		return nil
	}
	if err := a.moveAside(target, a.inFiles(r.Staging), a.opts.Progress); err != nil {
		return err
	}
	r.Dirs, r.Aside = nil, ""
	return a.save(adopted)
}

func (a *Adoption) warnOfLinks(all *listing) {
	for _, it := range all.files {
		if name := it.names[0]; it.target != "" && !filepath.IsAbs(it.target) && !filepath.IsLocal(filepath.Join(filepath.Dir(name), it.target)) {
			a.opts.Warn(fmt.Sprintf("%s is a relative link out of the directory, and will lead elsewhere from the mount", filepath.Join(a.path, name)))
		}
	}
}
