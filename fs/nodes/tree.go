package nodes

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/history"
	"agentfs/core/repo"
	"agentfs/core/sink"
	"agentfs/core/store"
	"agentfs/core/trash"
)

// tree is what all nodes of one mount share. The kernel forgets nodes at will,
// so whatever must last lives here or on the disk.
type tree struct {
	cfg   Config
	log   *slog.Logger
	owner fuse.Owner

	*repo.Repo
	outputs  *artifacts.OutputIndex
	history  *history.Tree
	removals trash.Removals

	spills   sink.Runs
	warnings *warnings
	writers  set[*transcriptHandle]
	copies   copies
	retries  retries

	generation              atomic.Uint64
	refusals                atomic.Int64
	bytesRead, bytesWritten atomic.Int64
}

func newTree(cfg Config) (*tree, error) {
	t := &tree{cfg: cfg, owner: *fuse.CurrentOwner(), warnings: new(warnings)}
	t.log = t.warnings.tee(cfg.Log)
	var err error
	if t.Repo, err = repo.Open(cfg.StoreDir, store.Options{ReadOnly: cfg.ReadOnly, Log: t.log}); err != nil {
		return nil, err
	}
	t.outputs = artifacts.NewOutputIndex(t.Store, t.Sessions)
	t.history = history.Open(t.Repo, history.Options{CacheDir: cfg.CacheDir, Serving: true})
	return t, nil
}

// set is a set that is safe for concurrent use. The zero value is empty.
type set[T comparable] struct {
	mu    sync.Mutex
	items map[T]struct{}
}

func (s *set[T]) add(item T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.items == nil {
		s.items = map[T]struct{}{}
	}
	s.items[item] = struct{}{}
}

func (s *set[T]) remove(item T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.items, item)
	if len(s.items) == 0 {
		s.items = nil
	}
}

func (s *set[T]) list() []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.items))
}
