package fs

import (
	"encoding/binary"
	"sync"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// notifier sends notifications to the kernel. go-fuse does so only from its own loop.
type notifier struct {
	// The embedded interface is nil. Only the methods below are used.
	gofs.ServerCallbacks
	fd int // set by startServer
	// waiting is held shared during each notification that may wait for a READ.
	waiting *sync.RWMutex
}

func (n *notifier) send(code fuse.Status, head any, payload []byte) fuse.Status {
	header := fuse.OutHeader{Status: -int32(code)}
	header.Length = uint32(binary.Size(header) + binary.Size(head) + len(payload))
	message, _ := binary.Append(nil, binary.NativeEndian, header)
	message, _ = binary.Append(message, binary.NativeEndian, head)
	_, err := unix.Write(n.fd, append(message, payload...))
	return fuse.ToStatus(err)
}

func (n *notifier) sendAndWait(code fuse.Status, head any, payload []byte) fuse.Status {
	n.waiting.RLock()
	defer n.waiting.RUnlock()
	return n.send(code, head, payload)
}

// InodeNotify drops a node's attributes and, unless off is negative, its pages.
func (n *notifier) InodeNotify(node uint64, off, length int64) fuse.Status {
	send := n.sendAndWait
	if off < 0 {
		send = n.send
	}
	return send(fuse.NOTIFY_INVAL_INODE, fuse.NotifyInvalInodeOut{Ino: node, Off: off, Length: length}, nil)
}

// InodeNotifyStoreCache puts data into a node's pages, and extends its size to their end.
func (n *notifier) InodeNotifyStoreCache(node uint64, off int64, data []byte) fuse.Status {
	return n.sendAndWait(fuse.NOTIFY_STORE_CACHE, fuse.NotifyStoreOut{Nodeid: node, Offset: uint64(off), Size: uint32(len(data))}, data)
}

// prune asks the kernel to forget those of the nodes that are not in use. Before
// Linux 6.18 it refuses, and keeps them until its memory runs short.
func (n *notifier) prune(nodes []uint64) {
	ids, _ := binary.Append(nil, binary.NativeEndian, nodes)
	n.sendAndWait(fuse.NOTIFY_PRUNE, [4]uint32{uint32(len(nodes))}, ids)
}
