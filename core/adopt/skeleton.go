package adopt

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"agentfs/core/adopt/internal/merge"
	"agentfs/core/store"
)

// A fallback has the adopted tree's directories, empty, since agents expect them
// in the middle of a session. A list in this machine's state tells those from the
// ones that an agent made while the mount was down: only the latter go into the
// store, so that a directory which was removed there does not come back.

func (f *Fallback) mirrored() map[string]bool {
	if dirs := loadGob[map[string]bool](f.entry, skeletonSuffix); dirs != nil {
		return dirs
	}
	return map[string]bool{}
}

// saveMirrored can fail at the cost of an empty directory that comes back.
func (f *Fallback) saveMirrored(dirs map[string]bool) { _ = saveGob(f.entry, skeletonSuffix, dirs) }

// mergeDirs creates in the store the directories that an agent has made.
func (f *Fallback) mergeDirs(ctx context.Context, dirs []*merge.Item, mirrored map[string]bool) error {
	if len(dirs) == 0 {
		return nil
	}
	job := merge.NewJob(&merge.Listing{Dirs: dirs}, f.st.top(ctx, f.entry.Name))
	job.Live = true // a directory that the store has already keeps its attributes
	if err := job.Run(ctx, nil); err != nil {
		return err
	}
	maps.Copy(mirrored, job.History.Dirs)
	f.saveMirrored(mirrored)
	return nil
}

// Mirror makes the directories at and below dir, a path in the source, match the
// store's. It logs a failure.
func (f *Fallback) Mirror(dir string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.mirrored()
	after := maps.Clone(before)
	maps.DeleteFunc(after, func(name string, _ bool) bool { return store.Within(name, dir) })
	found, err := scanFallback(f.dir, dir, nil)
	err = errors.Join(err, f.copyDirs(dir, after))
	for _, it := range slices.Backward(found.Dirs) {
		if err == nil && before[it.Name()] && !after[it.Name()] {
			_ = f.dir.Remove(it.Name()) // one with files in it is merged as new
		}
	}
	if err != nil {
		f.st.Store.Log().Warn("cannot prepare "+f.entry.Path+" for a time without the mount", "error", err)
		maps.Copy(after, before)
	}
	if !maps.Equal(before, after) {
		f.saveMirrored(after)
	}
}

// copyDirs creates the store's directories at and below dir, and adds them to made.
func (f *Fallback) copyDirs(dir string, made map[string]bool) error {
	entries, err := f.st.tree.List(path.Join(f.entry.Name, dir))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	} else if err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if err = f.dir.MkdirAll(dir); err != nil {
		return err
	}
	for name := dir; name != "." && !made[name]; name = path.Dir(name) {
		made[name] = true
	}
	for _, e := range entries {
		if name := path.Join(dir, e.Name); e.Type == unix.S_IFDIR && name != spoolDir {
			err = errors.Join(err, f.copyDirs(name, made))
		}
	}
	return err
}
