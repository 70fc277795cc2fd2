package adopt

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

type phase string

const (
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
	recordVersion = 1
	recordSuffix  = ".agentfs"
)

// record says how far a directory has come. It is a hidden file beside it, and
// is on the disk before the step that it announces.
type record struct {
	Version int    `json:"version"`
	Phase   phase  `json:"phase"`
	Store   string `json:"store"`
	// Path, and the inode number of its Parent, tell a copy of the record from one that has moved.
	Path   string `json:"path,omitempty"`
	Parent uint64 `json:"parent,omitempty"`
	// Name is in files/, and Origin the ID of its store.Origin, which tells the store if it moves.
	Name   string `json:"name,omitempty"`
	Origin string `json:"origin,omitempty"`
	// InPlace says that the directory is a fallback, for the daemon to mount on.
	InPlace    bool   `json:"in_place,omitempty"`
	Mountpoint string `json:"mountpoint,omitempty"`
	// Aside is the original's name, beside the directory.
	Aside string `json:"aside,omitempty"`
	// Dirs has, while files remain to be moved, the attributes of Aside's
	// directories, which removing the files changes. The keys are quoted paths.
	Dirs map[string]attributes `json:"dirs,omitempty"`
}

// site is a directory's place, whether the directory, its link or nothing is there.
type site struct {
	path   string // its parents are no links
	record record // zero if there is none
}

func (s *site) beside(name string) string { return filepath.Join(filepath.Dir(s.path), name) }
func (s *site) recordPath() string        { return s.beside("." + filepath.Base(s.path) + recordSuffix) }
func (s *site) aside() string             { return s.beside(s.record.Aside) }

// findSite follows the user's own links to the directory, and stops at ours.
func findSite(path string, isMount func(string) bool) (*site, error) {
	for range 40 {
		dir, base := filepath.Split(path)
		parent, err := filepath.EvalSymlinks(dir)
		if err != nil {
			return nil, err
		}
		s := &site{path: filepath.Join(parent, base)}
		if err := s.load(); err != nil {
			return nil, err
		}
		target, err := os.Readlink(s.path)
		if err != nil || s.record.Phase != "" {
			return s, nil
		}
		if mountpoint, _, ok := splitTarget(target); ok && (isMount(mountpoint) || !exists(target)) {
			return s, nil
		}
		if path = filepath.Clean(target); !filepath.IsAbs(target) {
			path = s.beside(target)
		}
	}
	return nil, fmt.Errorf("%s: %w", path, syscall.ELOOP)
}

// splitTarget takes apart a link of ours, MOUNTPOINT/files/NAME.
func splitTarget(target string) (mountpoint, name string, ok bool) {
	files := filepath.Dir(target)
	return filepath.Dir(files), filepath.Base(target), filepath.IsAbs(target) && filepath.Base(files) == "files"
}

func (s *site) load() error {
	s.record = record{}
	data, err := os.ReadFile(s.recordPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	r := &s.record
	if err := json.Unmarshal(data, r); err != nil {
		return fmt.Errorf("%s is damaged: %w", s.recordPath(), err)
	}
	if r.Version != recordVersion {
		return fmt.Errorf("%s has version %d, and this agentfs reads version %d", s.recordPath(), r.Version, recordVersion)
	}
	for _, name := range []string{r.Name, r.Aside} {
		if name == "." || name == ".." || name != "" && name != filepath.Base(name) {
			return fmt.Errorf("%s is damaged: %q is not a file name", s.recordPath(), name)
		}
	}
	if (r.Phase == copying || r.Phase == moving) && r.Aside == "" {
		return fmt.Errorf("%s is damaged: it lacks a directory's name", s.recordPath())
	}
	if s.hasCopiedRecord() {
		s.record = record{}
	}
	return nil
}

// hasCopiedRecord reports whether the record came with a copy of the directory's
// parent, such as `cp -a ~/.claude` makes. Such a directory is not adopted.
func (s *site) hasCopiedRecord() bool {
	r := s.record
	if r.Path == "" || r.Path == s.path || r.Parent == s.parentInode() {
		return false
	}
	// An agent's own directory may have moved to another disk with its home.
	return exists((&site{path: r.Path}).recordPath()) ||
		!slices.ContainsFunc(foundDirs(), func(d Dir) bool { return s.is(d.Path) })
}

// is reports whether path is the site's, without looking at the directory itself.
func (s *site) is(path string) bool {
	return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path)) == s.path
}

func (s *site) parentInode() uint64 {
	var st syscall.Stat_t
	_ = syscall.Stat(filepath.Dir(s.path), &st) // 0 is no inode's number
	return st.Ino
}

func (s *site) save(p phase) error {
	s.record.Version, s.record.Phase, s.record.Path, s.record.Parent = recordVersion, p, s.path, s.parentInode()
	data, err := json.MarshalIndent(s.record, "", "  ")
	if err != nil {
		return err
	}
	temp := s.recordPath() + ".new"
	if err = os.WriteFile(temp, append(data, '\n'), 0o600); err == nil {
		err = syncPath(temp)
	}
	if err != nil {
		_ = os.Remove(temp)
		return err
	}
	return rename(temp, s.recordPath())
}

// lock keeps a second adopt or restore away, and reads the record as it then is.
func (s *site) lock() (unlock func(), err error) {
	parent, err := os.Open(filepath.Dir(s.path))
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(parent.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("another agentfs adopt or restore is at work in %s", parent.Name())
	} else { // NFS cannot lock a directory
		err = s.load()
	}
	if err != nil {
		_ = parent.Close()
		return nil, err
	}
	return func() { _ = parent.Close() }, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// freeName returns name, with a number if dir has it already.
func freeName(dir, name string) string {
	free := name
	for n := 2; exists(filepath.Join(dir, free)); n++ {
		free = name + "-" + strconv.Itoa(n)
	}
	return free
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// rename renames within a directory, durably. It never replaces a directory.
func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncPath(filepath.Dir(to))
}
