package fs

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"agentfs/core/files"
	"agentfs/core/store"
)

const (
	// compressAfterVariable says how long a transcript must be idle before a mount
	// compresses it. 0 means never.
	compressAfterVariable = "AGENTFS_COMPRESS_AFTER"
	defaultCompressAfter  = time.Hour
)

func compressAfter() (time.Duration, error) {
	text := os.Getenv(compressAfterVariable)
	if text == "" {
		return defaultCompressAfter, nil
	}
	idle, err := time.ParseDuration(text)
	if err != nil || idle < 0 {
		return 0, fmt.Errorf("%s is %q, and takes 0 or a time in s, m or h: a week is 168h", compressAfterVariable, text)
	}
	return idle, nil
}

// CheckCompressible fails if the store is mounted on this machine by a release
// that cannot read compressed transcripts. Agents would get errors from it.
func CheckCompressible(store string) error { return checkOtherMounts(store, "") }

func checkOtherMounts(storeDir, own string) error {
	mounts, err := mountsOf(storeDir)
	if err != nil {
		return err
	}
	for _, m := range mounts {
		if m.Adopted != "" || m.Mountpoint == own || isDead(m.Mountpoint) {
			continue
		}
		err := within(answerLimit, func() error {
			var status struct{ Format int }
			data, err := os.ReadFile(filepath.Join(m.Mountpoint, ".status"))
			if err == nil {
				err = json.Unmarshal(data, &status)
			}
			if err == nil && status.Format < store.FormatVersion {
				return fmt.Errorf("its agentfs cannot read compressed transcripts: run `agentfs restart %s`", m.Mountpoint)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("the store is mounted on %s: %w", m.Mountpoint, err)
		}
	}
	return nil
}

// compressIdle compresses the transcripts that have been idle for so long, until ctx ends.
func (s *Server) compressIdle(ctx context.Context, idle time.Duration) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(idle/4, store.RecheckAfter)):
		}
		_, tree, err := s.root.Files()
		if err == nil {
			err = checkOtherMounts(s.opts.Store, s.main.Mountpoint)
		}
		if err == nil {
			err = tree.Compact(ctx, files.CompactOptions{Idle: idle, Background: true}, func(c files.Compacted) {
				if c.Err != nil {
					s.log.Warn("cannot compress a transcript", "path", c.Path, "cause", c.Err)
				}
			})
		}
		if err != nil && ctx.Err() == nil {
			s.log.Warn("idle transcripts are not being compressed", "cause", err)
		}
	}
}
