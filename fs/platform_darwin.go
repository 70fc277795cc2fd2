package fs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

func (o Options) addPlatformOptions(m *fuse.MountOptions, mountpoint string) {
	// A comma would end the option, and Finder shows a colon as a slash.
	volume := strings.NewReplacer(",", "_", `\`, "_", ":", "_").Replace(filepath.Base(mountpoint))
	// noappledouble keeps out .DS_Store and ._*. Without novncache the kernel
	// keeps a name whatever its timeout, and a "+" name would be used twice.
	m.Options = append(m.Options, "volname="+volume, "noappledouble", "novncache")
	if o.ReadOnly {
		m.Options = append(m.Options, "rdonly")
	}
}

// checkFUSE says what the machine lacks for mounting.
func checkFUSE() error {
	if _, err := os.Stat("/Library/Filesystems/macfuse.fs"); err != nil {
		return errors.New("macFUSE is not installed: install it with `brew install --cask macfuse`")
	}
	return nil
}

func explainMountError(err error) error {
	return fmt.Errorf("%w (is macFUSE allowed under System Settings, Privacy & Security?)", err)
}

func platformUnmount(mountpoint string, force bool) error {
	if force {
		return unix.Unmount(mountpoint, unix.MNT_FORCE)
	}
	return unix.Unmount(mountpoint, 0)
}
