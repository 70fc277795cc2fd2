package fs

import (
	"fmt"
	"sync"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/fs/nodes"
)

// helperLimit is how long mount_macfuse may take to send its descriptor. If it
// exits without one, go-fuse waits for ever: it holds both ends of the socket.
const helperLimit = 15 * time.Second

// notifier is unused: macFUSE is sent no notifications.
type notifier struct {
	gofs.ServerCallbacks
	waiting *sync.RWMutex
}

// startServer runs prepare, mounts and serves. Requests cannot wait for prepare,
// since macOS finishes a mount only once it answers. wait returns when the kernel
// has closed the connection.
func startServer(info Info, raw fuse.RawFileSystem, opts *fuse.MountOptions, _ *notifier, _ *nodes.Root, prepare func()) (wait func(), err error) {
	prepare()
	var server *fuse.Server
	err = within(helperLimit, func() (err error) {
		if server, err = fuse.NewServer(raw, info.Mountpoint, opts); err != nil {
			return err
		}
		go server.Serve()
		return server.WaitMount()
	})
	if err != nil {
		return nil, fmt.Errorf("mount_macfuse: %w", err)
	}
	return server.Wait, nil
}
