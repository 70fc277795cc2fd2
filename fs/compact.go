package fs

import (
	"context"
	"fmt"
	"os"
	"time"

	"agentfs/core/files"
	"agentfs/core/store"
	"agentfs/core/timestamp"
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
	idle, err := timestamp.ParseAge(text)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", compressAfterVariable, err)
	}
	return idle, nil
}

// compressIdle compresses the transcripts that have been idle for so long, until ctx ends.
func (s *Server) compressIdle(ctx context.Context, idle time.Duration) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(idle/4, store.RecheckAfter)):
		}
		tree, err := s.root.Repo().Files()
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
