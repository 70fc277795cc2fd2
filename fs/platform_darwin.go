package fs

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"agentfs/core/store"
)

func (o Options) addPlatformOptions(m *fuse.MountOptions, mountpoint string) {
	// A comma would end the option, and Finder shows a colon as a slash.
	volume := strings.NewReplacer(",", "_", `\`, "_", ":", "_").Replace(filepath.Base(mountpoint))
	// Without novncache the kernel keeps a name whatever its timeout, and a "+" name
	// would be used twice. noappledouble would fail any copy that has a .DS_Store.
	m.Options = append(m.Options, "volname="+volume, "novncache")
	if o.ReadOnly {
		m.Options = append(m.Options, "rdonly")
	}
}

// checkFUSE says what the machine lacks for mounting.
func checkFUSE() error { return checkMacFUSE("/") }

func explainMountError(err error) error { return fmt.Errorf("%w\n%s", err, kernelExtensionAdvice) }

// readTable uses MNT_NOWAIT, which asks no filesystem, so a stuck one cannot block it.
func readTable() (table []tableEntry, err error) {
	count, err := unix.Getfsstat(nil, unix.MNT_NOWAIT)
	if err != nil {
		return nil, err
	}
	mounts := make([]unix.Statfs_t, count+16) // room for those mounted meanwhile
	if count, err = unix.Getfsstat(mounts, unix.MNT_NOWAIT); err != nil {
		return nil, err
	}
	for _, m := range mounts[:count] {
		table = append(table, tableEntry{
			unix.ByteSliceToString(m.Mntonname[:]), unix.ByteSliceToString(m.Mntfromname[:]),
			m.Flags&unix.MNT_RDONLY != 0, store.Device{int(m.Fsid.Val[0]), int(m.Fsid.Val[1])},
		})
	}
	return table, nil
}

func platformUnmount(mountpoint string, force bool) error {
	if force {
		return unix.Unmount(mountpoint, unix.MNT_FORCE)
	}
	return unix.Unmount(mountpoint, 0)
}

func socketAddress(path string) (address string, release func(), err error) {
	return path, func() {}, nil
}
