package fs

import (
	"maps"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// openFiles remembers the files that a mount has open. When a mount ends, the
// kernel drops the requests to release them. The process of an adopted
// directory's mount lives on, and would hold them for good.
type openFiles struct {
	fuse.RawFileSystem
	mu    sync.Mutex        // guards nodes
	nodes map[uint64]uint64 // by file handle
}

func trackOpenFiles(raw fuse.RawFileSystem) *openFiles {
	return &openFiles{RawFileSystem: raw, nodes: map[uint64]uint64{}}
}

func (o *openFiles) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	status := o.RawFileSystem.Open(cancel, in, out)
	return o.opened(status, out.Fh, in.NodeId)
}

func (o *openFiles) Create(cancel <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	status := o.RawFileSystem.Create(cancel, in, name, out)
	return o.opened(status, out.Fh, out.NodeId)
}

func (o *openFiles) opened(status fuse.Status, handle, node uint64) fuse.Status {
	if status.Ok() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.nodes[handle] = node
	}
	return status
}

func (o *openFiles) Release(cancel <-chan struct{}, in *fuse.ReleaseIn) {
	o.mu.Lock()
	_, open := o.nodes[in.Fh]
	delete(o.nodes, in.Fh) // first, since the number is then free for another file
	o.mu.Unlock()
	if open {
		o.RawFileSystem.Release(cancel, in)
	}
}

// releaseAll is for when the mount has ended.
func (o *openFiles) releaseAll() {
	o.mu.Lock()
	left := maps.Clone(o.nodes)
	o.mu.Unlock()
	for handle, node := range left {
		o.Release(nil, &fuse.ReleaseIn{InHeader: fuse.InHeader{NodeId: node}, Fh: handle})
	}
}
