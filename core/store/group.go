package store

import "golang.org/x/sys/unix"

// InheritedGroup returns the group of the directory that holds the name, and
// reports whether that directory is setgid, so that new files take its group.
func (l *Location) InheritedGroup() (gid int, ok bool) {
	var st unix.Stat_t
	err := unix.Fstat(l.parent, &st)
	return int(st.Gid), err == nil && st.Mode&unix.S_ISGID != 0
}
