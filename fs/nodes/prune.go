package nodes

import (
	"slices"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// The kernel keeps every node that it has looked up until its own memory runs
// short, so a walk over many sessions or JSON values would cost the daemon a
// kilobyte for each name. It is asked to drop all but the newest.
const (
	mostNodes = 52_000 // five for each of 10,000 sessions
	// keptNodes takes over once that is reached: a longer walk finds none again anyway.
	keptNodes  = 16_000
	pruneBatch = 1024
)

type pruner struct {
	fuse.RawFileSystem
	prune func(nodes []uint64)

	mu     sync.Mutex // guards the rest
	newest uint64     // go-fuse numbers nodes in order
	known  []uint64   // oldest first
	limit  int
}

// Prune wraps the filesystem that serves a Root. prune is given the ids of nodes that
// the kernel should forget unless they are in use, and must not wait.
func Prune(raw fuse.RawFileSystem, prune func(nodes []uint64)) fuse.RawFileSystem {
	return &pruner{RawFileSystem: raw, prune: prune, limit: mostNodes}
}

func (p *pruner) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	status := p.RawFileSystem.Lookup(cancel, in, name, out)
	// A node in files/ holds an index that is costly to make again.
	if !status.Ok() || out.Ino&derivedIno == 0 {
		return status
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if out.NodeId > p.newest {
		p.newest, p.known = out.NodeId, append(p.known, out.NodeId)
	}
	if len(p.known) == p.limit+pruneBatch {
		p.limit = max(keptNodes, p.limit-3*pruneBatch) // by steps, since forgetting takes memory too
		oldest := slices.Clone(p.known[:len(p.known)-p.limit])
		p.known = p.known[len(oldest):]
		slices.Reverse(oldest) // a directory is in use until its children have gone
		p.prune(oldest)
	}
	return status
}
