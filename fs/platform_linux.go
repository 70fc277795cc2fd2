package fs

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/moby/sys/mountinfo"

	"agentfs/core/store"
)

const device = "/dev/fuse"

func isRoot() bool { return os.Geteuid() == 0 }

func (o Options) addPlatformOptions(m *fuse.MountOptions, _ string) {
	if !o.Portable {
		m.ExtraCapabilities = fuse.CAP_ATOMIC_O_TRUNC | fuse.CAP_DIRECT_IO_ALLOW_MMAP
	}
}

// checkFUSE says what the machine lacks for mounting.
func checkFUSE() error {
	if !isRoot() {
		if _, err := fusermount(); err != nil {
			return err
		}
	}
	// fusermount3 too opens the device with the user's own rights.
	dev, err := os.OpenFile(device, os.O_RDWR, 0)
	switch {
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("%w: FUSE needs it open to this user (the usual mode is 0666)", err)
	case err != nil:
		return fmt.Errorf("%w: load FUSE with `modprobe fuse`, or start the container with `--device %s`", err, device)
	}
	return dev.Close()
}

// fusermount finds the helper that mounts for users, also with a bare PATH.
func fusermount() (string, error) {
	for _, name := range []string{"fusermount3", "/bin/fusermount3", "fusermount", "/bin/fusermount"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("fusermount3 is not installed: install the fuse3 package (`sudo apt install fuse3` or `sudo dnf install fuse3`)")
}

func explainMountError(err error) error {
	if errors.Is(err, syscall.EPERM) {
		return fmt.Errorf("%w (a container needs `--cap-add SYS_ADMIN`)", err)
	}
	// Its other refusals, such as for the mountpoint's mode, have other words.
	if strings.HasSuffix(err.Error(), "mount failed: Permission denied") {
		return fmt.Errorf("%w\nFrom Ubuntu 25.04, AppArmor lets fusermount3 mount only in some places, such as below your home, "+
			"/mnt, /media and /tmp. Use one of those, or allow this one in /etc/apparmor.d/local/fusermount3", err)
	}
	return err
}

func readTable() (table []tableEntry, err error) {
	mounts, err := mountinfo.GetMounts(nil)
	for _, m := range mounts {
		table = append(table, tableEntry{m.Mountpoint, m.Source, strings.HasPrefix(m.Options, "ro"), store.Device{m.Major, m.Minor}})
	}
	return table, err
}

// runFusermount returns what the helper has printed as the error. socket may be nil.
func runFusermount(socket *os.File, args ...string) error {
	helper, err := fusermount()
	if err != nil {
		return err
	}
	cmd := exec.Command(helper, args...)
	cmd.Env, cmd.ExtraFiles = []string{"LC_ALL=C", "_FUSE_COMMFD=3"}, []*os.File{socket}
	if out, err := cmd.CombinedOutput(); err != nil {
		return errors.New(cmp.Or(strings.TrimSpace(string(out)), helper+": "+err.Error()))
	}
	return nil
}

func platformUnmount(mountpoint string, force bool) error {
	flags, args := 0, []string{"-u"}
	if force {
		flags, args = syscall.MNT_DETACH, []string{"-u", "-z"}
	}
	if isRoot() {
		return syscall.Unmount(mountpoint, flags)
	}
	err := runFusermount(nil, append(args, mountpoint)...)
	if err != nil && strings.HasSuffix(err.Error(), " busy") { // its exit code is 1 whatever the cause
		return syscall.EBUSY
	}
	return err
}

// socketAddress returns a name for path that fits the 108 bytes of a socket's
// address, however long the home directory is. It is valid until release.
func socketAddress(path string) (address string, release func(), err error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)), func() { _ = dir.Close() }, nil
}
