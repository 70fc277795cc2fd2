package adopt

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"agentfs/core/store"
)

type phase string

const (
	notAdopted phase = ""
	// copying: the directory is where it was, and no agent has been led to the copy.
	copying phase = "copying"
	// moving: files go from Aside to the mount, one at a time.
	moving phase = "moving"
	// adopted: the mount has everything. Aside, if it exists, is only a backup.
	adopted phase = "adopted"
	// restored: the plain copy is whole, and takes the place of the link or the mount.
	restored phase = "restored"
)

const (
	stateVersion = 1
	stateSuffix  = ".agentfs"
)

// AdoptionState says how far the adoption of a directory has come. It is saved in a
// hidden file beside the directory, before the step that it announces.
type AdoptionState struct {
	// path is the directory's, whether that, its link or nothing is there. Its parents are no links.
	path string

	Version int    `json:"version"`
	Phase   phase  `json:"phase"`
	Store   string `json:"store"`
	// SavedPath, and the inode number of its Parent, tell a copy of the file from one that has moved.
	SavedPath string `json:"path,omitempty"`
	Parent    uint64 `json:"parent,omitempty"`
	// Name is in files/, and Origin the ID of its store.Origin, which identifies the store if it moves.
	Name   string `json:"name,omitempty"`
	Origin string `json:"origin,omitempty"`
	// InPlace says that the directory is a fallback, for the daemon to mount on.
	InPlace    bool   `json:"in_place,omitempty"`
	Mountpoint string `json:"mountpoint,omitempty"`
	// Aside is the original's name, beside the directory.
	Aside string `json:"aside,omitempty"`
	// Dirs has, while files remain to be moved, the attributes of Aside's
	// directories, which removing the files changes. The keys are quoted paths.
	Dirs map[string]dirAttributes `json:"dirs,omitempty"`
}

type dirAttributes struct {
	Mode  uint32    `json:"mode"`
	Atime time.Time `json:"atime"`
	Mtime time.Time `json:"mtime"`
}

func stateFile(dir string) string {
	return filepath.Join(filepath.Dir(dir), "."+filepath.Base(dir)+stateSuffix)
}

func (s *AdoptionState) parent() string    { return filepath.Dir(s.path) }
func (s *AdoptionState) asidePath() string { return filepath.Join(s.parent(), s.Aside) }

// resolveParent follows the links in all but the last element of path.
func resolveParent(path string) string {
	return filepath.Join(store.RealPath(filepath.Dir(path)), filepath.Base(path))
}

// mayBeAdopted reports whether an adoption of the directory has begun, without looking at it.
func mayBeAdopted(path string) bool {
	_, registered := adoptedEntry(resolveParent(path))
	return registered || exists(stateFile(path))
}

// findState follows the user's own links to the directory, and stops at ours.
func findState(path string, mountAt func(string) Mount) (*AdoptionState, error) {
	for range 40 {
		s, err := loadState(resolveParent(path))
		if err != nil || s.Phase != notAdopted {
			return s, err
		}
		if mount := mountAt(s.path); mount.Name != "" && linkTarget(s.path) == "" { // only the mount table still knows
			s.Phase, s.Store, s.Name, s.InPlace = adopted, mount.Store, mount.Name, true
			return s, nil
		}
		target := linkTarget(s.path)
		mountpoint, _, intoFiles := splitTarget(target)
		if target == "" || intoFiles && (mountAt(mountpoint).Store != "" || !exists(target)) {
			return s, nil
		}
		path = filepath.Clean(target)
		if !filepath.IsAbs(target) {
			path = filepath.Join(s.parent(), target)
		}
	}
	return nil, fmt.Errorf("%s: %w", path, syscall.ELOOP)
}

// splitTarget takes apart a link of ours, MOUNTPOINT/files/NAME.
func splitTarget(target string) (mountpoint, name string, ok bool) {
	files := filepath.Dir(target)
	return filepath.Dir(files), filepath.Base(target), filepath.IsAbs(target) && filepath.Base(files) == "files"
}

// loadState reads the state of the directory at path. If its file is lost, that is
// what this machine's registry says, unless the store is gone too. The result is never nil.
func loadState(path string) (*AdoptionState, error) {
	none, file := &AdoptionState{path: path}, stateFile(path)
	if store.InOwnMount(file) {
		return none, syscall.EDEADLK
	}
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		e, ok := adoptedEntry(path)
		s := &AdoptionState{path: path, Phase: adopted, Store: e.Store, Name: e.Name, Origin: e.Origin, InPlace: e.InPlace, Mountpoint: e.Mountpoint}
		if ok && exists(e.Store) && s.hasOriginIn(e.Store) {
			return s, nil
		}
		return none, nil
	} else if err != nil {
		return none, err
	}
	s := &AdoptionState{path: path}
	if err := json.Unmarshal(data, s); err != nil {
		return none, fmt.Errorf("%s is damaged: %w", file, err)
	}
	if s.Version != stateVersion {
		return none, fmt.Errorf("%s has version %d, and this agentfs reads version %d", file, s.Version, stateVersion)
	}
	for _, name := range []string{s.Name, s.Aside} {
		if name == "." || name == ".." || name != "" && name != filepath.Base(name) {
			return none, fmt.Errorf("%s is damaged: %q is not a file name", file, name)
		}
	}
	if (s.Phase == copying || s.Phase == moving) && s.Aside == "" {
		return none, fmt.Errorf("%s is damaged: it lacks a directory's name", file)
	}
	if s.isCopy() {
		return none, nil
	}
	return s, nil
}

// isCopy reports whether the file came with a copy of the directory's parent, such
// as `cp -a ~/.claude` makes. Such a directory is not adopted.
func (s *AdoptionState) isCopy() bool {
	if s.SavedPath == "" || s.SavedPath == s.path || s.Parent == s.parentInode() {
		return false
	}
	// An agent's own directory may have moved to another disk with its home.
	isAgents := slices.ContainsFunc(adoptableDirs(), func(d Dir) bool { return resolveParent(d.Path) == s.path })
	return exists(stateFile(s.SavedPath)) || !isAgents
}

func (s *AdoptionState) parentInode() uint64 {
	var st syscall.Stat_t
	_ = syscall.Stat(s.parent(), &st) // 0 is no inode's number
	return st.Ino
}

func (s *AdoptionState) save(p phase) error {
	if s.SavedPath != s.path { // it has moved with its parent
		if err := unregister(s.SavedPath); err != nil {
			return err
		}
	}
	s.Version, s.Phase, s.SavedPath, s.Parent = stateVersion, p, s.path, s.parentInode()
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return writeFile(stateFile(s.path), append(data, '\n'))
}

// remove ends the adoption. The registry goes first, or it would stand in for the file.
func (s *AdoptionState) remove() error {
	if err := unregister(s.path); err != nil {
		return err
	}
	if err := os.Remove(stateFile(s.path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// lock keeps a second adopt or restore away, and reads the state as it then is.
func (s *AdoptionState) lock(mountAt func(string) Mount) (unlock func(), err error) {
	if s.Phase != notAdopted { // the agent's home may have been removed
		_ = os.MkdirAll(s.parent(), 0o700) // Open reports a failure
	}
	parent, err := os.Open(s.parent())
	if err != nil {
		return nil, err
	}
	// Any other error is ignored, since NFS cannot lock a directory.
	if errors.Is(syscall.Flock(int(parent.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return nil, errors.Join(fmt.Errorf("another agentfs adopt or restore is at work in %s", s.parent()), parent.Close())
	}
	now, err := findState(s.path, mountAt)
	if err != nil {
		return nil, errors.Join(err, parent.Close())
	}
	*s = *now
	return func() { _ = parent.Close() }, nil
}

func (s *AdoptionState) syncParent() error {
	return withParent(s.path, func(dir *store.Dir, _ string) error { return dir.Sync(".") })
}

// rename durably renames something beside the directory. It never replaces a directory.
func (s *AdoptionState) rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return s.syncParent()
}

// writeFile replaces a file atomically and durably.
func writeFile(path string, data []byte) error {
	return withParent(path, func(dir *store.Dir, base string) error { return dir.WriteFile(base, data, store.Replace) })
}

func withParent(path string, do func(dir *store.Dir, base string) error) error {
	dir, err := store.OpenDir(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return do(dir, filepath.Base(path))
}
