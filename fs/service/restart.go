package service

import (
	"errors"
	"fmt"
	"runtime"

	"agentfs/core/store"
	"agentfs/fs"
)

// Restart replaces the process of a main mount with this program, and returns
// the new mount. A mountpoint that is down is mounted, by its service if it has one.
// An empty mountpoint means the store's only one.
func Restart(storeDir, mountpoint string) (fs.Info, error) {
	program, err := ownProgram()
	if err != nil {
		return fs.Info{}, err
	}
	if mountpoint == "" {
		if mountpoint, err = onlyMountpoint(storeDir); err != nil {
			return fs.Info{}, err
		}
	}
	s, installed := Installed(mountpoint)
	info, err := fs.Lookup(mountpoint)
	switch {
	case err == nil && info.Adopted != "":
		return info, fmt.Errorf("%s is an adopted directory: name its store's mount, or none", info.Mountpoint)
	case errors.Is(err, fs.ErrNotMounted) && !installed:
		if info.Mountpoint, err = onlyMountpoint(storeDir); err != nil || store.RealPath(mountpoint) != info.Mountpoint {
			return info, fmt.Errorf("%s is %w: mount it with `agentfs mount --daemon`", mountpoint, fs.ErrNotMounted)
		}
		info.Store = storeDir
	case err != nil && !errors.Is(err, fs.ErrNotMounted):
		return info, err
	}
	switch {
	// launchd cannot be told of a new process, and macOS keeps no open file anyway.
	case installed && (!info.Live || runtime.GOOS == "darwin"):
		err = s.startInstalled()
	case !info.Live:
		err = successor{Mountpoint: info.Mountpoint, Store: info.Store, ReadOnly: info.ReadOnly}.run(program)
	default:
		err = fs.Restart(info, program)
	}
	if err != nil {
		return info, err
	}
	return fs.Lookup(mountpoint)
}

// onlyMountpoint returns where the store is mounted or, failing that, is expected to be.
func onlyMountpoint(storeDir string) (string, error) {
	info, err := fs.OnlyMount(storeDir)
	if !errors.Is(err, fs.ErrNotMounted) {
		return info.Mountpoint, err
	}
	if expected := expectedMountpoints(storeDir); len(expected) == 1 {
		return expected[0], nil
	}
	return "", fmt.Errorf("%w: mount it with `agentfs mount --daemon MOUNTPOINT`", err)
}

// successor starts the daemon that replaces the one with this Spec.
type successor Spec

// run goes through `mount --daemon`, so that the daemon is no child of ours.
// systemd learns of the exit only of its own children, and of orphans.
func (s successor) run(program string) error {
	return runTool(append(Spec(s).argv(program), "--daemon")...)
}

// Start also makes the new daemon the main process of a systemd unit.
func (s successor) Start(program string) error {
	if err := s.run(program); err != nil {
		return err
	}
	if info, err := fs.Lookup(s.Mountpoint); err == nil {
		if report, err := info.Ask(); err == nil {
			_ = notifySystemd(fmt.Sprintf("MAINPID=%d", report.Pid))
		}
	}
	return nil
}
