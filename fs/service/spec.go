// Package service runs a mount as a process: in the foreground, in the
// background, or under systemd or launchd. It may import fs and core.
package service

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"agentfs/fs"
)

// Spec is the command line of `agentfs mount`.
type Spec struct {
	Mountpoint, Store, Session string
	ReadOnly                   bool
	// Log is a file, or empty for standard error.
	Log string
}

// Check makes the paths absolute, and refuses those that cannot work together.
func (s *Spec) Check() (err error) {
	if s.Mountpoint, s.Store, err = fs.CheckPaths(s.Mountpoint, s.Store); err != nil || s.Log == "" {
		return err
	}
	return s.logTo(s.Log)
}

// argv returns the command that serves the mount from any directory.
func (s Spec) argv(program string) []string {
	argv := []string{program, "mount", "--store", s.Store}
	if s.Session != "" {
		argv = append(argv, "--session", s.Session)
	}
	if s.ReadOnly {
		argv = append(argv, "--read-only")
	}
	if s.Log != "" {
		argv = append(argv, "--log", s.Log)
	}
	return append(argv, s.Mountpoint)
}

// parseArgv returns the store and the mountpoint in what argv has returned.
func parseArgv(argv []string) Spec {
	if i := slices.Index(argv, "--store"); i >= 0 && i+2 < len(argv) {
		return Spec{Store: argv[i+1], Mountpoint: argv[len(argv)-1]}
	}
	return Spec{}
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9]+`)

// mountName names a resolved mountpoint's service and log.
func mountName(mountpoint string) string {
	hash := sha256.Sum256([]byte(mountpoint))
	return fmt.Sprintf("%.40s-%x", unsafeInName.ReplaceAllString(filepath.Base(mountpoint), "_"), hash[:4])
}
