package fs

import (
	"encoding/binary"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// prune asks the kernel to forget those of the nodes that are not in use. Before
// Linux 6.18 it refuses, and keeps them until its memory runs short.
func (l *loop) prune(nodes []uint64) {
	// Not on a worker, since the kernel may wait for a request to be answered.
	l.running.Go(func() {
		head := struct {
			fuse.OutHeader
			Count uint32
			_     [12]byte
		}{OutHeader: fuse.OutHeader{Status: -fuse.NOTIFY_PRUNE}, Count: uint32(len(nodes))}
		head.Length = uint32(binary.Size(head) + binary.Size(nodes))
		message, _ := binary.Append(nil, binary.NativeEndian, head)
		message, _ = binary.Append(message, binary.NativeEndian, nodes)
		_, _ = unix.Write(l.fd, message)
	})
}
