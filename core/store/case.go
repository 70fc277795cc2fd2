package store

import (
	"path"
	"slices"
	"strings"
	"syscall"
)

// listedDir is a directory's sorted names, as they were at its stamp.
type listedDir struct {
	stamp Stamp
	names []string
}

// Spelling returns name with its last element as the disk spells it. That differs
// only on a disk that ignores case, as APFS does by default.
func (d *Dir) Spelling(name string) string {
	dir, base := path.Split(name)
	other := strings.ToUpper(base)
	if other == base {
		other = strings.ToLower(base)
	}
	if _, err := d.Stamp(dir + other); other == base || err != nil {
		return name // nothing has that name, or the disk heeds case
	}
	names := d.sortedNames(path.Clean(dir))
	if _, exact := slices.BinarySearch(names, base); exact {
		return name
	}
	if _, err := d.Stamp(name); err != nil {
		return name
	}
	if i := slices.IndexFunc(names, func(stored string) bool { return strings.EqualFold(stored, base) }); i >= 0 {
		return dir + names[i]
	}
	return name
}

// sortedNames remembers the latest directory, so that `ls -l` lists it once.
func (d *Dir) sortedNames(dir string) []string {
	stamp, _ := d.Stamp(dir)
	if last := d.lastListed.Load(); last != nil && last.stamp == stamp {
		return last.names
	}
	listed := &listedDir{stamp: stamp.IfSettled()}
	entries, _ := d.ReadDir(dir) // without them, a name is taken as it is given
	for _, e := range entries {
		listed.names = append(listed.names, e.Name)
	}
	slices.Sort(listed.names)
	d.lastListed.Store(listed)
	return listed.names
}

// CheckCase fails with EPERM if writing to name would overwrite a file whose name
// differs only in case. EEXIST would mislead mv, since a lookup finds no such name.
func (d *Dir) CheckCase(name string) error {
	if stored := d.Spelling(name); stored != name {
		return Errorf(syscall.EPERM, "the store's disk ignores case, so it cannot hold %q beside %q", path.Base(name), path.Base(stored))
	}
	return nil
}
