package nodes

import (
	"context"
	"math"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// The kernel stores the pages of a shared mapping through any handle that can
// write, also one that appends. go-fuse does not tell a handle that a WRITE is
// such a one, so it is given a caller that no process can be.
const writebackCaller = math.MaxUint32

type writebackMarker struct{ fuse.RawFileSystem }

// MarkWriteback wraps the filesystem that serves a Root.
func MarkWriteback(raw fuse.RawFileSystem) fuse.RawFileSystem { return writebackMarker{raw} }

func (m writebackMarker) Writev(cancel <-chan struct{}, in *fuse.WriteIn, data [][]byte) (uint32, fuse.Status) {
	if in.WriteFlags&fuse.WRITE_CACHE != 0 {
		in.Pid = writebackCaller
	}
	return m.RawFileSystem.Writev(cancel, in, data)
}

func isWriteback(ctx context.Context) bool { return callerOf(ctx) == writebackCaller }
