package fs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"agentfs/core/agents"
)

// runDir returns the directory for the daemons' sockets, and creates it. It is in
// the user's state directory: /tmp and /run/user get cleaned, and in /tmp another
// user can take a name first.
func runDir() (string, error) {
	dir, err := runDirPath()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return dir, checkPrivate(dir)
}

func runDirPath() (string, error) {
	registry, err := agents.RegistryDir()
	return filepath.Join(filepath.Dir(registry), "run"), err
}

func checkPrivate(dir string) error {
	info, err := os.Lstat(dir)
	if err == nil && (!info.IsDir() || info.Mode()&0o077 != 0 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid()) {
		return fmt.Errorf("%s is not a directory that only this user can enter", dir)
	}
	return err
}

// socketPath includes the host's name, since machines may share a home directory.
func socketPath(daemon string) (string, error) {
	dir, dirErr := runDirPath()
	host, hostErr := os.Hostname()
	name := fmt.Sprintf("%.8x.sock", sha256.Sum256([]byte(host+"/"+daemon)))
	return filepath.Join(dir, name), errors.Join(dirErr, hostErr)
}

// formerSocketPath is where a daemon of release 2fdb069 listens. It is needed to
// replace that daemon without failing a write.
func formerSocketPath(daemon string) string {
	return fmt.Sprintf("/tmp/agentfs-%d/%s.sock", os.Geteuid(), daemon)
}
