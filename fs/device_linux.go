package fs

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// mountDevice mounts, and returns the descriptor that the kernel's requests come
// from. go-fuse would keep that to itself.
func mountDevice(mountpoint string, opts *fuse.MountOptions, readOnly bool) (int, error) {
	options := fmt.Sprintf("max_read=%d", opts.MaxWrite)
	if !isRoot() {
		if readOnly {
			options += ",ro"
		}
		return mountWithHelper(mountpoint, options+",subtype="+opts.Name+",fsname="+opts.FsName)
	}
	fd, err := unix.Open(device, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	flags := uintptr(unix.MS_NOSUID | unix.MS_NODEV)
	if readOnly {
		flags |= unix.MS_RDONLY
	}
	options += fmt.Sprintf(",fd=%d,rootmode=%o,user_id=0,group_id=%d", fd, unix.S_IFDIR, os.Getegid())
	if err := unix.Mount(opts.FsName, mountpoint, "fuse."+opts.Name, flags, options); err != nil {
		_ = unix.Close(fd)
		return 0, err
	}
	return fd, nil
}

// mountWithHelper runs fusermount3, which hands the descriptor back over a socket.
func mountWithHelper(mountpoint, options string) (int, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Close(ends[0]) }()
	theirs := os.NewFile(uintptr(ends[1]), "socket")
	defer theirs.Close()

	if err := runFusermount(theirs, "-o", options, "--", mountpoint); err != nil {
		return 0, err
	}
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := unix.Recvmsg(ends[0], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	if err != nil {
		return 0, fmt.Errorf("fusermount3 sent no descriptor: %w", err)
	}
	if messages, _ := syscall.ParseSocketControlMessage(control[:size]); len(messages) == 1 {
		if fds, _ := syscall.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return fds[0], nil
		}
	}
	return 0, errors.New("fusermount3 sent no descriptor")
}
