package adopt

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// changeWatch tells of writes in directories that have no path. Its methods are
// for one goroutine.
type changeWatch struct {
	fd      int
	inotify *os.File
	changed chan struct{}
	missed  bool
}

func watchChanges() *changeWatch {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return &changeWatch{fd: -1, missed: true}
	}
	w := &changeWatch{fd: fd, inotify: os.NewFile(uintptr(fd), "inotify"), changed: make(chan struct{}, 1)}
	go func() {
		for events := make([]byte, 16<<10); ; {
			if _, err := w.inotify.Read(events); err != nil {
				return
			}
			select {
			case w.changed <- struct{}{}:
			default:
			}
		}
	}()
	return w
}

func (w *changeWatch) add(dir *os.File) {
	const writes = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_MODIFY | unix.IN_CLOSE_WRITE
	if _, err := unix.InotifyAddWatch(w.fd, "/proc/self/fd/"+strconv.Itoa(int(dir.Fd())), writes); err != nil {
		w.missed = true
	}
}

// complete reports whether every write is signalled. The kernel limits each user's watches.
func (w *changeWatch) complete() bool          { return !w.missed }
func (w *changeWatch) signal() <-chan struct{} { return w.changed }
func (w *changeWatch) close()                  { _ = w.inotify.Close() }

// leaseCheck asks the kernel whether any process, in any namespace, has f open for
// writing: it grants a read lease only if none has. Not every filesystem has leases,
// and NFS refuses them for reasons of its own.
func leaseCheck(f *os.File) (hasWriter, known bool) {
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	var disk unix.Statfs_t
	if errors.Is(err, unix.EAGAIN) && unix.Fstatfs(int(f.Fd()), &disk) == nil && disk.Type != unix.NFS_SUPER_MAGIC {
		return true, true
	}
	return false, err == nil
}
