package store

import (
	"time"

	"golang.org/x/sys/unix"
)

func renameNoReplace(fromDir int, from string, toDir int, to string) error {
	return unix.Renameat2(fromDir, from, toDir, to, unix.RENAME_NOREPLACE)
}

// cloneFile has nothing to add on Linux, where copy_file_range shares blocks.
func (*Dir) cloneFile(*File, string) bool { return false }

// inodeGeneration returns the export handle of a name in fd, or with "" of fd
// itself. It has the count of how often the inode number was used.
func inodeGeneration(fd int, name string) []byte {
	handle, _, err := unix.NameToHandleAt(fd, name, unix.AT_EMPTY_PATH)
	if err != nil {
		return nil
	}
	return handle.Bytes()
}

func birth(dir int, name string) time.Time {
	var st unix.Statx_t
	if unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &st) != nil || st.Mask&unix.STATX_BTIME == 0 {
		return time.Time{}
	}
	return time.Unix(st.Btime.Sec, int64(st.Btime.Nsec))
}
