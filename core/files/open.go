package files

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
)

// Two bytes of each stored file serve as locks between processes.
const (
	// contentLock is held during one operation, shared if it only reads.
	contentLock = 0
	// openLock is shared by all who have the file open.
	openLock = 1
)

// journalMode is a journal's mode on disk. Its header has the presented one, so
// that it can be read and swept whatever that is.
const journalMode = 0o600

// OpenFile opens a regular file with the flags of os.OpenFile. A file that it
// creates has exactly the given permissions.
func (t *Tree) OpenFile(name string, flag int, mode uint32) (f *File, err error) {
	err = t.at(name, func(p *store.Place) error {
		for {
			if flag&(os.O_CREATE|os.O_EXCL) != os.O_CREATE|os.O_EXCL {
				if f, err = t.openExisting(p, flag); flag&os.O_CREATE == 0 || !errors.Is(err, fs.ErrNotExist) {
					return err
				}
			}
			f, err = t.create(p, IsTranscriptName(name), flag, mode&permissionBits)
			if flag&os.O_EXCL != 0 || !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	})
	return f, err
}

// Export opens a file for reading, and a transcript also if its mode forbids that.
func (t *Tree) Export(name string) (f *File, err error) {
	err = t.at(name, func(p *store.Place) error {
		f, err = t.open(p, os.O_RDONLY)
		return err
	})
	return f, err
}

func writes(flag int) bool { return flag&(os.O_WRONLY|os.O_RDWR|os.O_TRUNC) != 0 }

func (t *Tree) openExisting(p *store.Place, flag int) (*File, error) {
	f, err := t.open(p, flag)
	if err != nil {
		return nil, err
	}
	if err = f.permit(flag); err == nil && flag&os.O_TRUNC != 0 {
		err = f.Truncate(0)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// permit checks the presented mode, which the system cannot do for a journal.
func (f *File) permit(flag int) error {
	if os.Geteuid() == 0 {
		return nil
	}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if writes(flag) && info.Mode&unix.S_IWUSR == 0 || flag&os.O_WRONLY == 0 && info.Mode&unix.S_IRUSR == 0 {
		return store.Errorf(syscall.EACCES, "%s has mode %04o", f.stored.Name(), info.Mode&permissionBits)
	}
	return nil
}

func (t *Tree) create(p *store.Place, transcript bool, flag int, mode uint32) (*File, error) {
	if transcript {
		if err := t.createJournal(p, mode); err != nil {
			return nil, err
		}
		return t.open(p, flag)
	}
	stored, err := p.Open(os.O_RDWR | os.O_CREATE | os.O_EXCL)
	if err != nil {
		return nil, err
	}
	if err := unix.Fchmod(int(stored.Fd()), mode); err != nil {
		_ = stored.Close()
		return nil, os.NewSyscallError("chmod", err)
	}
	return t.hold(stored, flag)
}

// createJournal gives the file its name only once it shows its kind.
func (t *Tree) createJournal(p *store.Place, mode uint32) error {
	temp, err := t.dir.CreateTemp(".")
	if err != nil {
		return err
	}
	defer temp.Discard()
	if _, err := temp.Write(journal.Empty(mode)); err != nil {
		return err
	}
	from, err := t.dir.Locate(temp.Name())
	if err != nil {
		return err
	}
	defer from.Close()
	return from.Rename(p, store.NoReplace)
}

// open opens an existing file, whatever its presented mode.
func (t *Tree) open(p *store.Place, flag int) (*File, error) {
	for {
		stored, err := t.openStored(p, flag)
		if err != nil {
			return nil, err
		}
		f, err := t.hold(stored, flag)
		if err != nil {
			return nil, err
		}
		// It may have lost its name just before we held it, with nobody to keep
		// its blobs. The name then is free, or another file's.
		if st, err := f.fstat(); err != nil || st.Nlink > 0 {
			return f, nil
		}
		_ = f.Close()
	}
}

// openStored opens for reading and writing where it can: a writer must read the
// file's kind, and a reader may set the mode in a journal's header.
func (t *Tree) openStored(p *store.Place, flag int) (*store.File, error) {
	stored, err := p.Open(os.O_RDWR)
	switch {
	case err == nil:
		return stored, nil
	case !writes(flag) && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)):
		return p.Open(os.O_RDONLY)
	case !errors.Is(err, syscall.EACCES):
		return nil, err
	}
	st, statErr := p.Stat()
	mode := InfoOf(&st).Mode & permissionBits
	if statErr != nil || mode&(unix.S_IRUSR|unix.S_IWUSR) != unix.S_IWUSR || p.Chmod(mode|unix.S_IRUSR) != nil {
		return nil, err
	}
	defer func() { _ = p.Chmod(mode) }() // an ordinary write-only file, readable for this moment
	return p.Open(os.O_RDWR)
}

// hold makes a File of a stored one, and closes that if it fails.
func (t *Tree) hold(stored *store.File, flag int) (*File, error) {
	stamp, err := stored.Stamp()
	if err == nil && !stamp.Regular() {
		err = store.Errorf(syscall.EINVAL, "%s is not a regular file", stored.Name())
	}
	if err == nil {
		err = stored.LockByte(openLock, unix.F_RDLCK, true)
	}
	if err != nil {
		_ = stored.Close()
		return nil, err
	}
	f := &File{tree: t, stored: stored, inode: t.acquire(stamp.Inode), flag: flag}
	f.blobs.Blobs = t.blobs
	f.reader.Blobs, f.reader.HoldRepeats = t.blobs, true
	return f, nil
}
