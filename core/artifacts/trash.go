package artifacts

import (
	"os"
	"path"
	"strings"

	"agentfs/core/sessions"
	"agentfs/core/trash"
)

// item describes a file in the folder for the trash.
func (f Folder) item(name string) trash.Item {
	if f.session == nil {
		return trash.Item{Path: path.Join(sharedDir, name)}
	}
	below, _ := f.below(name) // after an error, where it was last seen
	return trash.Item{Path: f.session.MountPath(below), Origin: f.session.File()}
}

// keepsVersions reports whether a name is an output's, whose old content goes to
// the trash when it is changed in place.
func (f Folder) keepsVersions(name string) bool {
	if !isOutputName(name) || f.fixed != sharedDir && !f.isArtifactDir() {
		return false
	}
	below, err := f.below(name)
	return err == nil && sessions.IsOutputPath(strings.TrimSuffix(below, path.Ext(below)))
}

// settle ends a guard's work on the file that has a name now.
func (f Folder) settle(guard *trash.Guard, name string, final bool) (dropped bool) {
	return guard.Settle(final, func(old string) bool {
		now, err := f.openStored(name, os.O_RDONLY)
		if err != nil {
			return false
		}
		defer now.Close()
		return trash.StartsWithStored(now, f.store, old)
	})
}

// keepVersion comes before a write from at to end or, if end is 0, a truncation to at.
func (f *File) keepVersion(at, end int64) error {
	if f.output == "" {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	stamp, err := f.stored.Stamp()
	if err != nil {
		return err
	}
	return f.overwrites.Before(stamp.Size, at, end, func() error {
		old, err := f.folder.openStored(f.output, os.O_RDONLY)
		if err != nil { // it has lost its name, or may only be written
			return nil
		}
		defer old.Close()
		if named, err := old.Stamp(); err != nil || named.Inode != stamp.Inode {
			return err
		}
		f.folder.settle(&f.versions, f.output, true)
		return f.versions.Copy(f.folder.store, f.folder.item(f.output), old)
	})
}

func (f *File) settleVersion(final bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.folder.settle(&f.versions, f.output, final) {
		f.overwrites = trash.Overwrites{}
	}
}
