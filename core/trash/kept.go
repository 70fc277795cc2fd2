package trash

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"agentfs/core/agents"
)

// A kept directory, files/<name>.kept/, has what an agent's cleanup removed from
// files/<name>/. It is an ordinary directory and no part of the trash, but undelete
// brings files back from both.

// KeptPath returns where a path at or below files/<name> is kept.
func KeptPath(name string) string {
	top := prefix(name, 2)
	return top + agents.KeptSuffix + name[len(top):]
}

// KeptDir describes a kept directory.
type KeptDir struct {
	Path string `json:"path"`
	Size
}

// KeptDirs returns the kept directories that have files.
func (t *Trash) KeptDirs() (dirs []KeptDir) {
	_ = t.store.State().Walk("files", func(dir string, _ fs.FileMode, _ error) error {
		if strings.HasSuffix(dir, agents.KeptSuffix) {
			if files, _ := listFiles(t.store, dir, dir); len(files) > 0 { // fsck reports what cannot be listed
				dirs = append(dirs, KeptDir{dir, SizeOf(Batch{Files: files})})
			}
		}
		return fs.SkipDir
	})
	return dirs
}

// withKept adds the kept files at or below a path to what the trash has of it. Of a
// file that both have, it takes the one that was removed last.
func (t *Trash) withKept(b Batch, name string) (Batch, error) {
	state, source := t.store.State(), KeptPath(name)
	kept, err := listFiles(t.store, source, name)
	// A directory comes back without the kept files whose names are in use again.
	kept = slices.DeleteFunc(kept, func(f File) bool {
		_, err := state.Stamp(f.Path)
		return !errors.Is(err, fs.ErrNotExist)
	})
	if len(kept) > 0 && b.Replaced {
		b = Batch{}
	}
	if stamp, err := state.Stamp(source); err == nil && !isDir(stamp) {
		kept = []File{{name, stamp.Size, !stamp.Regular(), source}}
	}
	inTrash := b.Files
	for _, f := range kept {
		stamp, _ := state.Stamp(f.Source) // the rename has set its ctime
		if i := slices.IndexFunc(inTrash, func(other File) bool { return other.Path == f.Path }); i < 0 {
			b.Files = append(b.Files, f)
		} else if time.Unix(0, stamp.Changed).After(b.Time) {
			b.Files[i] = f
		}
	}
	return b, err
}

// Sources returns where the batch's files are: its name, a kept directory, or both.
func (b Batch) Sources() (names []string) {
	for _, f := range b.Files {
		if name := strings.TrimPrefix(prefix(f.Source, 2), Dir+"/"); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// pruneKept removes the directories that a file has left empty in a kept directory.
func (t *Trash) pruneKept(source string) {
	for dir := path.Dir(source); InFiles(dir); dir = path.Dir(dir) {
		if t.store.State().Remove(dir) != nil {
			return
		}
	}
}
