package sessions

import (
	"context"
	"log/slog"
	"sync"
)

// maxWarnings keeps a store that has lost its blobs from filling the memory and the log.
const maxWarnings = 1000

// warnings reports each unusable reference or directory once.
type warnings struct {
	mu   sync.Mutex
	seen map[string]bool
}

func (w *warnings) warn(log *slog.Logger, key, message string, attrs ...slog.Attr) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen[key] || len(w.seen) == maxWarnings {
		return
	}
	if w.seen == nil {
		w.seen = map[string]bool{}
	}
	w.seen[key] = true
	log.LogAttrs(context.Background(), slog.LevelWarn, message, attrs...)
	if len(w.seen) == maxWarnings {
		log.Warn("there are too many such warnings to go on: agentfs fsck reports all damage")
	}
}
