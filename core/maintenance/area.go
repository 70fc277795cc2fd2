// Package maintenance checks, repairs, sweeps and measures a store. All of it is
// safe beside mounts and other agentfs processes.
//
// Check, PlanSweep and Measure change nothing, and are meant for a store that is
// open read-only. Report.Repair and Sweep.Apply carry out what the first two
// found, on the same store opened for writing.
package maintenance

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"

	"agentfs/core/store"
)

// Directories of a store, relative to it.
const (
	blobsDir    = "blobs"
	sessionsDir = "sessions"
	stateDir    = ".agentfs"
	outputsDir  = "agent"
	archiveDir  = "archive" // oh-my-pi's

	// These belong to the packages files and blobstore.
	filesDir     = stateDir + "/files"
	unlinkedDir  = stateDir + "/files-unlinked"
	fileBlobsDir = stateDir + "/files-blobs"
	originsDir   = stateDir + "/origins"
)

// area is a part of the store that has its own rules, and perhaps its own disk.
type area int

const (
	sessionBlobs area = iota
	fileBlobs
	sessionTree
	unlinkedFiles
	elsewhere
)

var blobAreas = []area{sessionBlobs, fileBlobs}

// dir returns the Dir that names in the area are relative to, and the area's own
// directory there.
func (a area) dir(st *store.Store) (dir *store.Dir, top string) {
	switch a {
	case sessionBlobs:
		return st.Blobs(), "."
	case sessionTree:
		return st.Sessions(), "."
	case fileBlobs:
		return st.Root(), fileBlobsDir
	case unlinkedFiles:
		return st.Root(), unlinkedDir
	}
	return st.Root(), stateDir
}

// path returns a name in the area relative to the store.
func (a area) path(name string) string {
	switch a {
	case sessionBlobs:
		return path.Join(blobsDir, name)
	case sessionTree:
		return path.Join(sessionsDir, name)
	}
	return name
}

// checkLinks refuses a store with a part that is out of reach, as it is when a
// disk is not mounted. That part must not be taken for empty.
func checkLinks(st *store.Store) error {
	for _, name := range []string{blobsDir, sessionsDir} {
		link := st.Root().Path(name)
		if target, err := os.Readlink(link); err == nil {
			if _, err := os.Stat(link); err != nil {
				return fmt.Errorf("%s is a link to %s: %w", link, target, cause(err))
			}
		}
	}
	return nil
}

// gone reports whether err says that a name has vanished, which beside a live
// mount is normal.
func gone(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// cause strips the operation and the name from an error of the system.
func cause(err error) error {
	if pathErr, ok := err.(*fs.PathError); ok { //nolint:errorlint // a wrapper's own words must stay
		return pathErr.Err
	}
	return err
}

// walk calls visit for everything below name, and follows no link. visit may
// return fs.SkipDir. It is called a second time, with the error, for a directory
// that cannot be listed.
func walk(dir *store.Dir, name string, visit func(name string, kind fs.FileMode, err error) error) error {
	entries, err := dir.ReadDir(name)
	if gone(err) || errors.Is(err, syscall.ENOTDIR) && name != "." {
		return nil
	} else if err != nil {
		return visit(name, fs.ModeDir, err)
	}
	for _, e := range entries {
		child := path.Join(name, e.Name)
		err := visit(child, e.Type, nil)
		if err == nil && e.Type.IsDir() {
			err = walk(dir, child, visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}
