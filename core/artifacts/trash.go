package artifacts

import (
	"context"
	"os"
	"path"

	"agentfs/core/internal/discard"
	"agentfs/core/store"
)

// item describes a file at the top of the folder for the trash.
func (f Folder) item(name string) discard.Item {
	if f.session == nil {
		return discard.Item{Path: path.Join(sharedDir, name)}
	}
	return discard.Item{Path: f.session.ShownPath(name), Origin: f.session.File()}
}

// keepsVersions reports whether a name is an output's, whose old content goes to
// the trash when it is changed in place.
func (f Folder) keepsVersions(name string) bool {
	return isOutputName(name) && f.sub == nil && (f.fixed == sharedDir || f.isArtifactDir())
}

// inShared calls do with a file of the folder that belongs to no session, if the
// trash would keep that file, and reports whether it would.
func (f Folder) inShared(name string, do func(*store.Location) error) (bool, error) {
	info, err := f.Stat(name)
	if f.fixed != sharedDir || err != nil || info.IsDir() || discard.Worthless(name, info.Size()) {
		return false, nil
	}
	l, err := f.dir.Locate(path.Join(f.fixed, name))
	if err != nil {
		return true, err
	}
	defer l.Close()
	return true, do(l)
}

// keepVersion comes before a write from at to end or, if end is 0, a truncation to at.
func (f *File) keepVersion(at, end int64) error {
	if f.output == "" {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	stamp, err := f.stored.Stamp()
	if err != nil || !f.overwrites.Loses(stamp.Size, at, end) {
		return err
	}
	old, err := f.folder.Open(context.Background(), f.output, os.O_RDONLY)
	if err != nil { // it has lost its name, or may only be written
		return nil
	}
	defer old.Close()
	if named, err := old.stored.Stamp(); err != nil || named.Inode != stamp.Inode {
		return err
	}
	f.kept.Settle(f.kept.StartOf(old.stored))
	if f.kept, err = f.folder.item(f.output).Copy(f.folder.store, old.stored); err == nil {
		f.overwrites.Kept(stamp.Size, at, end)
	}
	return err
}

// settleVersion drops the kept version if the file starts with it now. With final
// it otherwise stays for good.
func (f *File) settleVersion(final bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.kept.Kept() {
		if superseded := f.folder.startsWith(f.output, f.kept); superseded || final {
			f.kept.Settle(superseded)
			if f.kept = (discard.Version{}); superseded {
				f.overwrites = discard.Overwrites{}
			}
		}
	}
}

func (f Folder) startsWith(name string, old discard.Version) bool {
	now, err := f.Open(context.Background(), name, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer now.Close()
	return old.StartOf(now.stored)
}
