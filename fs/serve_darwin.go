package fs

import (
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/fs/nodes"
)

// startServer mounts root and serves it. wait returns when the kernel has closed the connection.
func (o Options) startServer(mountpoint string, root *nodes.Root) (wait func(), err error) {
	raw, opts := o.fileSystem(mountpoint, root)
	server, err := fuse.NewServer(raw, mountpoint, opts)
	if err != nil {
		return nil, err
	}
	go server.Serve()
	return server.Wait, server.WaitMount()
}
