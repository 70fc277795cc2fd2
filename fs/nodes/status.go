package nodes

import (
	"context"
	"encoding/json"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"time"

	"agentfs/core/store"
)

const keptWarnings = 20

// warnings keeps the latest records of a slog.JSONHandler.
type warnings struct {
	mu     sync.Mutex
	latest []json.RawMessage
}

// tee returns a logger that writes to log, and keeps warnings here too.
func (w *warnings) tee(log *slog.Logger) *slog.Logger {
	keep := slog.NewJSONHandler(w, &slog.HandlerOptions{Level: slog.LevelWarn})
	if log == nil {
		return slog.New(keep)
	}
	return slog.New(slog.NewMultiHandler(log.Handler(), keep))
}

func (w *warnings) Write(record []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest = append(w.latest[max(0, len(w.latest)+1-keptWarnings):], slices.Clone(record))
	return len(record), nil
}

func (w *warnings) list() []json.RawMessage {
	w.mu.Lock()
	defer w.mu.Unlock()
	return append([]json.RawMessage{}, w.latest...)
}

type statusReport struct {
	Version  string            `json:"version"`
	Store    string            `json:"store"`
	Format   int               `json:"format"`
	ReadOnly bool              `json:"readOnly"`
	Socket   string            `json:"socket"`
	Counters statusCounters    `json:"counters"`
	Warnings []json.RawMessage `json:"warnings"`
}

type statusCounters struct {
	BytesRead       int64 `json:"sessionBytesRead"`
	BytesWritten    int64 `json:"sessionBytesWritten"`
	UnfinishedBytes int64 `json:"unfinishedLineBytes"`
	JSONParses      int64 `json:"jsonParses"`
	Refusals        int64 `json:"refusals"`
	Retries         int64 `json:"retries"`
	Goroutines      int   `json:"goroutines"`
}

// status is the content of .status.
func (t *tree) status(context.Context) ([]byte, time.Time, error) {
	socket, _ := t.cfg.Socket() // the warnings have the cause
	report, err := json.MarshalIndent(statusReport{
		Version: t.cfg.Version, Store: t.Store.Path(), Format: store.FormatVersion, ReadOnly: t.cfg.ReadOnly, Socket: socket,
		Counters: statusCounters{
			BytesRead: t.bytesRead.Load(), BytesWritten: t.bytesWritten.Load(), UnfinishedBytes: t.Sessions.Unfinished(),
			JSONParses: t.outputs.Parses(), Refusals: t.refusals.Load(), Retries: t.retries.count.Load(), Goroutines: runtime.NumGoroutine(),
		},
		Warnings: t.warnings.list(),
	}, "", "  ")
	return append(report, '\n'), time.Now(), err
}
