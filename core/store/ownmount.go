package store

import (
	"sync"
)

// A daemon must send no request to its own mount. Before it serves, nothing answers.
// Later, a thread that waits for its own process cannot be killed, and so keeps the
// mount from ever ending. So code that can run in the daemon asks InOwnMount before it
// touches a path that comes from a variable, a link, a transcript or a registry entry.

var ownMounts = struct {
	sync.RWMutex
	count   map[string]int // by mountpoint
	devices map[Device]int
}{count: map[string]int{}, devices: map[Device]int{}}

// Device is the major and minor number of a filesystem.
type Device [2]int

// AvoidMount tells this process that it serves a mountpoint, an absolute path without
// links, until release is called. Call it before mounting.
func AvoidMount(mountpoint string) (release func()) { return avoid(ownMounts.count, mountpoint) }

// AvoidDevice is AvoidMount for the other paths at which bind mounts show a mount.
func AvoidDevice(device Device) (release func()) { return avoid(ownMounts.devices, device) }

func avoid[K comparable](counts map[K]int, key K) (release func()) {
	add := func(n int) {
		ownMounts.Lock()
		defer ownMounts.Unlock()
		counts[key] += n
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

// isOwnBindMount takes a path whose parent is not in a mount of this process.
func isOwnBindMount(path string) bool {
	device, err := cachedDevice(path)
	ownMounts.RLock()
	defer ownMounts.RUnlock()
	return err == nil && ownMounts.devices[device] > 0
}

// IsOwnMountpoint reports whether this process serves path, which is absolute and has no links.
func IsOwnMountpoint(path string) bool {
	ownMounts.RLock()
	defer ownMounts.RUnlock()
	return ownMounts.count[path] > 0
}

// InOwnMount reports whether path leads into or through a mount that this process
// serves. It finds that out without a request to the mount.
func InOwnMount(path string) bool {
	_, entered, _ := resolve(path)
	return entered
}
