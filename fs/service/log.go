package service

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"gopkg.in/natefinch/lumberjack.v2"

	"agentfs/core/store"
	"agentfs/fs"
)

func (s *Spec) logTo(path string) (err error) {
	if s.Log, err = fs.Resolve(path); err != nil {
		return fmt.Errorf("log: %w", err)
	}
	if store.Within(s.Log, s.Mountpoint) {
		return fmt.Errorf("the log %s is inside the mountpoint: name another with --log", s.Log)
	}
	// Rotation renames the file, which must not happen to a device.
	if info, err := os.Stat(s.Log); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("the log %s is not a regular file", s.Log)
	}
	return nil
}

// logToFile picks a file, if none is named, outside the store, which may be read-only.
func (s *Spec) logToFile() error {
	if s.Log != "" {
		return nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return fmt.Errorf("no place for the log: %w", err)
	}
	dir := filepath.Join(home, ".local", "state")
	if runtime.GOOS == "darwin" {
		dir = filepath.Join(home, "Library", "Logs")
	}
	return s.logTo(filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), dir), "agentfs", mountName(s.Mountpoint)+".log"))
}

// logFile is a log of bounded size that also receives the report of a crash.
type logFile struct{ lumberjack.Logger }

func openLogFile(path string) (*logFile, error) {
	l := &logFile{lumberjack.Logger{Filename: path, MaxSize: 1, MaxBackups: 1}}
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), l.catchCrashes()); err != nil {
		return nil, fmt.Errorf("log: %w", err)
	}
	return l, nil
}

func (l *logFile) Write(p []byte) (int, error) {
	n, err := l.Logger.Write(p)
	return n, errors.Join(err, l.catchCrashes()) // the write may have begun a new file
}

func (l *logFile) catchCrashes() error {
	f, err := os.OpenFile(l.Filename, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	return debug.SetCrashOutput(f, debug.CrashOptions{})
}
